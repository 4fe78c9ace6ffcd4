"""MRC's own way: spray over every path, skip a congested one, and retire one that fails."""

from spraylab.plugin import Path, Paths, Selector

HISTORY_MASK = (1 << 32) - 1
# Each relapse doubles the probes that a path must answer, up to this factor.
MAX_PROBE_FACTOR = 8
# A marked path misses so many more turns for each base RTT by which it is slower than the mean.
SKIPS_PER_RTT = 4
MOST_SKIPS = 16
RTT_WEIGHT = 1 / 16
# An RTT of so many base RTTs tells of a queue that may be overflowing.
OVERFLOW_RTTS = 3


class HealthAware(Selector):
    """The EV states of MRC 9.3.1: a path in `skips` is SKIP, and a retired one ASSUMED_BAD.

    That section leaves open how a bad path is found and when it returns, so those rules are our
    own.
    """

    paths: Paths

    def __init__(self, paths: Paths, probe_successes: int = 3, lossy: int = 5) -> None:
        """A path that still delivers is retired once `lossy` of its last 32 packets were lost."""
        super().__init__(paths)
        if min(probe_successes, lossy) < 1:
            raise ValueError("probe_successes and lossy must be at least 1")
        self.probe_successes = probe_successes
        self.lossy = lossy
        self.active = paths.active
        self.rotations: list[list[Path]] = [[] for _ in range(paths.planes)]
        self.resting_until = [0.0] * paths.planes
        # How many turns each congested path has yet to miss.
        self.skips: dict[Path, int] = {}
        self.base_rtt: float = paths.base_rtt
        self.mean_rtt: float = paths.base_rtt
        # Until then, a loss is put down to a full queue and not to its path.
        self.overflowing_until: float = 0.0
        # One bit for each recent packet, set if it was lost.
        self.losses: dict[Path, int] = {}
        self.probe_factors: dict[Path, int] = {}
        # When every path falls silent at once, it is likelier that the feedback was lost.
        self.doubted: set[Path] = set()

    def choose(self, plane: int, now: float, resend_of: Path | None) -> Path | None:
        """A resend avoids the path that failed it (MRC 7.4.4), unless there is no other."""
        if now < self.resting_until[plane]:
            return None
        path = self.next_in_rotation(plane)
        if self.skips and self.skip(path):
            path = self.next_in_rotation(plane)
            if self.skip(path):
                # The whole plane looks congested. Giving up a turn moves load to the others.
                self.resting_until[plane] = now + self.paths.slot
                return None
        if resend_of is not None and resend_of.suspected and resend_of.plane == plane:
            # The plane has lost capacity, if it works at all, so the others are quicker.
            for other in self.active:
                if other is not self.active[plane] and self.has_better(other, resend_of):
                    return None
        while path is resend_of or path.suspected:
            if not self.has_better(self.active[plane], resend_of):
                for other in self.active:
                    if self.has_better(other, resend_of):
                        return None
                return path
            path = self.next_in_rotation(plane)
        return path

    def has_better(self, paths: list[Path], resend_of: Path | None) -> bool:
        """Whether any of these is under no suspicion, and did not fail the packet."""
        return any(path is not resend_of and not path.suspected for path in paths)

    def skip(self, path: Path) -> bool:
        """Whether a path must miss this turn, which then counts as missed."""
        turns: int = self.skips.pop(path, 0)
        if turns > 1:
            self.skips[path] = turns - 1
        return turns > 0

    def next_in_rotation(self, plane: int) -> Path:
        """Each round takes every active path once, in a new random order (MRC 9.3.2)."""
        if self.active is not self.paths.active:
            self.active = self.paths.active
            self.rotations = [[] for _ in self.active]
        rotation: list[Path] = self.rotations[plane]
        if not rotation:
            rotation += self.active[plane]
            self.paths.rng.shuffle(rotation)
        return rotation.pop()

    def on_ack(self, path: Path, rtt: float | None, marked: bool, packets: int, now: float) -> None:
        if packets and path in self.doubted:
            self.restore(path, now, "delivered after all")
        excess: float = 0.0 if rtt is None else rtt - self.mean_rtt
        self.mean_rtt += RTT_WEIGHT * excess
        if rtt is not None and rtt > OVERFLOW_RTTS * self.base_rtt:
            self.overflowing_until = max(self.overflowing_until, now + 2 * rtt)
        if marked:
            # One turn is too few for a path that is far slower than the rest.
            self.rest(path, 1 + int(SKIPS_PER_RTT * max(0.0, excess) / self.base_rtt))

    def on_trim(self, path: Path, last_hop: bool, now: float) -> None:
        if not last_hop:
            self.rest(path, 1)

    def rest(self, path: Path, turns: int) -> None:
        """Make a congested path miss at least so many of its next turns."""
        if not path.retired:
            self.skips[path] = max(self.skips.get(path, 0), min(turns, MOST_SKIPS))

    def on_delivered(self, path: Path, now: float) -> None:
        if path in self.losses:
            self.losses[path] = self.losses[path] << 1 & HISTORY_MASK

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        if not silent and (now < self.overflowing_until or len(self.paths.by_ev) == 1):
            return
        self.losses[path] = (self.losses.get(path, 0) << 1 | 1) & HISTORY_MASK
        if silent or self.losses[path].bit_count() >= self.lossy:
            self.retire(path, now, "silent" if silent else "lossy")

    def on_complaint(self, path: Path, now: float) -> None:
        self.retire(path, now, "the peer asked")

    def on_probe_answered(self, path: Path, in_a_row: int, now: float) -> None:
        # One answer will do when there is no better path.
        if in_a_row >= self.probe_successes * self.probe_factors[path] or self.all_retired():
            self.restore(path, now, "probes answered")

    def on_port(self, plane: int, up: bool, now: float) -> None:
        # The dead port explains what these paths lost, so they start afresh.
        for path in self.paths.by_ev.values():
            if up and path.plane == plane and path.retired:
                self.restore(path, now, "port returned")

    def retire(self, path: Path, now: float, reason: str) -> None:
        """Stop using a path and start probing it. A relapse raises the answers that it needs."""
        if not (path.retired or path.denied):
            self.skips.pop(path, None)
            self.probe_factors[path] = min(
                2 * self.probe_factors.get(path, 0) or 1, MAX_PROBE_FACTOR
            )
            self.paths.retire(path, now, reason)
            self.paths.probe(path)
            if self.all_retired():
                self.doubted.update(*self.paths.active)

    def all_retired(self) -> bool:
        """Whether no good path is left, so that `paths.active` has fallen back on bad ones."""
        return all(path.retired for plane in self.paths.active for path in plane)

    def restore(self, path: Path, now: float, reason: str) -> None:
        """Use a path again, and forget its losses."""
        self.losses.pop(path, None)
        self.doubted.discard(path)
        self.paths.restore(path, now, reason)
