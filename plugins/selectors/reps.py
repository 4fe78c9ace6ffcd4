"""Recycled entropy packet spraying (REPS): send again where an unmarked acknowledgement came from.

With nothing to recycle it explores at random. After a timeout it freezes, and keeps to the paths
that it has cached. An acknowledgement's path is used once for each packet that it covers.
"""

from collections import deque

from spraylab.plugin import Microseconds, Path, Paths, Selector


class Reps(Selector):
    """After Bonato et al., "REPS: Recycled Entropy Packet Spraying", with one cache a plane."""

    def __init__(
        self,
        paths: Paths,
        cache: int = 8,
        freeze: Microseconds = 10_000.0,
        explore: int = 16,
        forget: bool = True,
    ) -> None:
        """Each plane caches so many paths. A thaw begins with `explore` packets at random.

        With `forget`, a thaw also empties the caches. The defaults are htsim's.
        """
        super().__init__(paths)
        if cache < 1:
            raise ValueError("cache must be at least 1")
        self.freeze = freeze
        self.explore = explore
        self.forget = forget
        planes = range(paths.planes)
        self.cached: list[deque[Path]] = [deque(maxlen=cache) for _ in planes]
        # The cached paths that have not been used yet, each with the packets that it is good for.
        self.fresh: list[deque[tuple[Path, int]]] = [deque(maxlen=cache) for _ in planes]
        self.thaw_at: float | None = None
        self.to_explore = 0

    def choose(self, plane: int, now: float, resend_of: Path | None) -> Path | None:
        path = self.recycled(plane)
        if path is None or path.denied:
            return self.paths.rng.choice(self.paths.active[plane])
        return path

    def recycled(self, plane: int) -> Path | None:
        """The oldest fresh path, or while frozen any cached one in turn. None means explore."""
        fresh, cached = self.fresh[plane], self.cached[plane]
        if self.to_explore:
            self.to_explore -= 1
        elif fresh:
            path, uses = fresh.popleft()
            if uses > 1:
                fresh.append((path, uses - 1))
            return path
        elif self.thaw_at is not None and cached:
            cached.rotate(-1)
            return cached[-1]
        return None

    def on_ack(self, path: Path, rtt: float | None, marked: bool, packets: int, now: float) -> None:
        if self.thaw_at is not None and now >= self.thaw_at:
            self.thaw_at, self.to_explore = None, self.explore
            self.paths.log("frozen", 0, now)
            if self.forget:
                for cached, fresh in zip(self.cached, self.fresh, strict=True):
                    cached.clear()
                    fresh.clear()
        if not marked:
            self.cached[path.plane].append(path)
            self.fresh[path.plane].append((path, max(1, packets)))

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        if self.thaw_at is None and not self.to_explore:
            self.thaw_at = now + self.freeze
            self.paths.log("frozen", 1, now)
