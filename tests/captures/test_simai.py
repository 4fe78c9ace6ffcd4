import pytest
from reader_checks import SAVED_AS, read, survivors
from trace_fuzzing import check
from trace_samples import fields, says

from spraylab.base.errors import SpraylabError
from spraylab.captures.traces.waits import ORIGIN, waits_of

ROWS = [
    "first -1 1000 ALLGATHER 800 2000 REDUCESCATTER 800 3000 ALLREDUCE 64 0",
    "second -1 4000 NONE 0 5000 ALLREDUCE 0 6000 REDUCESCATTER 128.0 500",
]


def workload(rows=ROWS, settings="ep: 1 pp: 1 all_gpus: 4"):
    heading = f"HYBRID_TRANSFORMER_FWD_IN_BCKWD model_parallel_NPU_group: 2 {settings}"
    return "\n".join([heading, str(len(rows)), *rows, ""])


def test_weight_gradients_run_beside_the_backward_pass(tmp_path):
    trace = read(tmp_path, workload())
    assert (trace.format, trace.ranks, trace.by_nccl) == ("simai", 4, True)
    assert fields(trace.operations[3], "kind", "size", "group") == [
        ("all_gather", 400, (2, 3)),
        ("reduce_scatter", 128, (1, 3)),
        ("reduce_scatter", 800, (2, 3)),
        ("all_reduce", 64, (1, 3)),
    ]
    waits = [{ORIGIN: 1}, {0: 15}, {0: 17}, {1: 0.5, 2: 3}]
    assert list(map(waits_of, trace.operations[3])) == waits
    assert waits_of(trace.timelines[3].ends[None]) == {3: 0}
    assert (trace.details["collectives"], trace.details["sum_of_sizes"]) == (5, 1792)
    check(trace)


def test_groups_lie_within_a_pipeline_stage(tmp_path):
    rows = ["experts -1 0 ALLTOALL_EP 8 0 ALLREDUCE_DP_EP 8 0 ALLREDUCE 8 0"]
    trace = read(tmp_path, workload(rows, "ep: 2 pp: 2 vpp: 3 ga: 1 all_gpus: 16 pp_comm 64"))
    assert [o.group for o in trace.operations[11]] == [(9, 11), (11, 15), (9, 11, 13, 15)]
    assert trace.operations[9][0] is trace.operations[11][0]
    assert trace.left_out == {"pipeline message": 6}


def test_a_job_of_unknown_size_is_the_least_for_its_groups(tmp_path):
    trace = read(tmp_path, workload(settings=""))
    assert trace.ranks == 4
    assert says(trace.assumed, "add `all_gpus: N`")
    assert read(tmp_path, "MICRO\n1\nx -1 1 NONE 0 1 NONE 0 1 ALLTOALL 64 1\n").ranks == 2


def test_too_large_a_job_is_only_counted(tmp_path):
    trace = read(tmp_path, workload(ROWS * 10, "all_gpus: 65536"))
    assert (list(trace.operations), len(trace.operations[0])) == ([0], 40)
    assert "at most 50,000 ranks" in trace.obstacle


@pytest.mark.parametrize("save", SAVED_AS)
def test_it_reads_however_it_was_saved(tmp_path, save):
    saved = SAVED_AS[save](workload().replace(" ", "\t"))
    assert read(tmp_path, saved) == read(tmp_path, workload())


REFUSED = {
    ":3: it declares 2 rows and has 1": workload().partition("second")[0],
    ":4: a row has 12 fields, not 11": workload()[:-5],
    ":3: a collective is 'GOSSIP'": workload().replace("ALLGATHER", "GOSSIP"),
    ":1: `all_gpus` is no multiple": workload(settings="all_gpus: 5"),
    ":1: expert groups of 4 do not divide": workload(settings="ep: 4 all_gpus: 4"),
    "its policy is 'HYBRID_DLRM'": workload().replace("TRANSFORMER_FWD_IN_BCKWD", "DLRM"),
    "no call that sends": workload(["x -1 1 NONE 0 1 NONE 0 1 NONE 0 1"]),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_why(tmp_path, words):
    with pytest.raises(SpraylabError, match=words):
        read(tmp_path, REFUSED[words])


def test_damaged_files_are_read_soundly_or_refused(tmp_path):
    for trace in survivors(tmp_path, workload(), "simai"):
        check(trace)
