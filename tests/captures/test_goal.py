import pytest
from reader_checks import SAVED_AS, read, survivors
from trace_samples import says

from spraylab.base.errors import SpraylabError
from spraylab.workload.work import LocalWork, Transfer


def schedule(*blocks):
    lines = [f"num_ranks {len(blocks)}"]
    for rank, block in enumerate(blocks):
        lines += [f"rank {rank} {{", *filter(None, block.split("; ")), "}"]
    return "\n".join(lines) + "\n"


ECHO = schedule(
    "a: send 100b to 1 tag 3 cpu 0 nic 1; recv 8b from 1",
    "c requires b; a: recv 100b from 0 tag 3; b: calc 2500; c: send 8b to 0; b requires a",
)


def test_a_reply_follows_the_compute_on_what_arrived(tmp_path):
    flows = read(tmp_path, ECHO)
    assert (flows.format, flows.ranks, flows.count) == ("goal", 2, 2)
    assert flows.transfers == [
        Transfer(0, 1, 100),
        Transfer(1, 0, 8, (2,)),
        Transfer(1, 1, 0, (0,), step=LocalWork(2.5, is_compute=True)),
    ]
    assert flows.details == {"sends": 2, "receives": 2, "bytes": 108, "dependencies": 2, "calcs": 1}
    assert says(flows.assumed, "`cpu` and `nic` are ignored")


def test_irequires_waits_only_for_the_start(tmp_path):
    block = "w: calc 9; r: recv 1b from {0}; s: send 1b to {0}; r requires w; s irequires r"
    transfers = read(tmp_path, schedule(block.format(1), block.format(0))).transfers
    assert [[transfers[p][:2] for p in send.after] for send in transfers[:2]] == [
        [(0, 0)],
        [(1, 1)],
    ]


def test_wildcards_leave_the_sends_that_others_need(tmp_path):
    receives = "a: recv 1b from -1 tag -1; b: recv 1b from 1 tag -1; c: recv 1b from 1 tag 7"
    replies = "".join(f"; s{name}: send 1b to 2; s{name} requires {name}" for name in "abc")
    text = schedule(receives + replies, "send 1b to 0 tag 7; send 1b to 0 tag 7", "send 1b to 0")
    flows = read(tmp_path, text)
    assert [transfer.after for transfer in flows.transfers[:3]] == [(5,), (3,), (4,)]
    assert says(flows.assumed, "from any rank or tag")
    assert says(flows.assumed, "(3 sends)")


def test_a_chain_of_receives_keeps_its_waits_short(tmp_path):
    count = 3000
    chain = "; ".join(f"r{n}: recv 1b from 1; r{n + 1} requires r{n}" for n in range(count))
    text = schedule(f"{chain}; r{count}: send 1b to 1", "; ".join(["send 1b to 0"] * count))
    transfers = read(tmp_path, text).transfers
    assert max(len(transfer.after) for transfer in transfers) <= 5
    assert {p for transfer in transfers for p in transfer.after} == set(range(1, len(transfers)))


@pytest.mark.parametrize("save", SAVED_AS)
def test_it_reads_however_it_was_saved(tmp_path, save):
    text = "// a test {\n/* of\ntwo ranks */" + ECHO.replace(" {", "\n{").replace(" ", "\t")
    assert read(tmp_path, SAVED_AS[save](text)) == read(tmp_path, ECHO)


WAITING = "r: recv 1b from {0}; s: send 1b to {0}; s requires r"
REFUSED = {
    ":8: rank 1's recv a has no send to match it, from rank 0 with tag 3": ECHO.replace(
        "3 c", "4 c"
    ),
    "cycle: rank 0's recv r, rank 1's send s, rank 1's recv r, rank 0's send s": schedule(
        WAITING.format(1), WAITING.format(0)
    ),
    ":11: rank 1's block has no end": ECHO[:-2],
    ":3: rank 0's send a goes to rank 1, which has no block": ECHO.partition("rank 1")[0],
    ":7: rank 1 has no label z": ECHO.replace("c requires", "z requires"),
    ":9: rank 1 has the label a twice": ECHO.replace("b: calc", "a: calc"),
    ":3: the peer is 2": ECHO.replace("to 1", "to 2"),
    ":9: expected `}`": ECHO.replace("calc", "think"),
    "rank 0 has a block already": ECHO.replace("rank 1", "rank 0"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_why(tmp_path, words):
    with pytest.raises(SpraylabError, match=words):
        read(tmp_path, REFUSED[words])


def test_damaged_files_are_read_soundly_or_refused(tmp_path):
    for flows in survivors(tmp_path, ECHO, "goal"):
        for transfer in flows.transfers:
            assert all(transfer.source in flows.transfers[p][:2] for p in transfer.after)
