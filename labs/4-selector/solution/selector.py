from spraylab.plugin import Microseconds, Path, Paths, Selector


class Resting(Selector):
    def __init__(self, paths: Paths, rest: Microseconds = 50.0) -> None:
        super().__init__(paths)
        self.rest = rest
        self.rests_until: dict[Path, float] = {}
        self.turn = 0

    def choose(self, plane: int, now: float, resend_of: Path | None) -> Path | None:
        active = self.paths.active[plane]
        calm = [path for path in active if now >= self.rests_until.get(path, 0)] or active
        self.turn += 1
        return calm[self.turn % len(calm)]

    def on_ack(self, path: Path, rtt: float | None, marked: bool, packets: int, now: float) -> None:
        if marked:
            self.rests_until[path] = now + self.rest

    def on_trim(self, path: Path, last_hop: bool, now: float) -> None:
        if not last_hop:
            self.rests_until[path] = now + self.rest

    def on_timeout(self, path: Path, silent: bool, now: float) -> None:
        if silent:
            self.paths.retire(path, now, "silent")
            self.paths.probe(path)

    def on_probe_answered(self, path: Path, in_a_row: int, now: float) -> None:
        self.paths.restore(path, now, "it answered")
