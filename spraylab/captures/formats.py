"""The table of capture formats. A new format is a reader's module, and a row here."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from spraylab.captures.model import Capture, Hints
from spraylab.formats.source import Source

SURE = 2


class Reader(Protocol):
    """What a format's module has.

    A format whose marks may also be on a file that is no capture can add either of two functions,
    which settle a folder that holds several formats. `has_traffic(source) -> bool`: the format
    yields to any other unless one of its files has some. `confidence(source) -> int`, up to
    `SURE`: the file yields to a surer one that is named otherwise.
    """

    def recognises(self, source: Source) -> bool:
        """Whether the start of the file shows this format."""

    def read(self, sources: Sequence[Source], hints: Hints) -> Capture:
        """One capture from its files. Raises SpraylabError for a file that is damaged."""


class Format(NamedTuple):
    """What is known of a format before its reader is imported."""

    # Its module within this package.
    module: str
    # Whether a capture can have a file for each rank or layer.
    in_parts: bool = False
    # The keys for units that it leaves open: `time_unit`, `size_unit`.
    units: tuple[str, ...] = ()

    @property
    def reader(self) -> Reader:
        """Imported when first tried, so that a run which replays nothing loads none."""
        return cast(Reader, import_module(f".{self.module}", __package__))


# A file is tried against them in this order, so those with the surest marks come first.
FORMATS = {
    "roce-pcap": Format("flows.pcap", in_parts=True),
    "spraylab-calls": Format("launched", in_parts=True),
    "spraylab-moe-routing": Format("moe.routing"),
    "pytorch-profiler": Format("pytorch.kineto", in_parts=True),
    "flight-recorder": Format("pytorch.flight_recorder", in_parts=True),
    "pytorch-et": Format("pytorch.execution_trace", in_parts=True),
    "expert-load": Format("moe.expert_load"),
    "hd-moe-routing": Format("moe.hd_moe"),
    "htsim-cm": Format("flows.htsim", units=("time_unit",)),
    "ns3-flows": Format("flows.ns3"),
    "goal": Format("flows.goal"),
    "simai": Format("workloads.simai"),
    "aicb": Format("workloads.aicb"),
    "esft-routing": Format("moe.esft", in_parts=True),
    "chakra": Format("chakra", in_parts=True),
    "nccl-tests": Format("nccl.benchmark"),
    "nccl-log": Format("nccl.debug_log", in_parts=True),
    "flows-csv": Format("flows.csv_table", units=("time_unit", "size_unit")),
}
