"""What the conductor and its agents and switch process say to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spraylab.engines.emulate.clock import FabricClock
from spraylab.engines.host import HostPlan
from spraylab.fabric.topology import Link
from spraylab.switch.lossless import Pfc
from spraylab.workload.scale_up import Copy


@dataclass(frozen=True)
class Prepare:
    """Build a host. Without a spool it is a calibration: links add no delay, nothing is kept."""

    plan: HostPlan
    interfaces: Sequence[str]
    spool: Path | None


@dataclass(frozen=True)
class Ready:
    pass


@dataclass(frozen=True)
class Start:
    clock: FabricClock


@dataclass(frozen=True)
class Status:
    """Sent several times a second, so that silence means trouble."""

    bytes_delivered: int
    finished: bool
    failure: str | None


@dataclass(frozen=True)
class LinkRate:
    """One direction of a link now runs at so many bits a second."""

    link: Link
    rate: float


@dataclass(frozen=True)
class Copies:
    """Traffic inside a node. The conductor passes it on, well within the scale-up latency."""

    copies: Sequence[Copy]


@dataclass(frozen=True)
class Silence:
    """Stop sending, and go on logging what arrives."""


@dataclass(frozen=True)
class Finish:
    pass


@dataclass(frozen=True)
class AgentReport:
    data_frames: int
    lags: Sequence[float]
    # When control frames left and arrived, on the monotonic clock, by their source and iCRC.
    departures: list[tuple[bytes, float]]
    arrivals: list[tuple[bytes, float]]


@dataclass(frozen=True)
class SwitchPlan:
    name: str
    device_id: int
    address: str
    interfaces: dict[int, str]
    # For each port that leads to another switch, the interface there.
    far_interfaces: dict[int, str]


@dataclass(frozen=True)
class HostSwitches:
    switches: Sequence[SwitchPlan]
    seed: int
    pfc: Pfc | None


@dataclass(frozen=True)
class SetRates:
    """By switch and port, in bytes for each microsecond of wall time."""

    rates: dict[str, dict[int, float]]


@dataclass(frozen=True)
class SwitchReport:
    """How late the switches handled each frame since the last report, in wall seconds."""

    lags: Sequence[float]
