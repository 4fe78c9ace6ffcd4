"""Clones, multicast, further passes, meters and digests, against BMv2's recorded or live answers.

Run this file to record BMv2's again; that needs BMv2, ip and unshare.
"""

import asyncio
import hashlib
import json
from itertools import product
from pathlib import Path

import pytest
from switch_bench import DEVICE_ID, Bench, serving
from switch_programs import json_path, p4info_path, program
from switch_recording import Wires, in_sandbox, running_bmv2

from spraylab.base.entries import (
    CloneSession,
    Digest,
    MeterEntry,
    MeterRates,
    MulticastGroup,
    TableEntry,
    Update,
)
from spraylab.base.grouping import grouped
from spraylab.control.p4runtime import SwitchClient, SwitchError
from spraylab.switch.build import Build
from spraylab.switch.errors import ProgramError, RequestError

RECORDING = Path(__file__).with_name("bmv2_copies.json")
BUILD = Build(json_path("copying"), p4info_path("copying"))
PORT_IN, COLOUR, DIRECT_COLOUR, RECIRCULATE, REPORT = 6, 15, 16, 0x10, 0x01
ENTRIES = [
    MulticastGroup(1, [2, 3, 3]),
    CloneSession(5, [4]),
    CloneSession(6, [4, 5]),
    MeterEntry("In.packets", 1, rate=1, burst=2, peak_rate=1, peak_burst=4),
    TableEntry("In.policed", {"meter": 2}, "In.police", meter=MeterRates(1, 100, 1, 200)),
]

pytestmark = pytest.mark.usefixtures("backend")


def frame(flags=0, group=0, session=5, meter=0, number=0):
    return bytes([1, flags, group, session, meter, number]).ljust(64, b"\0")


def corpus():
    """Every mix of the orders, with groups and sessions that exist and that do not."""
    mixes = product(range(0, 256, 2), [(0, 5), (1, 6), (9, 9)])
    frames = [frame(flags, *ids) for flags, ids in mixes]
    frames += [frame(meter=meter, number=n) for meter in (1, 2) for n in range(6)]
    return frames + [frame(REPORT, number=n) for n in (7, 8)]


def summary(arrivals):
    """For each frame of the corpus, by its number: its copies' count and hash."""
    own = grouped(
        (int.from_bytes(sent[30:].strip(b"\0")[1:3], "big"), (p, sent)) for p, sent in arrivals
    )
    return {
        str(n): f"{len(sent)} {hashlib.sha256(repr(sorted(sent)).encode()).hexdigest()[:8]}"
        for n, sent in sorted(own.items())
    }


def numbered():
    # Egress may move the number along, so it stands between two marks.
    return [
        b"%s#%s#" % (own[:30], n.to_bytes(2, "big")) + own[34:] for n, own in enumerate(corpus())
    ]


async def converse(address, send):
    """Programs a switch, has `send` play the corpus, and returns the digests."""
    async with SwitchClient("test", address, DEVICE_ID, BUILD) as client:
        await client.write([Update("insert", entry) for entry in ENTRIES])
        await client.ask_for_digests()
        await asyncio.to_thread(send)
        digests = client.digests()
        heard = [await asyncio.wait_for(anext(digests), 10) for _ in range(2)]
        with pytest.raises(SwitchError, match="cannot insert CloneSession"):
            await client.write([Update("insert", ENTRIES[1])])
        await client.write([Update("delete", entry) for entry in ENTRIES])
    return [[digest.name, list(digest.values)] for digest in heard]


def ask_bmv2():
    arrivals = []

    def send():
        wires = Wires()
        for own in numbered():
            wires.send(PORT_IN, own)
            arrivals.extend(wires.collect(0.004))
        arrivals.extend(wires.collect(0.5))

    with running_bmv2() as address:
        digests = asyncio.run(converse(address, send))
    return {"frames": summary(arrivals), "digests": digests}


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.bmv2)])
def bmv2(request):
    return in_sandbox(ask_bmv2) if request.param == "live" else json.loads(RECORDING.read_text())


def test_every_mix_of_requests_sends_what_bmv2_sends(bmv2):
    bench, arrivals = Bench(None, bytes_per_us=1000), []

    def send():
        for number, own in enumerate(numbered()):
            bench.receive(own, PORT_IN, 10 * number)
            arrivals.extend((sent.port, sent.frame) for sent in bench.drain())

    with serving(bench.switch) as address:
        digests = asyncio.run(converse(address, send))
    assert summary(arrivals) == bmv2["frames"]
    assert max(int(own.split()[0]) for own in bmv2["frames"].values()) > 10
    assert digests == bmv2["digests"] == [["report_t", [n, PORT_IN]] for n in (7, 8)]


def test_a_meter_passes_its_rate_and_its_burst():
    entry = MeterEntry("In.packets", 3, rate=1000, burst=5, peak_rate=3000, peak_burst=5)
    bench = Bench(program("copying"), [entry], 1000)
    for n in range(1000):
        bench.receive(frame(meter=3), 0, 100 * n)
    colours = [sent.frame[COLOUR] for sent in bench.drain()]
    assert [colours.count(colour) for colour in range(3)] == [104, 200, 696]


def test_a_new_entry_does_not_inherit_a_deleted_ones_meter():
    bench = Bench(
        program("copying"),
        [TableEntry("In.policed", {"meter": 2}, "In.police", meter=MeterRates(0, 1))],
    )
    assert bench.send(frame(meter=2)).frame[DIRECT_COLOUR] == 2
    bench.switch.apply(Update("delete", ENTRIES[-1]))
    bench.insert(TableEntry("In.policed", {"meter": 3}, "In.police"))
    assert bench.send(frame(meter=3)).frame[DIRECT_COLOUR] == 0


def test_a_digest_goes_to_whoever_listens():
    bench, heard = Bench(program("copying")), []
    bench.send(frame(REPORT, number=1))
    bench.switch.on_digest = lambda digest, now: heard.append(digest)
    bench.send(frame(REPORT, number=2), 3)
    assert heard == [Digest("report_t", (2, 3))]


def test_a_packet_that_goes_round_for_ever_ends_the_run():
    with pytest.raises(ProgramError, match="is it in a loop"):
        Bench(program("copying")).send(frame(RECIRCULATE, number=255))


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        (MulticastGroup(0, [1]), "an id from 1"),
        (CloneSession(1, [511]), "ports below 511"),
        (MeterEntry("In.packet", 0, 1, 1), "did you mean"),
        (MeterEntry("In.packets", 4, 1, 1), "cells 0 to 3"),
        (MeterEntry("In.packets", 0, 2, 1, 1, 1), "peak rate"),
        (MeterEntry("In.packets", 0, 0.5, 1), "whole numbers"),
    ],
)
def test_a_bad_entry_is_refused(entry, problem):
    with pytest.raises(RequestError, match=problem):
        Bench(program("copying"), [entry])


if __name__ == "__main__":
    RECORDING.write_text(json.dumps(in_sandbox(ask_bmv2), indent=0) + "\n")
