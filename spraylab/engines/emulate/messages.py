"""What the conductor and its agents, switch process and relay say to each other.

Each is pickled over a socket. `children.Worker` is the conductor's end of it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from spraylab.base.records import Event
from spraylab.engines.emulate.clock import FabricClock
from spraylab.fabric.topology import Link
from spraylab.host.plan import HostPlan
from spraylab.host.rank import Condition
from spraylab.host.scale_up import Copy
from spraylab.host.stalls import Stall
from spraylab.nic.paths import PathState
from spraylab.switch.lossless import Pfc
from spraylab.workload.program import RankProgram


class LinkPlan(NamedTuple):
    """One direction of a link, the interface where its frames come out, and its bits a second."""

    link: Link
    interface: str
    rate: float
    # The microseconds by which its delay exceeds the fabric's least.
    extra_delay: float = 0.0


class Pace(NamedTuple):
    """How long links take on the wall clock, and how those who hold their frames may sleep."""

    # Wall time for each unit of wire time: the dilation, or 0 in a trial.
    stretch: float
    # That of the shortest link.
    delay_ns: int
    # How late a timer may fire, so that one wake-up serves the events just after it.
    grain_ns: int
    # How long a link may go unread. It is never more than the delay.
    lookahead_ns: int


class Prepare(NamedTuple):
    """Build a host. Without a spool it is a calibration, and nothing is kept."""

    plan: HostPlan
    # Those that lead to it, in the order of the planes.
    links: Sequence[LinkPlan]
    pace: Pace
    spool: Path | None
    # Whether to note when control frames leave and arrive.
    times_control: bool


class Ready(NamedTuple):
    """The answer to an order that has no result: it has been carried out."""


class Start(NamedTuple):
    """Follows `Prepare`. The host begins at this clock's time 0."""

    clock: FabricClock


class Status(NamedTuple):
    """Sent several times a second, so that silence means trouble."""

    bytes_delivered: int
    # As `Rank` has them.
    running: set[str]
    outcomes: dict[str, str | None]
    waiting: bool
    # The rest is only for showing. Lists have an item for each plane.
    time_us: float
    bytes_sent: Sequence[int]
    ports_up: int
    # How many paths are good, and how many there are.
    paths: Sequence[tuple[int, int]]
    events: Sequence[Event]


class LinkRate(NamedTuple):
    """One direction of a link now runs at so many bits a second."""

    link: Link
    rate: float


class Copies(NamedTuple):
    """Traffic inside a node. The conductor passes it on, well within the scale-up latency."""

    copies: Sequence[Copy]


class SetCondition(NamedTuple):
    """The faults of one host have changed. Every other agent ignores it."""

    host: int
    condition: Condition


class Extend(NamedTuple):
    """The host's program so far, with more at its end."""

    program: RankProgram


class ListPaths(NamedTuple):
    """Ask an agent for a `PathList`."""


class PathList(NamedTuple):
    """What a NIC believes of each path to each of its peers."""

    paths: Sequence[PathState]


class Inject(NamedTuple):
    """Send a frame that is not the NIC's. Its source address is a `marks.mark`."""

    plane: int
    frame: bytes


class InjectedArrived(NamedTuple):
    """Such a frame has arrived."""

    plane: int
    frame: bytes


class StopSending(NamedTuple):
    """Stop sending, and go on logging what arrives."""


class Finish(NamedTuple):
    """Ask for an `AgentReport`, which ends its job, a `SwitchReport` or a `RelayReport`."""


class Ping(NamedTuple):
    """Ask the relay to show that it still runs."""


class AgentReport(NamedTuple):
    """An agent's last message about a job. `lags` are in microseconds of fabric time."""

    data_frames: int
    lags: Sequence[float]
    # When control frames left and arrived, on the monotonic clock, by their source and iCRC.
    departures: list[tuple[bytes, float]]
    arrivals: list[tuple[bytes, float]]
    # Of live traffic: where its ranks stand, and how late a launched one made each call.
    stalls: Sequence[Stall] = ()
    program_lags: Sequence[float] = ()


class SwitchPlan(NamedTuple):
    """Where a switch serves P4Runtime, and the interface of each of its ports."""

    name: str
    device_id: int
    address: str
    interfaces: dict[int, str]
    # The link that leads into each port.
    links: dict[int, LinkPlan]


class StartSwitches(NamedTuple):
    """The first order to the embedded switches' process. They start with no program."""

    switches: Sequence[SwitchPlan]
    seed: int
    pfc: Pfc | None


class StartRelay(NamedTuple):
    """The first order to the relay, with both directions of every link."""

    links: Sequence[LinkPlan]


class RelayReport(NamedTuple):
    """Since the last report, in wall seconds: how late the relay passed on each frame."""

    lags: Sequence[float]
    # How long it kept a control frame on each link, by the keys of `AgentReport.departures`.
    held: list[tuple[bytes, float]]


class SetRates(NamedTuple):
    """By switch and port, in bytes for each microsecond of wall time."""

    rates: dict[str, dict[int, float]]


class ReadQueues(NamedTuple):
    """Ask every embedded switch for its `SAMPLED_COUNTERS`."""


class QueueCounters(NamedTuple):
    """By switch, each counter's cells up to its last port, at one monotonic time."""

    time: float
    cells: dict[str, list[bytes]]


class ReadPauses(NamedTuple):
    """Ask the embedded switches for their `Pauses`."""


class Pauses(NamedTuple):
    """By switch: the port, start and end of each PFC pause, on the monotonic clock."""

    lifted: dict[str, list[tuple[int, float, float]]]


class SwitchReport(NamedTuple):
    """How late the switches handled each frame since the last report, in wall seconds."""

    lags: Sequence[float]
