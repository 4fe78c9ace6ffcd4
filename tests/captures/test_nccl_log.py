import pytest
from trace_fuzzing import fuzz
from trace_samples import fields, read_files, read_paths, says, totals

from spraylab.base.errors import SpraylabError
from spraylab.captures.nccl import debug_log
from spraylab.workload.work import Tuning


def prefix(process):
    return f"host{process // 2}:{100 + process % 2}:9 [{process % 2}] NCCL INFO "


def init(process, rank, size, comm="0xa", identity="commId 0x1"):
    return (
        f"{prefix(process)}ncclCommInitRank comm {comm} rank {rank} nranks {size} "
        f"cudaDev {process % 2} nvmlDev 0 busId 1000 {identity} - Init COMPLETE\n"
    )


def call(process, name, size, count=10, comm="0xa", root=0, datatype=7, acc="", tail="", at=0):
    return (
        f"{prefix(process)}{name}: opCount {at:x} sendbuff (nil) recvbuff 0x2 {acc}"
        f"count {count} datatype {datatype} op 0 root {root} comm {comm} "
        f"[nranks={size}] stream 0x3{tail}\n"
    )


def test_sizes_are_input_buffers_and_sends_run_together(tmp_path):
    names = ["AllGather", "ReduceScatter", "Send", "Recv", "AlltoAll", "Broadcast"]
    log = init(0, 2, 4) + "".join(call(0, name, 4, root=3, datatype=9) for name in names)
    log += prefix(0) + "AllReduce: 40 Bytes -> Algo 1\nloss 0.5\n"
    trace = read_files(debug_log, tmp_path, log)
    assert fields(trace.operations[2], "kind", "size", "peer", "after") == [
        ("all_gather", 20, None, ()),
        ("reduce_scatter", 80, None, (0,)),
        ("send", 20, 3, (1,)),
        ("receive", 20, 3, (1,)),
        ("all_to_all", 80, None, (2, 3)),
        ("broadcast", 20, 3, (4,)),
    ]
    assert (trace.ranks, trace.details["lines"]) == (4, 9)


def with_subgroups(process, identity="parent 0xa splitCount 1 color {} key 0"):
    return (
        init(process, 3 - process, 4)
        + init(process, process // 2, 2, "0xb", identity.format(process % 2 + 5))
        + call(process, "Broadcast", 2, comm="0xb", root=1)
        + call(process, "AllReduce", 4)
    )


@pytest.mark.parametrize("identity", ["commId 0x{}", "parent 0xa splitCount 1 color {} key 0"])
def test_subgroups_get_global_ranks(tmp_path, identity):
    trace = read_files(debug_log, tmp_path, *(with_subgroups(p, identity) for p in range(4)))
    assert fields(trace.operations[3], "group", "peer") == [((3, 1), 1), (None, None)]
    assert fields(trace.operations[0], "group", "peer") == [((2, 0), 0), (None, None)]


def test_records_amid_other_output(tmp_path):
    reduce = call(0, "AllReduce", 2)
    log = f"50%|7{init(0, 0, 2)}{init(0, 0, 1, '0xc', 'commId 0x2')}{reduce}  -1{reduce}"
    log += reduce.rstrip() + reduce + reduce[:-30]
    trace = read_files(debug_log, tmp_path, log.replace("\n", "\r\n").encode("utf-16"))
    assert totals(trace) == {"all_reduce": (4, 160)}
    assert says(trace.assumed, "cut off")


def test_colours_and_zeros_change_nothing(tmp_path):
    lines = [init(0, 0, 2), init(1, 1, 2), call(0, "AllReduce", 2), call(1, "AllReduce", 2)]
    expected = read_files(debug_log, tmp_path, "".join(lines)).operations
    log = "\0\n" + "".join(f"\x1b[3{n}m{line}" for n, line in enumerate(lines))
    assert read_files(debug_log, tmp_path, log).operations == expected


def test_one_communicator_needs_no_init_lines(tmp_path):
    rccl = call(0, "AllReduce", 8, acc="acc (nil) ", tail=" task 0 globalrank 5")
    assert list(read_files(debug_log, tmp_path, rccl).operations) == [5]
    trace = read_files(debug_log, tmp_path, call(1, "AllReduce", 2) + call(0, "AllReduce", 2))
    assert list(trace.operations) == [0, 1]
    assert says(trace.assumed, "numbered by host")


def counted_calls(process, counts):
    return init(process, process, 2) + "".join(call(process, "AllReduce", 2, at=n) for n in counts)


@pytest.mark.parametrize("counts", [[0, 1, 2], [0, 0, 0], [0, 0, 1, 1], [0, 0, 0, 3]])
def test_grouped_calls_and_a_late_count_are_no_gap(tmp_path, counts):
    trace = read_files(debug_log, tmp_path, counted_calls(0, counts), counted_calls(1, counts))
    assert (trace.left_out, trace.obstacle) == ({}, None)


def test_calls_that_every_rank_lacks_are_listed(tmp_path):
    trace = read_files(debug_log, tmp_path, *(counted_calls(p, [0, 1, 18]) for p in range(2)))
    assert (trace.left_out, trace.obstacle) == ({"unlogged call": 32}, None)
    assert says(trace.assumed, "left out 32 unlogged calls (opCount skips ahead")


@pytest.mark.parametrize("counts", [[0, 2], [1, 2]], ids=["middle", "start"])
def test_lines_that_one_rank_lacks_are_an_obstacle(tmp_path, counts):
    trace = read_files(debug_log, tmp_path, counted_calls(0, [0, 1, 2]), counted_calls(1, counts))
    assert "trace.1.x has lost lines: rank 1's opCount skips" in trace.obstacle


def test_old_communicators_of_one_rank_need_no_name(tmp_path):
    logs = [
        init(p, p, 2, identity="") + init(p, 0, 1, "0xb", "") + call(p, "AllReduce", 1, comm="0xb")
        for p in range(2)
    ]
    trace = read_files(debug_log, tmp_path, *logs)
    assert (trace.obstacle, trace.operations[1][0].group) == (None, (1,))


def test_calls_of_unknown_names_are_counted(tmp_path):
    trace = read_files(debug_log, tmp_path, counted_calls(0, [0]) + call(0, "PutSignal", 2) * 2)
    assert trace.left_out == {"'PutSignal' call": 2}


GOOD = init(0, 0, 2) + call(0, "AllReduce", 2)
BAD = {
    "NCCL_DEBUG_SUBSYS=INIT,COLL": [init(0, 0, 2)],
    "logs of all ranks": [with_subgroups(0)],
    "different jobs": [GOOD, init(1, 1, 2, identity="commId 0x2") + call(1, "AllReduce", 2)],
    "log is repeated": [GOOD, GOOD],
    "it repeats": [call(0, "AllReduce", 2)] * 2,
    "no `Init COMPLETE`": [GOOD + call(0, "AllReduce", 2, comm="0xb")],
    ":3: this call's record is damaged": [GOOD + call(0, "AllReduce", 2, count=-1)],
    "datatype is 12": [GOOD + call(0, "AllReduce", 2, datatype=12)],
    "root is 2": [GOOD + call(0, "Send", 2, root=2)],
    "nranks is 999999": [init(0, 0, 999_999)],
    "size in bytes": [GOOD + call(0, "AllReduce", 2, count=2**63)],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_logs_are_refused_with_the_cause(tmp_path, message):
    with pytest.raises(SpraylabError, match=message):
        read_files(debug_log, tmp_path, *BAD[message])


def test_fuzz(tmp_path):
    log = "".join(map(with_subgroups, range(4)))
    fuzz(debug_log, tmp_path, log + call(0, "Send", 4, root=2) + call(1, "Recv", 4, root=3))


def test_real_log(shared_captures):
    trace = read_paths(debug_log, shared_captures.glob("nccl-log/*"))
    assert totals(trace) == {"all_reduce": (990, 2 * 772716625920)}
    assert [len(operations) for operations in trace.operations.values()] == [495, 495]
    assert (trace.details["started_mid_line"], trace.details["distinct_sizes"]) == (22, 11)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("AllGather: 40 Bytes -> Algo RING proto LL channel{Lo..Hi}={2..5}", ("ring", "ll", 4)),
        ("AllGather: 160 Bytes -> Algo 1 proto 1 time 9.5", ("ring", "ll128", 24)),
        ("160 Bytes -> Algo 1 proto 2 time 9.5", ("ring", "simple", 24)),
        (
            "AllGather: 40 Bytes -> Algo PAT proto SIMPLE channel{Lo..Hi}={0..0}",
            (None, "simple", 1),
        ),
    ],
)
def test_a_tuning_line_is_about_the_call_of_its_size(tmp_path, line, expected):
    log = prefix(0) + "Channel 00/24 :  0 1 2 3\n" + prefix(0) + "Channel 00/0 : 0[0] -> 1[1]\n"
    log += init(0, 0, 4) + call(0, "AllGather", 4) + call(0, "AllReduce", 4, count=11)
    trace = read_files(debug_log, tmp_path, f"{log}{prefix(0)}{line}\n")
    assert [o.tuning for o in trace.operations[0]] == [expected, Tuning(channels=24)]
    assert says(trace.assumed, "(PAT)") == ("PAT" in line)


def test_the_environment_tunes_the_first_ranks_collectives(tmp_path):
    def log(process):
        lines = "NCCL_ALGO set by environment to Tree", "8 coll channels, 0 nvls channels"
        lines += ("NCCL_PROTO set by environment to LL,Simple;allreduce:LL128",)
        calls = (call(process, name, 4) for name in ("AllReduce", "AllGather", "Send"))
        text = "".join(f"{prefix(process)}{line}\n" for line in lines)
        return text + init(process, process, 4) + "".join(calls)

    trace = read_files(debug_log, tmp_path, *map(log, range(4)))
    tunings = [Tuning("tree", "ll128", 8), Tuning(channels=8), Tuning()]
    assert [o.tuning for o in trace.operations[0]] == tunings
    assert {o.tuning for o in trace.operations[1]} == {Tuning()}
    assert (trace.by_nccl, trace.gpus_per_node) == (True, 2)
    assert read_files(debug_log, tmp_path, log(0), log(1)).gpus_per_node is None
