import json

import pytest
from reader_checks import SAVED_AS, read, survivors
from test_chakra import collective, graph, node
from trace_fuzzing import check, fuzz
from trace_samples import fields, says, write

from spraylab.base.errors import SpraylabError
from spraylab.captures import chakra
from spraylab.captures.model import Hints
from spraylab.captures.reading import read_capture

BINARY = graph(
    node(0, duration=5),
    collective(1, after=[0], kind=2, pg_name="g"),
    node(2, 5, after=[1], comm_size=8, comm_dst=1),
)
MESSAGES = [
    {"version": "1.0.0"},
    {"name": "node", "type": "COMP_NODE", "durationMicros": "5"},
    {
        "id": "1",
        "name": "node",
        "type": "COMM_COLL_NODE",
        "dataDeps": ["0"],
        "durationMicros": "999",
        "attr": [
            {"name": "is_cpu_op", "boolVal": False},
            {"name": "comm_type", "int64Val": "2"},
            {"name": "comm_size", "uint64Val": "64"},
            {"name": "pg_name", "stringVal": "g"},
            {"name": "involved_dim", "boolList": {"values": [True]}},
        ],
    },
    {
        "id": 2,
        "type": 5,
        "data_deps": [1],
        "attr": [{"name": "comm_size", "int64_val": 8}, {"name": "comm_dst", "int32Val": 1}],
    },
]
JOINED = "".join(json.dumps(message, indent=2) for message in MESSAGES)
FEEDER = {
    "workload_graph": [
        {"Id": 4, "Name": "a", "NodeType": 4, "runtime": 7, "data_deps": [], "is_cpu_op": True},
        {"Id": 5, "NodeType": 7, "data_deps": [4], "comm_type": 6, "comm_size": 32, "runtime": 3},
    ]
}


@pytest.mark.parametrize(
    "content",
    [
        JOINED,
        json.dumps(MESSAGES),
        "\n".join(map(json.dumps, MESSAGES)),
        *(save(JOINED) for save in SAVED_AS.values()),
    ],
    ids=["joined", "list", "lines", *SAVED_AS],
)
def test_json_gives_what_protobuf_gives(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, BINARY)


def test_the_feeders_form(tmp_path):
    operations = read(tmp_path, json.dumps(FEEDER)).operations[0]
    assert fields(operations, "kind", "size", "compute", "duration") == [("all_to_all", 32, 7, 3)]


def test_protobuf_that_starts_with_a_brace_is_not_json(tmp_path):
    first = next(n for size in range(200) if (n := node(1, name="n" * size)).startswith(b"{"))
    assert read(tmp_path, first + collective(2)).details["nodes"] == 2


def test_json_beside_its_original_is_left_out(tmp_path):
    write(tmp_path, "job.0.et", BINARY)
    write(tmp_path, "job.0.json", JOINED)
    trace = read_capture(tmp_path, Hints())
    assert len(trace.operations[0]) == 2
    assert says(trace.assumed, "left out job.0.json")


REFUSED = {
    "truncated": JOINED[:-9],
    "record 3: a dependency is 'x'": JOINED.replace('"0"', '"x"'),
    "record 2: a node's type is 'NEW_NODE'": JOINED.replace("COMP_", "NEW_"),
    "damaged at line 1: more follows": json.dumps(MESSAGES) + "[]",
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_why(tmp_path, words):
    with pytest.raises(SpraylabError, match=words):
        read(tmp_path, REFUSED[words])


def test_damaged_files_are_read_soundly_or_refused(tmp_path):
    for trace in survivors(tmp_path, JOINED, "chakra"):
        check(trace)
    fuzz(chakra, tmp_path, FEEDER)
