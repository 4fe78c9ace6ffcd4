import pytest
from reader_checks import SAVED_AS, read, survivors
from trace_samples import fields, says

from spraylab.base.errors import SpraylabError
from spraylab.workload.work import Tuning

HOSTS = ["a", "a", "b", "b"]


def output(
    cells="sum -1", columns="redop root", share=1, factor=1.5, hosts=HOSTS, name=None, groups=1
):
    lines = [f"# Collective test starting: {name}_perf"] if name else []
    lines.append("# nThread 1 nGpus 1 minBytes 1 maxBytes 8192 step: 2(factor)")
    for rank, host in enumerate(hosts):
        lines.append(f"#  Rank {rank} Group {rank % groups} Pid 7 on {host} device 0 [0x01] GPU")
    lines.append(f"#  size count type {columns} time algbw busbw #wrong time algbw busbw #wrong")
    for size, time in (0, 9.5), (4096, 20.5), (8192, 31):
        rates = f"{size / 100:.2f} {size / 100 * factor:.2f} 0"
        lines.append(f"  {size} {size // 4 // share} float {cells}  {time} {rates}  77.7 {rates}")
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth : 6.25", ""])


def test_each_row_is_a_step_of_rank_0(tmp_path):
    trace = read(tmp_path, output())
    assert (trace.format, trace.ranks, trace.gpus_per_node) == ("nccl-tests", 4, 2)
    assert (trace.by_nccl, trace.is_benchmark, list(trace.operations)) == (True, True, [0])
    assert fields(trace.operations[0], "kind", "size", "step", "duration", "after") == [
        ("all_reduce", 4096, 1, 20.5, ()),
        ("all_reduce", 8192, 2, 31, (0,)),
    ]
    assert trace.details == {
        "collective": "all_reduce",
        "tests": 1,
        "rows": 3,
        "sum_of_sizes": 12288,
        "stated_mean_busbw": 6.25,
    }


GATHERED = output("none -1", share=4, factor=0.75)


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        (output("sum", "redop"), "all_gather", ("all_reduce", 4096, None)),
        (output(share=4, factor=0.75), "x", ("reduce_scatter", 4096, None)),
        (output("sum 2", factor=1), "x", ("reduce", 4096, 2)),
        (output("3", "root", factor=1), "x", ("broadcast", 4096, 3)),
        (output("", "", 4, 0.75), "my-AllGather.log", ("all_gather", 1024, None)),
        (output("", "redop", 4, 0.75), "all_to_all", ("all_to_all", 4096, None)),
        (output("none 1", share=4, factor=0.75), "gather", ("gather", 1024, 1)),
        ("$ build/alltoall_perf -g 4\n" + GATHERED, "all_gather", ("all_to_all", 4096, None)),
        (output("none 0", name="scatter"), "gather", ("scatter", 4096, 0)),
    ],
    ids=lambda value: value[0] if isinstance(value, tuple) else "",
)
def test_the_collective_is_worked_out(tmp_path, text, name, expected):
    assert fields(read(tmp_path, text, name).operations[0], "kind", "size", "peer")[0] == expected


@pytest.mark.parametrize("prefix", ["", "  0: ", "[1,0]<stdout>:", "[pod/w-0] "])
@pytest.mark.parametrize("host", ["a", "elsewhere"])
def test_other_output_may_come_anywhere(tmp_path, prefix, host):
    record = f"{host}:7:7 [0] NCCL INFO Connected 1 2 3 4 rings\n"
    text = output().replace("-1  20.5", f"-1{record}{record}  20.5")
    text = "+ srun\n" + text.replace("0  77.7", f"0{record}  77.7")
    trace = read(tmp_path, "".join(prefix + line for line in text.splitlines(keepends=True)))
    assert trace.operations == read(tmp_path, output()).operations


@pytest.mark.parametrize("save", SAVED_AS)
def test_it_reads_however_it_was_saved(tmp_path, save):
    assert read(tmp_path, SAVED_AS[save](output())) == read(tmp_path, output())


def test_the_first_versions_give_milliseconds(tmp_path):
    text = output("sum", "op").replace("size count", "bytes N").replace("Group 0 Pid 7 ", "")
    assert read(tmp_path, text).operations[0][0].duration == 20500


def test_several_tests_follow_each_other_with_their_own_tuning(tmp_path):
    text = "export NCCL_PROTO=LL128\nNCCL_ALGO=Tree NCCL_MIN_NCHANNELS=8 ./all_reduce_perf\n"
    text += output() + "NCCL_ALGO=Ring,Tree ./all_gather_perf\n" + GATHERED
    assert fields(read(tmp_path, text).operations[0], "kind", "step", "tuning")[1:3] == [
        ("all_reduce", 2, Tuning("tree", "ll128", 8)),
        ("all_gather", 3, Tuning(None, "ll128")),
    ]


def test_an_algorithm_that_is_not_modelled_is_named(tmp_path):
    trace = read(tmp_path, "a:7:7 [0] NCCL INFO NCCL_ALGO set by environment to NVLS\n" + output())
    assert trace.operations[0][0].tuning == Tuning()
    assert says(trace.assumed, "(NVLS)")


def test_sendrecv_goes_around_a_ring(tmp_path):
    assert fields(read(tmp_path, output(factor=1)).operations[3], "kind", "peer", "after") == [
        ("send", 0, ()),
        ("receive", 2, ()),
        ("send", 0, (0, 1)),
        ("receive", 2, (0, 1)),
    ]


def test_split_tests_run_in_their_groups(tmp_path):
    trace = read(tmp_path, output("none 1", factor=1, groups=2, hosts="abab"))
    assert fields(trace.operations[1], "kind", "group", "peer")[0] == ("broadcast", (1, 3), 3)
    assert trace.gpus_per_node is None


def test_a_log_of_each_call_is_preferred(tmp_path):
    call = (
        "a:7:7 [0] NCCL INFO AllReduce: opCount 0 sendbuff 0x1 recvbuff 0x2 count 4 datatype 7 "
        "op 0 root 0 comm 0xa [nranks=4] stream 0x3\n"
    )
    assert read(tmp_path, output() + call).format == "nccl-log"


REFUSED = {
    "all_gather or all_to_all; put the collective in the file's name": GATHERED,
    ":16: this test ran on 2 ranks, but that at line 6 on 4": output() + "\n" + output(hosts="ab"),
    ":9: the row at line 9 is cut off": output().partition(" 81.92")[0],
    ":8: the test stops at 4096 of 8192": output().partition("  8192 ")[0],
    ":8: this row's cells": output().replace("20.5", "2x.5"),
    "`Rank` lines are missing": output().replace("Rank 1", ""),
    "no known test on 4 ranks": output(factor=1.2),
    "alltoallv_perf does not print enough": output(name="alltoallv"),
    "ran this test alone": output(hosts="a"),
    "no table": output().partition("#  size")[0],
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_why(tmp_path, words):
    with pytest.raises(SpraylabError, match=words):
        read(tmp_path, REFUSED[words])


def test_damaged_files_are_read_soundly_or_refused(tmp_path):
    for trace in survivors(tmp_path, output(), "nccl-tests"):
        assert all(call.size > 0 and call.duration >= 0 for call in trace.operations[0])
