"""Launches scripts, and reads what they printed."""

import textwrap
from pathlib import Path

from spraylab import api

SCRIPTS = Path(__file__).with_name("scripts")


def write_script(folder, body):
    """`body` begins on line 5, after the process group has been made."""
    path = folder / "my script.py"
    path.write_text(
        "import os, sys, time, torch\nimport torch.distributed as dist\n"
        'dist.init_process_group("nccl")\nrank, ones = dist.get_rank(), torch.ones(1000)\n'
        + textwrap.dedent(body).strip()
    )
    return path


def launch(out, command, ranks, settings=(), scenario=None):
    loaded = api.load_launch(list(map(str, command)), scenario, settings, ranks=ranks)
    return api.simulate(loaded, out, report=False)


def printed(run, rank=0):
    return (run.path / "output" / f"rank-{rank}.log").read_text()
