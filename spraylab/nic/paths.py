"""A connection's paths to its peer: all that a path selector sees of the NIC, and can do to it."""

import random
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Final, NamedTuple, SupportsFloat

from spraylab.base.host_log import HostLog, PathCounters
from spraylab.base.primitives.int_map import IntMap
from spraylab.base.records import Event
from spraylab.nic.config import NicConfig
from spraylab.wire.frames import Route

# Each path numbers its own probes below this. Higher ids are left for others.
PATH_PROBE_IDS: Final = 0x8000


class Path:
    """One way through the fabric to the peer. A selector may use it as a key, and read:

    - `ev`: the entropy value (EV) that names it in packets (MRC 9.3).
    - `plane`: the plane that it lies in, and so the NIC port that it leaves by.
    - `retired`: whether the selector has taken it out of use; ASSUMED_BAD in MRC Table 9-3.
    - `denied`: whether the operator has forbidden it; DENIED there. `choose` must not return it.
    - `suspected`: whether the loss detector is probing it for an overdue packet. It is still
      active, but best avoided. Only the detector sets this.
    - `spare`: whether it is a detour, and so active only when its plane has no other.
    - `newest_sent`, `newest_delivered`, `newest_heard`: the `serial` of its last transmission, of
      the last known to have arrived whole, and of the last known to have arrived, if only trimmed.
    """

    __slots__ = (
        "answered_id", "answers", "counters", "denied", "ev", "newest_delivered", "newest_heard",
        "newest_sent", "plane", "probe_id", "probing", "retired", "route", "spare", "suspected",
    )  # fmt: skip

    def __init__(self, route: Route) -> None:
        self.route = route
        self.ev = route.ev
        self.plane = route.plane
        self.spare = route.is_spare
        self.retired = self.denied = self.probing = self.suspected = False
        self.newest_sent = self.newest_delivered = self.newest_heard = -1
        self.probe_id = self.answered_id = 0
        self.answers = 0
        self.counters: PathCounters | None = None

    def __repr__(self) -> str:
        return f"Path(ev={self.ev:#x}, plane={self.plane})"


class PathState(NamedTuple):
    """One of a NIC's paths, and whether it is "good", "retired", "denied" or "port down"."""

    peer: int
    plane: int
    ev: int
    state: str
    # None unless the connection has several queue pairs of MRC's.
    queue_pair: int | None = None


class Paths:
    """All of one queue pair's paths. A selector has it as `self.paths`, and may read:

    - `active[plane]`: the paths that may carry packets. A change makes a new `active`. When every
      path is retired, it lists all that are not denied or behind a dead port.
    - `waiting`: by plane, any spare paths that would be active if the others failed.
    - `by_ev`: every path, active or not, by its EV.
    - `peer`, `planes`: the host at the far end, and how many planes there are.
    - `queue_pair`: which of several MRC queue pairs to that host this is, from 0, or else None.
    - `base_rtt`, `slot`: the idle round-trip time and a full frame's wire time, in microseconds.
    - `rtt_spread`: how much longer the slowest path's idle RTT is than the quickest's.
    - `mtu`: the payload bytes of a full packet.
    - `rng`: a seeded `random.Random`. A selector that uses no other gives repeatable runs.

    To stop using a path until it works again, `retire` and `probe` it, and `restore` it from
    `Selector.on_probe_answered`.
    """

    # A plug-in may keep attributes of its own here.
    __dict__: dict[str, Any]
    __weakref__: object

    def __init__(
        self,
        peer: int,
        routes: Sequence[Route],
        config: NicConfig,
        log: HostLog,
        rng: random.Random,
        start_probing: Callable[[Path], None],
    ) -> None:
        self.peer = peer
        self.queue_pair: int | None = None
        self.rng = rng
        self.base_rtt = config.base_rtt
        self.rtt_spread = config.rtt_spread
        self.slot = config.slot
        self.mtu = config.mtu
        self.planes = len(config.port_rates)
        self.by_ev: Mapping[int, Path] = {route.ev: Path(route) for route in routes}
        self._by_ev: IntMap[Path] = IntMap()
        for ev, path in self.by_ev.items():
            self._by_ev.put(ev, path)
        self.planes_up = (1 << self.planes) - 1
        self.active: list[list[Path]] = []
        self.waiting: Mapping[int, list[Path]] = {}
        self._log = log
        self._start_probing = start_probing
        self._refresh()

    def retire(self, path: Path, now: float, reason: str) -> None:
        """Take a path out of `active`, for data and feedback alike. The run logs the `reason`."""
        if not (path.retired or path.denied):
            path.retired = True
            self.note(path, now, "path_bad", str(reason))
            self._refresh()

    def restore(self, path: Path, now: float, reason: str) -> None:
        """Put a retired path back, and stop probing it. The run logs the `reason`."""
        if path.retired:
            path.retired = path.probing = False
            self.note(path, now, "path_restored", str(reason))
            self._refresh()

    def probe(self, path: Path) -> None:
        """Keep probing a path, in turn with the port's others, until told to stop (MRC 7.4.6).

        Answers go to `Selector.on_probe_answered`. RoCE has no probes, so there none ever comes.
        """
        if not (path.probing or path.denied):
            path.probing = True
            path.answers, path.answered_id = 0, path.probe_id
            self._start_probing(path)

    def stop_probing(self, path: Path) -> None:
        """Undo `probe`, and ignore any answer still to come. A retired path stays retired."""
        path.probing = False

    def log(self, name: str, value: SupportsFloat, now: float, path: Path | None = None) -> None:
        """Add a row to the run's `series` table, about one path or the whole connection."""
        plane, ev = (path.plane, path.ev) if path else (None, None)
        row = Event(
            now, "series", self.peer, plane, ev, detail=str(name), value=float(value),
            queue_pair=self.queue_pair,
        )  # fmt: skip
        self._log.events.append(row)

    def __deepcopy__(self, memo: object) -> "Paths":
        """A copy of a selector still steers the same connection."""
        return self

    # The rest is for the NIC.

    def find(self, ev: int) -> Path | None:
        """The path that an EV names, or None if it is none of this connection's."""
        return self._by_ev.get(ev)

    def may_use(self, path: Path) -> bool:
        """Whether its plane is up at both ends and it is not denied. It may be retired."""
        return bool(self.planes_up >> path.plane & 1) and not path.denied

    def usable(self) -> list[Path]:
        """Those that may be used, retired or not."""
        return [path for path in self.by_ev.values() if self.may_use(path)]

    def has_active(self, plane: int) -> bool:
        """Whether a packet could be sent in this plane."""
        paths: list[Path] = self.active[plane]
        return len(paths) > 0

    def state(self, path: Path) -> str:
        """The word for it in a `PathState`."""
        if not self.may_use(path):
            return "denied" if path.denied else "port down"
        return "retired" if path.retired else "good"

    def set_denied(self, evs: Collection[int], now: float) -> None:
        """Deny exactly these paths."""
        for path in self.by_ev.values():
            if (path.ev in evs) != path.denied:
                path.denied, path.retired, path.probing = not path.denied, False, False
                self.note(path, now, "path_denied" if path.denied else "path_allowed", "operator")
        self._refresh()

    def set_planes(self, planes: int) -> None:
        """Use only the planes in this mask."""
        self.planes_up = planes
        self._refresh()

    def next_probe_id(self, path: Path) -> int:
        """Number a new probe of this path, so that a gap in the answers shows."""
        path.probe_id = (path.probe_id + 1) % PATH_PROBE_IDS
        return path.probe_id

    def count_rtt(self, path: Path, rtt: float, marked: bool, now: float) -> None:
        """For diagnosis. Queue pairs that share a path share its counters."""
        counters: PathCounters | None = path.counters
        if counters is None:
            counters = self._log.counters.paths.setdefault((self.peer, path.ev), PathCounters())
            path.counters = counters
        counters.count(rtt, marked, now)

    def count_answer(self, path: Path, probe_id: int) -> int:
        """How many probes in a row the path has now answered; 0 if this answer is stale."""
        step = (probe_id - path.answered_id) % PATH_PROBE_IDS
        if not path.probing or not 0 < step < PATH_PROBE_IDS // 2:
            return 0
        path.answers = path.answers + 1 if step == 1 else 1
        path.answered_id = probe_id
        return path.answers

    def _refresh(self) -> None:
        usable = self.usable()
        trusted = [path for path in usable if not path.retired]
        self.active = [[] for _ in range(self.planes)]
        waiting: dict[int, list[Path]] = {}
        # With every path retired, trying them all beats sending nothing. Spares come last.
        path: Path
        for path in trusted or usable:
            own: list[Path] = self.active[path.plane]
            if path.spare and not path.retired and own and not own[0].spare:
                own = waiting.setdefault(path.plane, [])
            own.append(path)
        self.waiting = waiting

    def note(
        self,
        path: Path | None,
        now: float,
        kind: str,
        reason: str | None,
        sent_us: float | None = None,
    ) -> None:
        """Add a row to the run's `events` table, about one path or the whole queue pair."""
        plane, ev = (path.plane, path.ev) if path else (None, None)
        event = Event(
            now, kind, self.peer, plane, ev, None, None, None, reason, sent_us, None,
            self.queue_pair,
        )  # fmt: skip
        self._log.events.append(event)
