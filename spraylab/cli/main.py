"""The `spraylab` command. Each subcommand imports what it needs, so that `--help` is quick."""

import gc
import io
import json
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from spraylab.base.errors import SpraylabError
from spraylab.cli.calibrate import calibrate
from spraylab.cli.fleet import fleet
from spraylab.cli.lab import lab
from spraylab.cli.launch import LaunchCommand, launch
from spraylab.cli.options import (
    EXIT_ERROR,
    AsJson,
    Out,
    Pcap,
    PcapLinks,
    ScenarioName,
    Seed,
    SetKeys,
)
from spraylab.cli.record import record
from spraylab.cli.sweep import Baseline, sweep
from spraylab.engines.emulate.bmv2 import SwitchChoice

app = typer.Typer(
    help="A packet-level testbed for multi-plane AI fabrics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"spraylab {version('spraylab')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Those that come before a command."""


@app.command()
def emulate(
    scenario: ScenarioName = "default",
    switch: Annotated[
        SwitchChoice, typer.Option(help="auto takes BMv2 if a usable one is on PATH.")
    ] = "auto",
    dilation: Annotated[
        float | None,
        typer.Option(help="How many times slower than the fabric to run. [default: calibrated]"),
    ] = None,
    out: Out = None,
    seed: Seed = None,
    settings: SetKeys = None,
    pcap: Pcap = False,
    links: PcapLinks = None,
    cli: Annotated[
        bool, typer.Option("--cli", help="Open a prompt on the running fabric, and steer by hand.")
    ] = False,
) -> None:
    """Run a scenario with real packets, over Mininet."""
    from spraylab import api
    from spraylab.cli.running import all_settings, run_and_print
    from spraylab.experiment.loading import load_experiment

    settings = all_settings(settings, seed, pcap, links)
    if cli:
        from spraylab.cli import interactive

        raise typer.Exit(interactive.launch(scenario, settings, out, switch, dilation))
    loaded = load_experiment(scenario, settings)
    run_and_print(partial(api.emulate, loaded, out, switch=switch, dilation=dilation))


def _use_one_core() -> None:
    """A run is one thread's work. Pools that libraries start on import would only add to it."""
    for variable in ("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


@app.command()
def simulate(
    scenario: ScenarioName = "default",
    out: Out = None,
    seed: Seed = None,
    settings: SetKeys = None,
    pcap: Pcap = False,
    links: PcapLinks = None,
) -> None:
    """Run a scenario in virtual time."""
    _use_one_core()
    # A finished fabric is garbage, but only a huge job's is worth the time to collect.
    gc.set_threshold(2_000_000)
    from spraylab import api
    from spraylab.cli.running import all_settings, run_and_print
    from spraylab.experiment.loading import load_experiment

    loaded = load_experiment(scenario, all_settings(settings, seed, pcap, links))
    run_and_print(partial(api.simulate, loaded, out))


app.command(cls=LaunchCommand)(launch)
app.command()(sweep)


@app.command()
def report(
    folders: Annotated[list[Path], typer.Argument(help="A run, a sweep, or runs to compare.")],
    out: Annotated[
        Path | None,
        typer.Option(help="[default: report.html in the folder; for several, comparison.html]"),
    ] = None,
    baseline: Baseline = None,
) -> None:
    """Write a report: one HTML file that works offline."""
    from spraylab import api
    from spraylab.report.text import printable

    print(printable(api.write_report(folders, out, baseline=baseline)))


@app.command()
def diagnose(
    run: Annotated[Path, typer.Argument(help="A run's folder, or a real job's dumps or traces.")],
    as_json: AsJson = False,
) -> None:
    """Say why a job hung or was slow, and which rank or link is to blame."""
    from spraylab import api
    from spraylab.report.sentences import diagnosis

    found = api.diagnose(run)
    print(json.dumps(found, indent=2) if as_json else "\n".join(diagnosis(found)))


app.command()(fleet)
app.command()(calibrate)


@app.command()
def inspect(
    capture: Annotated[str, typer.Argument(help="A file, or a folder of ranks or layers.")],
    as_json: AsJson = False,
    settings: SetKeys = None,
    format_name: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="Its format, if it is not recognised."),
    ] = None,
) -> None:
    """Show what a capture holds, and what replaying it would cost."""
    from rich.console import Console

    from spraylab.experiment.inspection import inspect_capture
    from spraylab.report.captures import print_capture

    report = inspect_capture(capture, settings or (), format_name)
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        print_capture(report, Console())


@app.command()
def topology(
    names: Annotated[
        list[str],
        typer.Argument(help="Files or bundled names; a second is compared with the first."),
    ],
    as_json: AsJson = False,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a key of the first, as in planes=8."
        ),
    ] = None,
) -> None:
    """Count a fabric's parts and paths, and what one failure costs."""
    from spraylab import api
    from spraylab.report.designs import print_designs

    if len(names) > 2:
        raise SpraylabError("name one topology, or two to compare")
    first = api.describe_topology(names[0], settings or ())
    print_designs(names, [first, *map(api.describe_topology, names[1:])], as_json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, with which an editor completes and checks them."""
    from spraylab.base import bundle

    print(bundle.SCENARIO_SCHEMA.read_text(encoding="ascii"), end="")


app.command()(record)
app.add_typer(lab, name="lab")


@app.command()
def doctor() -> None:
    """Check what this machine has, and say how to get what it lacks."""
    from spraylab.cli.doctor import check_machine

    raise typer.Exit(0 if check_machine() else EXIT_ERROR)


def main() -> None:
    """The command's entry point."""
    # Importing makes many objects that last until the end, and next to no garbage.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal has no "µ"
    try:
        app()
    except (SpraylabError, OSError) as error:
        from rich.console import Console

        from spraylab.report.text import say

        say(Console(stderr=True), f"spraylab: {error}")
        sys.exit(EXIT_ERROR)
    finally:
        # The system frees a finished run's objects much faster than the collector would.
        gc.freeze()
