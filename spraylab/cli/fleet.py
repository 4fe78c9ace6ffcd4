"""`spraylab fleet`."""

import json
from typing import Annotated

import typer

from spraylab.base.errors import reported_as
from spraylab.cli.options import AsJson, SetKeys
from spraylab.formats.units import format_size, parse_share
from spraylab.studies.fleet import defaults

_FAILED = ",".join(f"{share:.1%}" for share in defaults.FAILED)


def fleet(
    scenario: Annotated[str, typer.Argument(help="A scenario whose traffic is 'ntp'.")] = "ntp-32",
    degree: Annotated[
        list[int] | None, typer.Option(help="A reduced degree on offer. [default: the scenario's]")
    ] = None,
    failed: Annotated[str, typer.Option(help="Shares of GPUs.")] = _FAILED,
    gpus: Annotated[int, typer.Option(help="In the fleet, without spares.")] = defaults.GPUS,
    domains_per_replica: Annotated[
        int, typer.Option(help="Tensor groups in a replica.")
    ] = defaults.DOMAINS_PER_REPLICA,
    spares: Annotated[int, typer.Option(help="Spare domains, for that policy.")] = defaults.SPARES,
    restart_minutes: Annotated[
        float, typer.Option(help="How long a failure stops the job, under drop and spares.")
    ] = defaults.RESTART_MINUTES,
    reconfigure_minutes: Annotated[
        float, typer.Option(help="The same under ntp and boost.")
    ] = defaults.RECONFIGURE_MINUTES,
    repair_days: Annotated[
        float, typer.Option(help="How long a failed GPU is away, on average.")
    ] = defaults.REPAIR_DAYS,
    settings: SetKeys = None,
    as_json: AsJson = False,
) -> None:
    """Compare ways to ride out lost GPUs: for one iteration, and for a whole fleet."""
    from rich.console import Console

    from spraylab import api
    from spraylab.report.progress import show_progress
    from spraylab.report.text import table

    with reported_as("--failed: ", ValueError):
        shares = list(dict.fromkeys(map(parse_share, failed.split(","))))
    with show_progress(Console(stderr=True)) as show:
        study = api.study_fleet(
            api.load_scenario(scenario, settings or ()),
            degrees=degree or (),
            failed=shares,
            gpus=gpus,
            domains_per_replica=domains_per_replica,
            spares=spares,
            restart_minutes=restart_minutes,
            reconfigure_minutes=reconfigure_minutes,
            repair_days=repair_days,
            on_progress=show,
        )
    if as_json:
        print(json.dumps({name: own.to_dicts() for name, own in vars(study).items()}, indent=2))
        return
    rows = [
        [*first, format_size(fabric), format_size(scale_up), f"{loss:.1%}"]
        for *first, fabric, scale_up, _, loss in study.iterations.iter_rows()
    ]
    headings = ["", "degree", "samples", "GPUs", "µs", "fabric", "scale-up", "loss"]
    Console().print(table("One iteration: goodput lost per provisioned GPU", headings, rows))
    titles = {
        "loss": f"A fleet of {gpus:,} GPUs: the same",
        "loss_with_restarts": "With the time lost to restarts",
    }
    for column, title in titles.items():
        losses = study.fleet.pivot("policy", index="failed", values=column)
        rows = [[f"{row[0]:.2%}", *(f"{own:.1%}" for own in row[1:])] for row in losses.iter_rows()]
        Console().print(table(title, losses.columns, rows))
