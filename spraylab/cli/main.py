"""The `spraylab` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from spraylab.values.errors import SpraylabError

app = typer.Typer(
    help="A packet-level testbed for multi-plane AI fabrics.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ScenarioName = Annotated[str, typer.Argument(help="A YAML file, or a bundled scenario's name.")]
Out = Annotated[
    Path | None, typer.Option(help="A new folder for the results. [default: one under runs/]")
]
Seed = Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in topology.planes=8."),
]


class SwitchKind(str, Enum):
    auto = "auto"
    bmv2 = "bmv2"
    embedded = "embedded"


@app.command()
def emulate(
    scenario: ScenarioName = "default",
    switch: Annotated[
        SwitchKind, typer.Option(help="auto takes BMv2 if a usable one is on PATH.")
    ] = SwitchKind.auto,
    dilation: Annotated[
        float | None,
        typer.Option(help="How many times slower than the fabric to run. [default: calibrated]"),
    ] = None,
    out: Out = None,
    seed: Seed = None,
    settings: Settings = None,
) -> None:
    """Run a scenario with real packets, over Mininet."""
    from spraylab import api
    from spraylab.cli.running import load, run_and_print

    loaded = load(scenario, seed, settings)
    run_and_print(
        lambda show: api.emulate(
            loaded, out, switch=switch.value, dilation=dilation, on_progress=show
        )
    )


@app.command()
def simulate(
    scenario: ScenarioName = "default",
    out: Out = None,
    seed: Seed = None,
    settings: Settings = None,
) -> None:
    """Run a scenario in virtual time."""
    from spraylab import api
    from spraylab.cli.running import load, run_and_print

    loaded = load(scenario, seed, settings)
    run_and_print(lambda show: api.simulate(loaded, out, on_progress=show))


@app.command()
def topology(
    names: Annotated[
        list[str],
        typer.Argument(help="Files or bundled names; a second is compared with the first."),
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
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
    designs = [
        api.describe_topology(names[0], settings or ()),
        *map(api.describe_topology, names[1:]),
    ]
    print_designs(names, designs, as_json)


@app.command()
def record(
    model: Annotated[str, typer.Argument(help="A Hugging Face MoE model: its name, or a folder.")],
    text: Annotated[Path, typer.Option(help="The text to run the model over.")],
    out: Annotated[Path, typer.Option(help="The capture to write, as .json or .json.gz.")],
    max_tokens: Annotated[
        int | None, typer.Option(min=1, help="Stop after so many tokens.")
    ] = None,
    sequence_length: Annotated[int, typer.Option(min=1, help="Tokens in each pass.")] = 512,
) -> None:
    """Record which experts an MoE model chooses for each token at each layer."""
    from rich.console import Console

    from spraylab.engines.progress import Progress
    from spraylab.report.progress import show_progress
    from spraylab.workload.captures.routing import check_writable, write_routing
    from spraylab.workload.record.moe import record_routing

    check_writable(out)
    with show_progress(Console(stderr=True)) as show:
        routing = record_routing(
            model,
            text,
            max_tokens=max_tokens,
            sequence_length=sequence_length,
            progress=lambda done, total: show(Progress("recording", done / total)),
        )
    write_routing(routing, out)
    print(f"Recorded {routing.tokens} tokens at {len(routing.layers)} layers into {out}")


@app.command()
def doctor() -> None:
    """Check what this machine has, and say how to get what it lacks."""
    from spraylab.cli.doctor import examine

    raise typer.Exit(0 if examine() else 2)


def main() -> None:
    try:
        app()
    except (SpraylabError, OSError) as error:
        from rich.console import Console

        from spraylab.report.text import plain

        Console(stderr=True).print(plain(f"spraylab: {error}"), soft_wrap=True)
        sys.exit(2)
