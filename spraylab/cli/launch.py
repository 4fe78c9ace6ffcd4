"""`spraylab launch`: an unchanged PyTorch program, over the fabric."""

from functools import partial
from typing import Annotated, Any

import typer

from spraylab.base.errors import SpraylabError
from spraylab.cli.options import Out, Pcap, PcapLinks, Seed, SetKeys
from spraylab.engines.emulate.bmv2 import SwitchChoice


class LaunchCommand(typer.core.TyperCommand):
    """Keeps all that follows `--` apart, which the parser would mix with the scenario's name."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- SCRIPT [ARGUMENTS]..."]


def launch(
    context: typer.Context,
    scenario: Annotated[
        str | None,
        typer.Argument(help="Gives the fabric and its faults. [default: four healthy planes]"),
    ] = None,
    ranks: Annotated[
        int | None, typer.Option(help="How many processes. [default: one on each host]")
    ] = None,
    out: Out = None,
    seed: Seed = None,
    settings: SetKeys = None,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Send real packets, over Mininet.")
    ] = False,
    switch: Annotated[
        SwitchChoice | None, typer.Option(help="With --emulate. [default: auto]")
    ] = None,
    dilation: Annotated[
        float | None, typer.Option(help="With --emulate. [default: calibrated]")
    ] = None,
    pcap: Pcap = False,
    links: PcapLinks = None,
) -> None:
    """Run a PyTorch program as torchrun would, with its calls crossing the fabric."""
    from spraylab import api
    from spraylab.cli.running import all_settings, run_and_print

    if not (command := context.meta["command"]):
        raise SpraylabError("name the script after --, as in: spraylab launch -- train.py")
    if not emulate and (switch or dilation):
        raise SpraylabError("--switch and --dilation need --emulate")
    settings = all_settings(settings, seed, pcap, links)
    loaded = api.load_launch(command, scenario, settings, ranks=ranks)
    on_mininet = partial(api.emulate, switch=switch or "auto", dilation=dilation)
    run_and_print(partial(on_mininet if emulate else api.simulate, loaded, out))
