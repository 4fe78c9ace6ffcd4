"""Runs the named benchmarks and prints their results as Markdown."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks import (
    agreement,
    clusters,
    diagnosis,
    diagnosis_scale,
    incast,
    machine,
    placement,
    recovery,
    scale,
    simulate,
    switch,
)
from benchmarks.results import Options, Result, markdown
from spraylab.base.errors import SpraylabError, suggest

BENCHMARKS: dict[str, Callable[[Options], Result]] = {
    "switch": switch.run,
    "simulate": simulate.run,
    "scale": scale.run,
    "agreement": agreement.run,
    "clusters": clusters.run,
    "incast": incast.run,
    "recovery": recovery.run,
    "placement": placement.run,
    "diagnosis": diagnosis.run,
    "diagnosis-scale": diagnosis_scale.run,
}


def _parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)}; by default, all")
    add("--htsim", type=Path, metavar="PATH", help="an htsim_uec to compare simulate with")
    add("--routing", type=Path, metavar="PATH", help="the MoE capture for placement to use")
    add("--hidden-size", type=int, metavar="N", help="its hidden size, if it does not say")
    add("--json", type=Path, metavar="FILE", help="also write every measurement here")
    add("--quick", action="store_true", help="short trials and no repeats, for rough figures")
    given = parser.parse_args(arguments)
    for name in given.names:
        if name not in BENCHMARKS:
            parser.error(f"no benchmark {name!r}; {suggest(name, BENCHMARKS)}")
    if given.htsim and not (given.htsim.is_file() and os.access(given.htsim, os.X_OK)):
        parser.error(f"--htsim: {given.htsim} is not an executable file")
    if given.json and (given.json.is_dir() or not os.access(given.json.parent, os.W_OK)):
        parser.error(f"--json: cannot write {given.json}")
    return given


def main(arguments: list[str] | None = None) -> int:
    """Returns 1 if any benchmark could not be measured. The others still run."""
    given = _parse(arguments)
    options = Options(
        given.htsim and given.htsim.absolute(), given.quick, given.routing, given.hidden_size
    )
    record: dict[str, Any] = {}
    status = 0
    chosen = {name: BENCHMARKS[name] for name in given.names or BENCHMARKS}
    for name, run in {"machine": machine.run, **chosen}.items():
        try:
            result = run(options)
        except SpraylabError as error:
            result, status = Result(notes=[f"**Not measured:** {error}"]), 1
        print(markdown(name, result), flush=True)
        record[name] = asdict(result)
        if given.json:
            given.json.write_text(json.dumps(record, indent=1) + "\n")
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
