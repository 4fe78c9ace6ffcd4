"""The embedded switch against BMv2: its recorded answers always, and the real one if installed."""

import json

import pytest
from switch_bench import PORTS, Bench, serving
from switch_corpus import answer, cases
from switch_dialogue import converse
from switch_programs import program
from switch_recording import RECORDING, ask_bmv2, in_sandbox

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture(scope="module", params=["recorded", pytest.param("live", marks=pytest.mark.bmv2)])
def bmv2(request):
    return in_sandbox(ask_bmv2) if request.param == "live" else json.loads(RECORDING.read_text())


@pytest.fixture(scope="module")
def corpus():
    return cases()


@pytest.mark.parametrize(
    "name", ["spraylab", "parsing", "matching", "computing", "spraylab-routing"]
)
def test_the_same_frames_leave_the_same_ports_and_counters_agree(bmv2, corpus, name):
    bench = Bench(program(name), corpus[name].entries)
    for (port, frame), expected in zip(
        corpus[name].frames, bmv2[name]["frames"].split(), strict=True
    ):
        sent = bench.send(frame, port)
        assert (answer(sent.port, sent.frame) if sent else "-") == expected, frame[:200].hex()

    assert bmv2[name]["counters"].keys() == program(name).schema.counters.keys()
    for counter, expected in bmv2[name]["counters"].items():
        cells = [bench.switch.read_counter(counter, port) for port in PORTS]
        assert " ".join(f"{n}/{size}" for n, size in cells) == expected, counter
        if counter == "created":
            continue  # The bundled program makes no copies.
        if name != "spraylab-routing" or counter in ("tx", "drop_no_route", "drop_malformed"):
            assert sum(cell.packets for cell in cells) >= 20, f"the frames barely use {counter}"


def test_p4runtime_requests_get_the_same_answers(bmv2):
    with serving(Bench(None).switch) as address:
        assert converse(address) == bmv2["p4runtime"]
