"""p4c's sample programs, if P4C_SAMPLES names its folder testdata/p4_16_samples."""

import os
from pathlib import Path

import pytest
from switch_programs import needs_compiler, program
from switch_samples import passes, run_samples


@pytest.mark.parametrize(
    ("expectation", "is_met"),
    [
        ("expect 2 {0} 00 01 1000 2A $", True),
        ("expect 2 {0} 00 ** 10", True),
        ("expect 2 {0} 00 01 10 $", False),
        ("expect 2 {0} 00 01 1000 2B", False),
        ("expect 1 {0}", False),
        ("", False),
    ],
)
def test_a_script_passes_only_if_the_right_frames_leave(expectation, is_met):
    script = "add by_exact a:1 b:0x1 mark(value:42)\npacket 0 {0} 00 01 1000 00\n" + expectation
    assert passes(program("matching"), script.format("00" * 14)) == is_met


@pytest.mark.p4c
@needs_compiler
@pytest.mark.skipif("P4C_SAMPLES" not in os.environ, reason="P4C_SAMPLES is not set")
@pytest.mark.usefixtures("own_cache")
def test_no_sample_gets_a_wrong_answer(tmp_path):
    outcomes = run_samples(Path(os.environ["P4C_SAMPLES"]), tmp_path)
    assert outcomes["c"] == outcomes["python"]
    assert "right" in outcomes["c"].values()
    assert [name for name, outcome in outcomes["c"].items() if outcome == "wrong"] == []
