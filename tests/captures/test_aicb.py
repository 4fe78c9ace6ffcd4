import pytest
from reader_checks import SAVED_AS, read, survivors
from trace_fuzzing import check
from trace_samples import fields, says

from spraylab.base.errors import SpraylabError

HEADING = "comm_type,comm_group,comm_group_size,msg_size,stage,additional,count\n"
END = "CommType.epoch_end,None,None,0,,,1\n"


def row(kind, group, members, size, additional=""):
    return f"CommType.{kind},CommGroup.{group}_group,{members},{size},step,{additional},1\n"


ROWS = (
    row("broadcast", "tp", 2, 24)
    + END
    + row("all_gather", "dp", 4, 4000)
    + row("all_reduce", "tp", 2, 0)
    + "CommType.computation,None,None,((2 3) (3 4)),step,,1\n"
    + row("all_to_all", "ep", 2, 64)
    + END
)
TABLE = "[rank0 ~ rank7]\n" + HEADING + ROWS


def stage(ranks, *ways):
    rows = (row("isend" if "send" in way else "irecv", "pp", 1, 32, way) for way in ways)
    listed = ", ".join(f"rank{rank}" for rank in ranks)
    return f"[ pp_stage: [{listed}] ]\n{HEADING}{row('all_reduce', 'dp', 2, 8)}{''.join(rows)}{END}"


def test_every_rank_gets_its_groups(tmp_path):
    trace = read(tmp_path, TABLE)
    assert (trace.format, trace.ranks, trace.by_nccl) == ("aicb", 8, True)
    assert fields(trace.operations[5], "kind", "size", "group", "peer", "step", "after") == [
        ("broadcast", 24, (4, 5), 4, 0, ()),
        ("all_gather", 1000, (1, 3, 5, 7), None, 1, (0,)),
        ("all_to_all", 64, (5, 7), None, 1, (1,)),
    ]
    assert (trace.details["collectives"], trace.details["sum_of_sizes"]) == (4, 4088)
    assert says(trace.assumed, "1 row of computation")
    check(trace)


def test_stages_send_to_their_neighbours(tmp_path):
    first = stage([0, 1], "recv_prev", "send_next", "recv_next")
    trace = read(tmp_path, first + stage([2, 3], "recv_prev", "send_prev"))
    assert fields(trace.operations[1][1:], "kind", "peer") == [("send", 3), ("receive", 3)]
    assert fields(trace.operations[2][1:], "kind", "peer") == [("receive", 0), ("send", 0)]
    assert trace.obstacle is None
    assert "do not pair up" in read(tmp_path, first + stage([2, 3], "recv_prev")).obstacle


def test_without_its_ranks_the_groups_give_the_size(tmp_path):
    trace = read(tmp_path, HEADING + ROWS)
    assert trace.operations == read(tmp_path, TABLE).operations
    assert says(trace.assumed, "taken to be 8 ranks")


@pytest.mark.parametrize(
    "saved",
    [
        *(save(TABLE) for save in SAVED_AS.values()),
        TABLE.replace("]", "],,,,,,").replace(",", ";").replace("4000", "4,00E+03"),
        TABLE.replace(",2,", ",2.0,").replace("None", "").replace(",", "\t"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in TABLE.splitlines()),
        "".join(",".join(line.split(",")[::-1]) + "\n" for line in TABLE.splitlines()),
        TABLE.replace(HEADING, HEADING.upper()),
    ],
    ids=[*SAVED_AS, "spreadsheet", "data frame", "quoted", "reordered", "capitals"],
)
def test_it_reads_however_it_was_saved(tmp_path, saved):
    assert read(tmp_path, saved).operations == read(tmp_path, TABLE).operations


REFUSED = {
    ":5: expected 7 cells": TABLE.partition("4000")[0],
    ":3: `comm_type` is 'gossip'": TABLE.replace("broadcast", "gossip"),
    ":5: `msg_size` is '4.000'": TABLE.replace("4000", "4.000"),
    "names 9 ranks, but its groups make 8": TABLE.replace("rank7", "rank8"),
    ":10: the tp group has 4 ranks here": TABLE + row("all_reduce", "tp", 4, 8),
    ":1: a stage's ranks must be consecutive": stage([0, 2]),
    "no table follows": TABLE + "[rank8 ~ rank15]\n",
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_why(tmp_path, words):
    with pytest.raises(SpraylabError, match=words):
        read(tmp_path, REFUSED[words])


def test_damaged_files_are_read_soundly_or_refused(tmp_path):
    for text in TABLE, stage([0, 1], "send_next") + stage([2, 3], "recv_prev"):
        for trace in survivors(tmp_path, text, "aicb"):
            check(trace)
