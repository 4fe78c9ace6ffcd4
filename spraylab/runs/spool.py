"""Raw records, appended to files while a run lasts. Agents use it, so it imports little."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from spraylab.values.records import HostLog

SAMPLE_COLUMNS = ("queue_bytes", "queue_packets", "bytes", "marked", "trimmed")

_BATCH = 10_000


class Spool:
    """Each host has files of its own, so that separate processes can share the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.samples = folder / "samples.csv"
        self.totals = folder / "totals.jsonl"
        self._rows: list[str] = []

    def host_file(self, host: int, kind: str) -> Path:
        return self.folder / f"{host}.{kind}"

    def hosts(self) -> list[int]:
        """Those that have written anything."""
        return sorted(int(path.stem) for path in self.folder.glob("*.counters"))

    def add_host(self, host: int, log: HostLog) -> None:
        """Move a host's records out of its log."""
        _append(self.host_file(host, "frames"), log.frames)
        events = "".join(json.dumps(event) + "\n" for event in log.events)
        _append(self.host_file(host, "events"), events.encode())
        log.frames.clear()
        log.events.clear()
        fresh = self.host_file(host, "fresh")
        fresh.write_text(json.dumps(asdict(log.counters)))
        fresh.replace(self.host_file(host, "counters"))

    def add_sample(self, time: float, port: str, values: tuple[int, ...]) -> None:
        self._rows.append(f"{time},{port},{','.join(map(str, values))}\n")
        if len(self._rows) >= _BATCH:
            self.flush()

    def add_totals(self, ports: Mapping[str, Mapping[str, int]]) -> None:
        rows = "".join(json.dumps({"port": port, **row}) + "\n" for port, row in ports.items())
        _append(self.totals, rows.encode())

    def flush(self) -> None:
        _append(self.samples, "".join(self._rows).encode())
        self._rows.clear()


def _append(path: Path, data: bytes | bytearray) -> None:
    if data:
        with path.open("ab") as file:
            file.write(data)
