import json
import random

import pytest
from trace_fuzzing import fuzz
from trace_samples import fields, read_files, read_paths, says, totals, write

from spraylab.base.errors import SpraylabError
from spraylab.captures import chakra
from spraylab.captures.matching.calls import match_calls
from spraylab.captures.model import Operation
from spraylab.captures.nccl import debug_log
from spraylab.captures.pytorch import execution_trace, kineto
from spraylab.captures.traces.dependencies import Span, by_time
from spraylab.formats import json_members
from spraylab.formats.source import Source


def event(name, ts, dur=10, cat="cpu_op", tid=1, args=None):
    return {"ph": "X", "cat": cat, "name": name, "pid": 7, "tid": tid, "ts": ts, "dur": dur} | {
        "args": args or {}
    }


def step(number, ts, dur=1000):
    return event(f"ProfilerStep#{number}", ts, dur, "user_annotation")


def record(name, ts, elements=100, extra=None, dur=10):
    args = {
        "Collective name": name,
        "In msg nelems": elements,
        "Out msg nelems": elements,
        "dtype": "Float",
        "Group size": 4,
        "Process Group Name": "0",
        "Process Group Ranks": "[0, 1, 2, 3]",
        "In split size": "[]",
        "Out split size": "[]",
    }
    return event("record_param_comms", ts, dur, args=args | (extra or {}))


def annotation(name, ts, shapes, dtype="float", dur=5, tid=1):
    args = {"Input Dims": shapes, "Input type": [dtype] * len(shapes)}
    return event(name, ts, dur, "user_annotation", tid, args)


def operator(name, ts, shapes, types, values):
    args = {"Input Dims": shapes, "Input type": types, "Concrete Inputs": values}
    return event(f"c10d::{name}", ts, args=args)


def kernel(launched, ts, dur):
    args = {"correlation": launched}
    return [
        event("cudaLaunchKernel", launched, 1, "cuda_runtime", args=args),
        event("ncclDevKernel_Generic", ts, dur, "kernel", 30, args),
    ]


def profile(*events, rank=0, ranks=4):
    info = {"rank": rank, "world_size": ranks}
    return {"schemaVersion": 1, "distributedInfo": info, "traceEvents": list(events)}


def operations_of(tmp_path, *events, **job):
    return read_files(kineto, tmp_path, profile(*events, **job)).operations[0]


def test_a_call_counts_once_and_is_timed_by_its_kernel(tmp_path):
    events = [
        step(3, 1000),
        record("allreduce", 1010),
        annotation("nccl:all_reduce", 1012, [[100]]),
        event("nccl:all_reduce", 1100, 50, "gpu_user_annotation"),
        *kernel(1013, 1100, 50),
        record("wait", 1025),
        record("_allgather_base", 1030, 5, {"dtype": "BFloat16", "Out msg nelems": 20}),
        *kernel(1033, 1120, 100),
        record("broadcast", 1050, 1, {"Rank": 2}),
        *kernel(1053, 1300, 10),
    ]
    trace = read_files(kineto, tmp_path, profile(*reversed(events)))
    assert fields(trace.operations[0], "kind", "size", "peer", "step", "after", "compute") == [
        ("all_reduce", 400, None, 3, (), 100),
        ("all_gather", 10, None, 3, (), 120),
        ("broadcast", 4, 2, 3, (0, 1), 80),
    ]
    assert (trace.details["kernels"], trace.details["waits_left_out"]) == (3, 1)
    assert trace.assumed == ("calls are timed by their GPU kernels",)


def test_old_traces_are_read_from_annotations(tmp_path):
    trace = read_files(
        kineto,
        tmp_path,
        profile(
            event("record_param_comms", 9),
            annotation("nccl:all_to_all", 10, [[3, 4]], "long int"),
            annotation("nccl:send 0->2", 30, [[]], "c10::Half"),
            annotation("nccl:recv 0<-2", 40, [[6]]),
        ),
    )
    assert fields(trace.operations[0], "kind", "size", "peer", "after") == [
        ("all_to_all", 96, None, ()),
        ("send", 2, 2, (0,)),
        ("receive", 24, 2, (0,)),
    ]
    assert says(trace.assumed, "when the host queued")
    assert says(trace.assumed, "taken to be even")


def test_a_batch_of_sends_shares_its_kernel(tmp_path):
    operations = operations_of(
        tmp_path,
        record("send", 0, extra={"Dst Rank": 1}),
        record("recv", 20, extra={"Src Rank": 3}),
        event("nccl:coalesced", 40),
        *kernel(42, 500, 100),
        record("allreduce", 60),
        *kernel(62, 650, 5),
    )
    assert fields(operations, "peer", "after", "compute") == [
        (1, (), 500),
        (3, (), 500),
        (None, (0, 1), 50),
    ]


def test_nested_records_count_once(tmp_path):
    operations = operations_of(
        tmp_path,
        record("barrier", 0, 0, dur=50),
        record("allreduce", 10, 1),
        record("all_gather", 100, dur=50),
        record("_broadcast_oop", 110, 1),
        record("_broadcast_oop", 130, 2),
    )
    assert fields(operations, "kind", "size") == [
        ("barrier", 0),
        ("broadcast", 4),
        ("broadcast", 8),
    ]


def test_splits_count_rows_and_long_lists_are_cut(tmp_path):
    splits = {"In split size": "[1, 0, 2, 2]", "Out split size": "[3, 1, 1, 1]"}
    cut = {
        "Process Group Name": "5",
        "Process Group Ranks": "[1, 3, ..., 63]",
        "In split size": "[1, 2, ..., 3]",
        "Global rank start": 1,
        "Global rank stride": 2,
        "Group size": 32,
    }
    first, second = operations_of(
        tmp_path,
        record("all_to_allv", 0, 50, splits | {"Out msg nelems": 60}),
        record("all_to_allv", 20, 64, cut),
        ranks=64,
    )
    assert (first.send_splits, first.receive_splits) == ((40, 0, 80, 80), (120, 40, 40, 40))
    assert (second.group, second.send_splits) == (tuple(range(1, 64, 2)), None)


def test_gloo_calls_take_their_order_roots_and_splits_from_operators(tmp_path):
    operations = operations_of(
        tmp_path,
        operator("broadcast_", 0, [[[3]], [], []], ["TensorList", "", "Scalar"], ["", "", "1"]),
        operator("alltoall_base_", 20, [[4], [3]], ["int"] * 2, ["", "", "", "[1, 3]", "[1, 2]"]),
        annotation("gloo:all_to_all", 40, [[3]], "int", dur=30, tid=2),
        annotation("gloo:broadcast", 50, [[3]], tid=3),
        event("gloo:barrier", 100, cat="user_annotation", tid=2),
        ranks=2,
    )
    assert fields(operations, "kind", "peer", "send_splits", "receive_splits", "after") == [
        ("broadcast", 1, None, None, ()),
        ("all_to_all", None, (4, 8), (4, 12), ()),
        ("barrier", None, None, None, (0, 1)),
    ]


def test_dependencies_are_the_transitive_reduction_of_what_had_ended():
    rng = random.Random(1)
    for _ in range(100):
        starts = [position * 3 + rng.randrange(12) for position in range(20)]
        spans = [Span(start, start + rng.choice([1, 2, 5, 30]), 0) for start in starts]
        ended = [{i for i in range(j) if spans[i].end <= spans[j].start} for j in range(20)]
        expected = [tuple(sorted(s.difference(*(ended[i] for i in s)))) for s in ended]
        assert [o.after for o in by_time([Operation("barrier", 0)] * 20, spans)] == expected


def one_step(number, ts, **job):
    return profile(step(number, ts), record("allreduce", ts + 30), **job)


def test_successive_files_of_a_rank_are_joined(tmp_path):
    trace = read_files(kineto, tmp_path, one_step(9, 90_000), one_step(2, 1000))
    assert fields(trace.operations[0], "step", "after") == [(2, ()), (9, (0,))]
    # The rest of the first step counts, and the time between the files does not.
    calls = match_calls(trace, 4, None).calls
    assert [call.entries[0].compute for call in calls] == [30, 1000]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (one_step(1, 0), "not successive steps"),
        (one_step(1, 0, rank=1, ranks=8), "has 8 ranks"),
        (one_step(1, 10**11, rank=1), "different jobs"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(tmp_path, second, message):
    with pytest.raises(SpraylabError, match=message):
        read_files(kineto, tmp_path, one_step(1, 0), second)


START = '{"traceEvents": ['
BAD = {
    "record_shapes=True": profile(event("nccl:all_reduce", 0)),
    "records no communication": profile(event("aten::mm", 0)),
    "world_size": one_step(1, 0, ranks=2**17 + 1),
    "of rank 4": one_step(1, 0, rank=4),
    "In msg nelems": profile(record("allreduce", 0, -1)),
    "`ts` is nan": profile(record("allreduce", float("nan"))),
    "element type": profile(record("allreduce", 0, extra={"dtype": "Odd"})),
    "do not divide": profile(record("all_to_allv", 0, 1, {"In split size": "[1, 1, 1, 0]"})),
    "members are not": profile(
        record("allreduce", 0, extra={"Process Group Ranks": "[]", "Group size": 2})
    ),
    "truncated": json.dumps(one_step(1, 0))[:-1],
    "more follows": json.dumps(one_step(1, 0)) * 2,
    "nested too deeply": START + "[" * 200_000,
    "over 8 MiB": START + '"' + "x" * 10 * 2**20,
}


@pytest.mark.parametrize("message", BAD)
def test_bad_traces_are_refused_with_the_cause(tmp_path, message):
    with pytest.raises(SpraylabError, match=message):
        read_files(kineto, tmp_path, BAD[message])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("chunk", [1, 7, 2**20])
def test_encodings_and_chunk_boundaries_change_nothing(tmp_path, monkeypatch, encoding, chunk):
    document = {"baseTimeNanoseconds": 123456789, "x": 1.5e-30, "é": "\n"} | one_step(1, 0)
    expected = read_files(kineto, tmp_path, document).operations
    monkeypatch.setattr(json_members, "_CHUNK", chunk)
    content = json.dumps(document, indent=1).replace("\n", "\r\n").encode(encoding)
    assert read_files(kineto, tmp_path, content).operations == expected


@pytest.mark.parametrize("reader", [kineto, execution_trace, chakra, debug_log])
def test_other_files_are_not_claimed(tmp_path, reader):
    rng = random.Random(1)
    for content in [
        b"",
        bytes(500),
        b"\xd4\xc3\xb2\xa1\x02\x00\x04\x00" + bytes(100),
        "src,dst,size\n0,1,100\n" * 20,
        "\n\ntraceEvents: []\nnodes: []\n" * 20,
        {"schema": "1", "nodes": [{"id": 1, "name": "a"}], "about": {"traceEvents": []}},
        "[" * 5000,
        *(rng.randbytes(300) for _ in range(50)),
    ]:
        assert not reader.recognises(Source(write(tmp_path, "other", content)))


def test_fuzz(tmp_path):
    splits = {"In split size": "[1, 1, 1, 1]", "Out split size": "[1, 1, 1, 1]"}
    strided = {"Process Group Ranks": "[0, ...]", "Global rank start": 0, "Global rank stride": 1}
    events = [
        step(1, 0),
        record("all_to_allv", 10, 100, splits | strided | {"External id": 4}),
        *kernel(12, 50, 10),
        record("send", 30, extra={"Rank": 1, "Dst Rank": 1}),
        operator("broadcast_", 100, [[[3]], [], []], ["TensorList", "", "Scalar"], ["", "", "1"]),
        annotation("gloo:broadcast", 120, [[3]], tid=3),
        operator("alltoall_base_", 200, [[4], [4]], ["int"] * 2, ["", "", "", "[]", "[1,1,1,1]"]),
        annotation("nccl:all_to_all", 202, [[4]], "int"),
    ]
    first = profile(*events) | {"baseTimeNanoseconds": 0}
    first["distributedInfo"]["pg_config"] = [{"pg_name": "0", "pg_size": 4, "ranks": [0, 1, 2, 3]}]
    fuzz(kineto, tmp_path, first, profile(*events, rank=2))


def test_real_traces(shared_captures):
    new = read_paths(kineto, shared_captures.glob("kineto/ddp-*"))
    assert totals(new) == {"all_reduce": (15, 306684384), "broadcast": (6, 638712)}
    assert [new.details[key] for key in ("kernels", "profiler_steps", "waits_left_out")] == [
        21,
        3,
        6,
    ]
    old = read_paths(kineto, shared_captures.glob("kineto/dlrm-8gpu/*"))
    assert totals(old) == {"all_reduce": (24, 19882016), "all_to_all": (40, 515584)}
    assert not says([*new.assumed, *old.assumed], "host")
