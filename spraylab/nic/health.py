"""What one connection believes about each of its paths and planes."""

from collections.abc import Callable, Collection, Sequence
from enum import Enum
from typing import Final

from spraylab.nic.config import NicConfig, Route
from spraylab.values.records import Event, HostLog

# A path that still delivers is retired once this many of its last 32 packets were lost.
_LOSSY: Final = 5
_HISTORY_MASK: Final = (1 << 32) - 1
# Each relapse doubles the probes that a path must answer, up to this factor.
_MAX_PROBE_FACTOR: Final = 8
# Each path numbers its own probes below this. Higher ids are left for tail probes.
PATH_PROBE_IDS: Final = 0x8000


class PathState(Enum):
    GOOD = "good"
    SKIP = "skip"
    ASSUMED_BAD = "assumed bad"
    DENIED = "denied"


class Path:
    __slots__ = (
        "answered_id", "answers", "envelope", "ev", "losses", "newest_heard", "plane",
        "probe_factor", "probe_id", "state",
    )  # fmt: skip

    def __init__(self, route: Route) -> None:
        self.ev, self.plane, self.envelope = route
        self.state = PathState.GOOD
        # The serial number of the last transmission known to have got through.
        self.newest_heard = -1
        # One bit for each recent packet, set if it was lost.
        self.losses = 0
        self.probe_id = self.answered_id = 0
        self.answers = 0
        self.probe_factor = 0


class PathHealth:
    """Moves paths between states. `active[plane]` lists those that may carry packets."""

    def __init__(
        self,
        peer: int,
        routes: Sequence[Route],
        config: NicConfig,
        log: HostLog,
        on_retired: Callable[[Path], None],
    ) -> None:
        self._peer = peer
        self._config = config
        self._log = log
        self._on_retired = on_retired
        self.paths = {route.ev: Path(route) for route in routes}
        self.planes = (1 << len(config.port_rates)) - 1
        self.active: list[list[Path]] = []
        self._refresh()

    def may_use(self, path: Path) -> bool:
        return bool(self.planes >> path.plane & 1) and path.state is not PathState.DENIED

    def set_denied(self, evs: Collection[int], now: float) -> None:
        """Deny exactly these paths."""
        for path in self.paths.values():
            if (path.ev in evs) != (path.state is PathState.DENIED):
                path.state = PathState.DENIED if path.ev in evs else PathState.GOOD
                self._note(
                    path, now, "path_denied" if path.ev in evs else "path_allowed", "operator"
                )
        self._refresh()

    def _refresh(self) -> None:
        usable = [path for path in self.paths.values() if self.may_use(path)]
        trusted = [path for path in usable if path.state is not PathState.ASSUMED_BAD]
        self.active = [[] for _ in self._config.port_rates]
        # With every path retired, trying them all beats sending nothing.
        for path in trusted or usable:
            self.active[path.plane].append(path)

    def set_planes(self, planes: int, now: float) -> None:
        """Use only the planes in this mask."""
        returned = planes & ~self.planes
        self.planes = planes
        for path in self.paths.values():
            # The dead port explains what these paths lost, so they start afresh.
            if returned >> path.plane & 1 and path.state is PathState.ASSUMED_BAD:
                self._restore(path, now, "port returned")
        self._refresh()

    def on_delivered(self, path: Path, serial: int) -> None:
        if serial > path.newest_heard:
            path.newest_heard = serial
        if path.losses:
            path.losses = path.losses << 1 & _HISTORY_MASK

    def on_congested(self, path: Path) -> None:
        if path.state is PathState.GOOD:
            path.state = PathState.SKIP

    def on_lost(self, path: Path, serial: int, now: float) -> bool:
        """Returns whether the path has gone silent, so that nothing more will come out of it."""
        path.losses = (path.losses << 1 | 1) & _HISTORY_MASK
        silent = path.newest_heard < serial
        if silent:
            return self.retire(path, now, "silent")
        if path.losses.bit_count() >= _LOSSY:
            self.retire(path, now, "lossy")
        return False

    def retire(self, path: Path, now: float, reason: str) -> bool:
        if path.state in (PathState.ASSUMED_BAD, PathState.DENIED):
            return False
        path.state = PathState.ASSUMED_BAD
        path.answers, path.answered_id = 0, path.probe_id
        path.probe_factor = min(2 * path.probe_factor or 1, _MAX_PROBE_FACTOR)
        self._note(path, now, "path_bad", reason)
        self._refresh()
        self._on_retired(path)
        return True

    def next_probe_id(self, path: Path) -> int:
        path.probe_id = (path.probe_id + 1) % PATH_PROBE_IDS
        return path.probe_id

    def on_probe_answered(self, path: Path, probe_id: int, now: float) -> None:
        step = (probe_id - path.answered_id) % PATH_PROBE_IDS
        if path.state is not PathState.ASSUMED_BAD or not 0 < step < PATH_PROBE_IDS // 2:
            return
        path.answers = path.answers + 1 if step == 1 else 1
        path.answered_id = probe_id
        if path.answers >= self._config.probe_successes * path.probe_factor:
            self._restore(path, now, "probes answered")
            self._refresh()

    def _restore(self, path: Path, now: float, reason: str) -> None:
        path.state = PathState.GOOD
        path.losses = 0
        self._note(path, now, "path_restored", reason)

    def _note(self, path: Path, now: float, kind: str, reason: str) -> None:
        self._log.events.append(Event(now, kind, self._peer, path.plane, path.ev, detail=reason))
