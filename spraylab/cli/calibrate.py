"""`spraylab calibrate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from spraylab.base.errors import SpraylabError, reported_as
from spraylab.cli.options import AsJson, SetKeys
from spraylab.formats.units import parse_size


def calibrate(
    files: Annotated[list[Path], typer.Argument(help="What nccl-tests or rccl-tests printed.")],
    out: Annotated[Path, typer.Option(help="A new file for the costs.")] = Path("costs.yaml"),
    fit_up_to: Annotated[
        str, typer.Option(help="The largest size to fit; on one node, 64 times this.")
    ] = "16MiB",
    check_up_to: Annotated[
        str, typer.Option(help="The largest size to check, in the same way.")
    ] = "1GiB",
    settings: SetKeys = None,
    as_json: AsJson = False,
) -> None:
    """Fit the hosts' costs to your cluster, and show the error on the rows that were not fitted."""
    from rich.console import Console

    from spraylab import api
    from spraylab.report.calibration import print_calibration
    from spraylab.report.progress import show_progress

    with reported_as("--fit-up-to or --check-up-to: ", ValueError):
        limits = {"fit_up_to": parse_size(fit_up_to), "check_up_to": parse_size(check_up_to)}
    # Fitting takes minutes, so find out first.
    if out.exists() and not (out.is_file() and api.Calibration.wrote(out)):
        raise SpraylabError(f"{out} exists, and is no earlier calibration; name another with --out")
    out.parent.mkdir(parents=True, exist_ok=True)
    with show_progress(Console(stderr=True)) as show:
        found = api.calibrate(files, settings or (), on_progress=show, **limits)
    out.write_text(found.as_yaml(), encoding="utf-8")
    if as_json:
        medians = {"fitted": found.errors(True).median(), "others": found.errors(False).median()}
        whole = vars(found) | {"rows": found.rows.to_dicts(), "median_error": medians}
        print(json.dumps(whole, indent=2))
    else:
        print_calibration(found, out, Console())
