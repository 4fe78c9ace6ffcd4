"""Times are in microseconds. For randomness use `self.paths.rng`, so that runs repeat."""

from spraylab.plugin import Path, Paths, Selector


class Mine(Selector):
    def __init__(self, paths: Paths) -> None:
        super().__init__(paths)

    def choose(self, plane: int, now: float, resend_of: Path | None) -> Path | None:
        return self.paths.active[plane][0]

    def on_ack(self, path: Path, rtt: float | None, marked: bool, packets: int, now: float) -> None:
        """A packet on this path was acknowledged. It is `marked` if it met a queue."""

    def on_trim(self, path: Path, last_hop: bool, now: float) -> None:
        """A full queue cut a packet down to its headers."""

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        """A packet is lost. `silent` if nothing sent after it on this path arrived either."""
