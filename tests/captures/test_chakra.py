import json

import pytest
from trace_fuzzing import fuzz
from trace_samples import fields, read_files, read_paths, says, totals, write

from spraylab.base.errors import SpraylabError
from spraylab.captures import chakra
from spraylab.captures.traces.waits import ORIGIN, waits_of


def varint(number):
    number %= 2**64
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def framed(data):
    return varint(len(data)) + data


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + framed(value.encode() if isinstance(value, str) else value)


def node(number, kind=4, after=(), duration=0, control=(), name="node", inputs="", **attributes):
    parts = {1: number, 2: name, 3: kind, 7: duration, 8: inputs and field(1, inputs)}
    parts |= {4: b"".join(map(varint, control)), 5: b"".join(map(varint, after))}
    encoded = b"".join(field(key, value) for key, value in parts.items() if value)
    for key, value in attributes.items():
        encoded += field(10, field(1, key) + field(9 if isinstance(value, int) else 29, value))
    return framed(encoded)


def collective(number, after=(), size=64, kind=0, **rest):
    return node(number, 7, after, 999, comm_type=kind, comm_size=size, **rest)


def graph(*nodes):
    return framed(field(1, "1.0.0")) + b"".join(nodes)


def operations_of(tmp_path, *nodes):
    return read_files(chakra, tmp_path, graph(*nodes)).operations[0]


def test_communication_that_is_not_replayed_is_counted(tmp_path):
    nodes = collective(1), node(2, name="void deep_ep::internode::combine<2>(int4*)"), node(3, 7)
    trace = read_files(chakra, tmp_path, graph(*nodes))
    assert trace.left_out == {"DeepEP kernel": 1, "communication node": 1}


def test_dependencies_pass_through_compute(tmp_path):
    operations = operations_of(
        tmp_path,
        collective(9, after=[3, 4], kind=2),
        node(0, duration=5),
        collective(1, after=[0]),
        node(2, after=[1], duration=10),
        node(3, 7, after=[2], duration=1, is_cpu_op=1),
        node(4, after=[1], duration=7),
    )
    assert fields(operations, "kind", "after", "compute") == [
        ("all_reduce", (), 5),
        ("all_gather", (0,), 11),
    ]


def test_compute_beside_a_call_hides_it(tmp_path):
    operations = operations_of(
        tmp_path,
        node(1, duration=10),
        collective(2, after=[1]),
        node(3, after=[1], duration=20),
        collective(4, after=[2, 3]),
        collective(5, after=[2, 4]),
    )
    assert list(map(waits_of, operations)) == [{ORIGIN: 10}, {ORIGIN: 30, 0: 0}, {1: 0}]


def test_the_end_waits_for_calls_and_for_the_compute_beside_them(tmp_path):
    nodes = [
        collective(1, name="ncclDevKernel_AllReduce_Sum_f32(args)"),
        node(2, after=[1], duration=5),
        collective(3, after=[2], name="ncclKernel_AllGather"),
        node(4, after=[2], duration=40),
        node(5, after=[3], duration=2),
    ]
    trace = read_files(chakra, tmp_path, graph(*nodes))
    assert waits_of(trace.timelines[0].ends[None]) == {0: 45, 1: 2}
    assert fields(trace.operations[0], "start", "duration") == [(None, 999)] * 2
    assert (trace.by_nccl, trace.timed_by_kernels) == (True, True)
    plain = read_files(chakra, tmp_path, graph(collective(1)))
    assert (plain.by_nccl, plain.timed_by_kernels) == (False, False)


def test_a_long_chain_needs_no_recursion(tmp_path):
    chain = [node(number, after=[number - 1], duration=1) for number in range(1, 3001)]
    assert operations_of(tmp_path, node(0), *chain, collective(5000, [3000]))[0].compute == 3000


def test_control_dependencies_count_unless_they_are_a_call_stack(tmp_path):
    assert operations_of(tmp_path, collective(1), collective(2, control=[1]))[1].after == (0,)
    stack = [collective(1, control=[77]), collective(2, control=[1])]
    assert operations_of(tmp_path, *stack)[1].after == ()


def test_sends_in_a_file_without_a_header(tmp_path):
    content = node(0, 5, comm_size=8, comm_dst=0, comm_tag=3) + node(1, 6, comm_size=9, comm_src=2)
    trace = read_paths(chakra, [write(tmp_path, "gpt3.1.et", content)])
    assert fields(trace.operations[1], "kind", "size", "peer") == [
        ("send", 8, 0),
        ("receive", 9, 2),
    ]
    assert trace.ranks is None


def described_groups():
    described = [{"pg_name": "0", "ranks": [], "group_size": 4}, {"pg_name": "1", "ranks": [0, 2]}]
    return node(50, 1, name="## process_group:init ##", inputs=str([json.dumps(described)]))


def test_groups_are_described_or_else_inferred(tmp_path):
    trace = read_files(chakra, tmp_path, graph(described_groups(), collective(1, pg_name="1")))
    assert (trace.ranks, trace.operations[0][0].group) == (4, (0, 2))
    trace = read_files(chakra, tmp_path, *(graph(collective(1, pg_name=name)) for name in "abab"))
    assert [ops[0].group for ops in trace.operations.values()] == [(0, 2), (1, 3)] * 2
    assert says(trace.assumed, "use its name")


BAD = {
    "cycle": graph(node(1, after=[2]), node(2, after=[1]), collective(3)),
    "record 2: it is not valid protobuf": graph(framed(b"\x0f")),
    "runs past the end": graph(framed(field(2, "name")[:-1])),
    "record 2: a number is cut off": graph(framed(field(1, 300)[:-1])),
    "or too long": graph(b"\x80" * 11),
    "field 7 of a node has the wrong type": graph(framed(field(7, "long"))),
    "name is not text": graph(framed(field(3, 7) + field(10, field(1, 5)))),
    "truncated": graph(collective(1))[:-1],
    "over 8 MiB": graph(varint(2**40)),
    "`comm_size` is -5": graph(collective(1, size=-5)),
    "`comm_type` is 10": graph(collective(1, kind=10)),
    "two nodes": graph(collective(1), node(1)),
    "no communication": graph(node(1)),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_traces_are_refused_with_the_cause(tmp_path, message):
    with pytest.raises(SpraylabError, match=message):
        read_files(chakra, tmp_path, BAD[message])


def test_two_jobs_in_a_folder_are_refused(tmp_path):
    paths = [write(tmp_path, name, graph(collective(1))) for name in ("a.0.et", "b.0.et")]
    with pytest.raises(SpraylabError, match="both of rank 0"):
        read_paths(chakra, paths)


def test_fuzz(tmp_path):
    common = [node(1, duration=4), collective(2, [1], kind=6), collective(3, control=[2], kind=5)]
    send = node(4, 5, [3], comm_size=8, comm_dst=1, comm_tag=1)
    receive = node(4, 6, [3], comm_size=8, comm_src=0, comm_tag=1)
    first = graph(*common, send, described_groups(), collective(6, [4], pg_name="1"))
    fuzz(chakra, tmp_path, first, graph(*common, receive))


def test_real_traces(shared_captures):
    converted = read_paths(chakra, shared_captures.glob("chakra/ddp-resnet/*"))
    assert totals(converted) == {"all_reduce": (5, 102228128), "broadcast": (2, 212904)}
    keys = ("nodes", "communication_nodes", "nodes_without_size")
    assert [converted.details[key] for key in keys] == [3664, 21, 14]
    synthetic = read_paths(chakra, shared_captures.glob("chakra/all-to-all-8npus/*"))
    assert totals(synthetic) == {"all_to_all": (8, 8388608)}
