"""Raw records, appended to files while a run lasts. Agents use it, so it imports little."""

import json
from dataclasses import asdict, fields
from operator import attrgetter
from pathlib import Path

from spraylab.values.records import PORT_COUNTERS, HostLog, ProbeRecord

SAMPLE_COLUMNS = ("queue_bytes", "queue_packets", "bytes", "marked", "trimmed")
TOTAL_COLUMNS = (*PORT_COUNTERS, "dequeued_bytes", "rebooted")

PROBE_COLUMNS = tuple(field.name for field in fields(ProbeRecord))

_PROBE_ROW = attrgetter(*PROBE_COLUMNS)
_BATCH = 10_000


class Spool:
    """Each host has files of its own, so that separate processes can share the folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.samples = folder / "samples.csv"
        self.totals = folder / "totals.csv"
        self.pauses = folder / "pauses.csv"
        self._rows: dict[Path, list[str]] = {self.samples: [], self.totals: [], self.pauses: []}

    def host_file(self, host: int, kind: str) -> Path:
        return self.folder / f"{host}.{kind}"

    def tap_file(self, hop: str) -> Path:
        return self.folder / f"{hop}.tap"

    def add_tapped(self, hop: str, record: bytes) -> None:
        _append(self.tap_file(hop), record)

    def hosts(self) -> list[int]:
        """Those that have written anything."""
        return sorted(int(path.stem) for path in self.folder.glob("*.counters"))

    def add_host(self, host: int, log: HostLog) -> None:
        """Move a host's records out of its log."""
        _append(self.host_file(host, "frames"), log.frames)
        events = "".join(json.dumps(event) + "\n" for event in log.events)
        _append(self.host_file(host, "events"), events.encode())
        _append(self.host_file(host, "capture"), log.captures)
        log.captures.clear()
        log.frames.clear()
        log.events.clear()
        probes = "".join(json.dumps(_PROBE_ROW(probe)) + "\n" for probe in log.probes)
        _append(self.host_file(host, "probes"), probes.encode())
        log.probes.clear()
        fresh = self.host_file(host, "fresh")
        fresh.write_text(json.dumps(asdict(log.counters)))
        fresh.replace(self.host_file(host, "counters"))

    def add_sample(self, time: float, port: str, values: tuple[int, ...]) -> None:
        self._add(self.samples, (time, port, *values))

    def add_totals(self, port: str, values: tuple[int, ...]) -> None:
        self._add(self.totals, (port, *values))

    def add_pause(self, port: str, start: float, end: float) -> None:
        self._add(self.pauses, (port, start, end))

    def _add(self, path: Path, row: tuple[object, ...]) -> None:
        rows = self._rows[path]
        rows.append(",".join(map(str, row)) + "\n")
        if len(rows) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        for path, rows in self._rows.items():
            _append(path, "".join(rows).encode())
            rows.clear()


def _append(path: Path, data: bytes | bytearray) -> None:
    if data:
        with path.open("ab") as file:
            file.write(data)
