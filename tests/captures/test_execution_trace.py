import json

import pytest
from trace_fuzzing import fuzz
from trace_samples import fields, read_files, read_paths, says, totals, write

from spraylab.base.errors import SpraylabError
from spraylab.captures.matching.calls import match_calls
from spraylab.captures.pytorch import execution_trace


def tensor(elements, width=4):
    return [1, 2, 0, elements, width, "cuda:0"]


def node(number, name, values=(), outputs=(), parent=1):
    return {
        "id": number,
        "name": name,
        "ctrl_deps": parent,
        "inputs": {"values": list(values)},
        "outputs": {"values": list(outputs)},
    }


def record(number, name, data, rank, group="0", splits=([], []), shape=(0, 1, 4), **rest):
    values = [data, [number, False], [group, "about"], rank, name, *splits, *shape]
    return node(number, "record_param_comms", values, **rest)


def old_record(number, *values):
    return {"id": number, "name": "record_param_comms", "parent": 1, "inputs": list(values)}


def groups(*ranks, world=4):
    described = [
        {"pg_name": str(name), "ranks": members, "group_size": len(members) or world}
        for name, members in enumerate([[], *ranks])
    ]
    return node(2, "## process_group:init ##", [json.dumps(described)])


def graph(*nodes, start=0, pid=5):
    header = {"schema": "1.1.1", "pid": pid, "start_ts": start}
    return header | {"nodes": list(nodes), "finish_ts": start + 10}


def sample(rank):
    return graph(
        record(30, "allreduce", [tensor(3), tensor(4, 2)], rank),
        groups([2, 3]),
        node(5, "ProfilerStep#8"),
        record(10, "all_to_allv", tensor(8), rank, splits=([1] * 4, []), outputs=[tensor(8)]),
        node(11, "nccl:all_to_all", [tensor(8)], parent=10),
        node(12, "record_param_comms", [4, ["0", ""], rank, "wait", [], [], -1, -1, 1]),
        record(20, "send", [tensor(1)], 3 - rank, "1", shape=(2, 1, 2)),
        record(21, "recv", [tensor(1)], 3 - rank, "1", shape=(2, 1, 2)),
    )


def test_other_communication_damaged_nodes_and_other_processes_are_noted(tmp_path):
    nodes = [record(3, "allreduce", tensor(1), 0), node(4, "symm_mem::one_shot_all_reduce")]
    text = json.dumps(graph(*nodes, node(5, "@"), node(6, "aten::mm"))).replace("@", 'say "hi"')
    paths = [write(tmp_path, "et0.json", text), write(tmp_path, "loader.json", graph(node(1, "x")))]
    trace = read_paths(execution_trace, paths)
    assert (totals(trace), list(trace.operations)) == ({"all_reduce": (1, 4)}, [0])
    assert trace.left_out == {"symmetric-memory operator": 1}
    assert says(trace.assumed, "JSON is damaged")
    assert says(trace.assumed, "left out loader.json")


def test_new_schema(tmp_path):
    trace = read_files(execution_trace, tmp_path, sample(3))
    assert (trace.ranks, list(trace.operations)) == (4, [3])
    assert fields(trace.operations[3], "kind", "size", "group", "peer", "step", "after") == [
        ("all_to_all", 32, None, None, 8, ()),
        ("send", 4, (2, 3), 2, 8, (0,)),
        ("receive", 4, (2, 3), 2, 8, (0,)),
        ("all_reduce", 20, None, None, 8, (1, 2)),
    ]
    assert trace.operations[3][0].receive_splits == (8, 8, 8, 8)
    assert (trace.details["nodes"], trace.details["waits_left_out"]) == (8, 1)


def test_old_schema_names_groups_by_order_and_has_the_root_in_place_of_the_rank(tmp_path):
    def of_rank(rank, address):
        return graph(
            old_record(3, [tensor(2)], 1, address, 1, "broadcast", [], []),
            old_record(4, 1, 0, rank, "wait", [], []),
            old_record(5, tensor(6), 2, address, rank, "all_to_allv", [1, 2], [1 + rank] * 2),
        )

    trace = read_files(execution_trace, tmp_path, of_rank(1, 2**46), of_rank(0, 2**45))
    broadcast, exchange = match_calls(trace, trace.ranks, None).calls
    assert (broadcast.root, exchange.matrix) == (1, [(8, 16), (8, 16)])


def test_gloo_takes_the_rank_from_the_name(tmp_path):
    content = graph(
        groups(world=2),
        node(3, "c10d::broadcast_", [[tensor(5)], "<Object>", 1, 0]),
        node(4, "gloo:broadcast", [tensor(5)]),
    )
    trace = read_paths(execution_trace, [write(tmp_path, "rank1_step20.json", content)])
    assert fields(trace.operations[1], "kind", "size", "peer") == [("broadcast", 20, 1)]
    assert says(trace.assumed, "file names")


def test_only_successive_files_of_one_process_are_joined(tmp_path):
    call = record(3, "allreduce", tensor(1), 0)
    trace = read_files(execution_trace, tmp_path, graph(call), graph(call, start=50))
    assert fields(trace.operations[0], "after") == [((),), ((0,),)]
    with pytest.raises(SpraylabError, match="not successive"):
        read_files(execution_trace, tmp_path, graph(call), graph(call))
    with pytest.raises(SpraylabError, match="different jobs"):
        read_files(execution_trace, tmp_path, graph(call), graph(call, start=50, pid=6))


BAD = {
    "members are not recorded": [
        old_record(3, tensor(1), 1, 2**45, 3, "allreduce", [], []),
        old_record(4, tensor(1), 1, 2**46, 1, "allreduce", [], []),
    ],
    "a tensor's length is -1": [record(3, "allreduce", tensor(-1), 0)],
    "the id 3 too": [record(3, "allreduce", tensor(1), 0)] * 2,
    "process groups is damaged": [node(2, "## process_group:init ##", ["[{"])],
    "left out 1 'mystery' call": [record(3, "mystery", tensor(1), 0)],
}


@pytest.mark.parametrize("message", BAD)
def test_bad_traces_are_refused_with_the_cause(tmp_path, message):
    with pytest.raises(SpraylabError, match=message):
        read_files(execution_trace, tmp_path, graph(*BAD[message]))


def test_fuzz(tmp_path):
    files = [sample(3), sample(2)]
    for file in files:
        file["nodes"] += [
            node(40, "c10d::alltoall_base_", [tensor(4), tensor(4), "<Object>", [1] * 4, [1] * 4]),
            node(41, "gloo:all_to_all", [tensor(4)]),
        ]
    fuzz(execution_trace, tmp_path, *files)


def test_real_trace(shared_captures):
    trace = read_paths(execution_trace, shared_captures.glob("pytorch-et/dlrm-8gpu/*"))
    assert totals(trace) == {"all_to_all": (40, 515584), "all_reduce": (24, 19882016)}
    assert trace.details["recorded_names"]["all_to_allv"] == {"count": 32, "bytes": 514048}
    calls, assumed, *_ = match_calls(trace, trace.ranks, None)
    (matrix,) = [call.matrix for call in calls if call.matrix]
    assert sum(sum(row) - row[rank] for rank, row in enumerate(matrix)) == 94976
    assert (len(calls), assumed) == (8, [])


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_the_backend_shows_whether_nccl_made_the_calls(tmp_path, backend):
    content = graph(node(3, f"{backend}:all_reduce", [tensor(8)]))
    assert read_files(execution_trace, tmp_path, content).by_nccl == (backend == "nccl")
