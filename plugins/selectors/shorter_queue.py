"""Sprays by what the switches report: of two paths, it takes the one with the shorter queue."""

import math

from spraylab.plugin import Path, Paths, Selector, Tag

# A retired path returns once it has answered so many probes in a row.
PROBES = 3


class ShorterQueue(Selector):
    """Comparing only two paths, and forgetting old news, keeps senders from all rushing to one."""

    telemetry = ("queue",)

    def __init__(self, paths: Paths, memory: float = 4.0) -> None:
        """A report fades by a factor of e in `memory` base RTTs."""
        super().__init__(paths)
        if memory <= 0:
            raise ValueError("memory must be above 0")
        self.memory = memory * paths.base_rtt
        # Each path's queue in bytes, and when that was so.
        self.reports: dict[Path, tuple[float, float]] = {}
        self.rotations: list[list[Path]] = [[] for _ in range(paths.planes)]

    def queue(self, path: Path, now: float) -> float:
        """What the path's longest queue is thought to hold now."""
        size, then = self.reports.get(path, (0.0, now))
        return size * math.exp((then - now) / self.memory)

    def choose(self, plane: int, now: float, resend_of: Path | None) -> Path:
        active, rotation = self.paths.active[plane], self.rotations[plane]
        while not rotation or rotation[-1] not in active:
            rotation[:] = self.paths.rng.sample(active, len(active))
        # The path whose turn it is keeps it, unless a rival is clearly better.
        turn, rival = rotation.pop(), self.paths.rng.choice(active)
        if turn is resend_of or turn.suspected:
            return rival
        is_better = 2 * self.queue(rival, now) + self.paths.mtu < self.queue(turn, now)
        return rival if is_better and rival is not resend_of and not rival.suspected else turn

    def on_tag(self, path: Path, tag: Tag, now: float) -> None:
        if tag.signal == "queue":
            # Every path of the plane shares the last hop. It shows only that the rest is no worse.
            size = min(tag.value, self.queue(path, now)) if tag.last_hop else tag.value
            self.reports[path] = size, now

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        if silent:
            self.paths.retire(path, now, "silent")
            self.paths.probe(path)

    def on_probe_answered(self, path: Path, in_a_row: int, now: float) -> None:
        if in_a_row >= PROBES:
            self.paths.restore(path, now, "probes answered")
