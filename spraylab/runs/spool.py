"""Raw records, appended to a file while a run lasts. Agents use it, so it imports little.

Each process has one file, a series of chunks. A chunk is a header and then one host's records of
one kind: packed rows, or JSON with a list for each column.
"""

import json
import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from enum import IntEnum
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from spraylab.base.host_log import HostLog
from spraylab.base.records import CREATED, PORT_COUNTERS, Event, ProbeRecord

SAMPLE_COLUMNS = ("queue_bytes", "queue_packets", "bytes", "marked", "trimmed")
# The time in picoseconds, the port's id, and then those columns.
SAMPLE_RECORD = struct.Struct("<7q")
TOTAL_COLUMNS = (*PORT_COUNTERS, "dequeued_bytes", "rebooted", CREATED)
PROBE_COLUMNS = tuple(field.name for field in fields(ProbeRecord))

_PROBE_ROW = attrgetter(*PROBE_COLUMNS)
_HEADER = struct.Struct("<BIQ")  # kind, host and length
_BUFFER_BYTES = 1 << 20
_BUFFER_ROWS = 10_000


class ChunkKind(IntEnum):
    """What a chunk holds."""

    FRAMES, EVENTS, PROBES, COUNTERS, SAMPLES, PORT_NAMES, TOTALS, PAUSES, LIVE_PHASES = range(9)


class Chunk(NamedTuple):
    """Where a chunk's records lie."""

    host: int
    path: Path
    start: int
    length: int


# Takes what the hosts have logged, and returns the rows to store now. Rows are packed, by host.
FrameFilter = Callable[[Mapping[int, bytearray], Iterable[Event]], Mapping[int, bytearray]]


class Spool:
    """One process's way into a run's spool folder."""

    def __init__(self, folder: Path, frame_filter: FrameFilter | None = None) -> None:
        self.folder = folder
        # How many port samples it has been given.
        self.sample_count = 0
        self._filter = frame_filter
        self._path = folder / f"{os.urandom(8).hex()}.spool"
        self._buffer = bytearray()
        self._samples = bytearray()
        self._port_ids: dict[str, int] = {}
        self._rows: dict[ChunkKind, list[Sequence[object]]] = defaultdict(list)

    def capture_file(self, host: int) -> Path:
        """Holds the frames that a host's NIC captured."""
        return self.folder / f"{host}.capture"

    def tap_file(self, hop: str) -> Path:
        """Holds the frames captured on one direction of a link between switches."""
        return self.folder / f"{hop}.tap"

    def add_tapped(self, hop: str, record: bytes) -> None:
        """Add a captured frame to a hop's file."""
        _append(self.tap_file(hop), record)

    def add_logs(self, logs: Mapping[int, HostLog]) -> None:
        """Move the hosts' records out of their logs.

        Give every host's at once, up to the same instant: a filter then sees each packet leave
        before it sees it arrive, and can drop the most.
        """
        frames: Mapping[int, bytearray] = {h: log.take_frames() for h, log in logs.items()}
        if self._filter:
            frames = self._filter(frames, (e for log in logs.values() for e in log.events))
        self.add_frames(frames)
        for host, log in logs.items():
            if log.events:
                self._add(ChunkKind.EVENTS, host, _columns(log.events))
                log.events.clear()
            if log.probes:
                self._add(ChunkKind.PROBES, host, _columns(map(_PROBE_ROW, log.probes)))
                log.probes.clear()
            if log.live_phases:
                self._add(ChunkKind.LIVE_PHASES, host, _columns(log.live_phases))
                log.live_phases.clear()
            if log.captures:
                _append(self.capture_file(host), log.captures)
                log.captures.clear()

    def add_host(self, host: int, log: HostLog) -> None:
        """Move one host's records to disk at once, with its counters as they stand."""
        self.add_logs({host: log})
        self._add(ChunkKind.COUNTERS, host, json.dumps(log.counters.as_dict()).encode())
        self._write()

    def add_frames(self, frames: Mapping[int, bytearray]) -> None:
        """Store rows of the packet log, unfiltered."""
        for host, rows in frames.items():
            self._add(ChunkKind.FRAMES, host, rows)

    def port_id(self, name: str) -> int:
        """The number that stands for a switch port in samples. One process takes them all."""
        if name not in self._port_ids:
            self._port_ids[name] = len(self._port_ids)
            self._rows[ChunkKind.PORT_NAMES].append((name,))
        return self._port_ids[name]

    def add_samples(self, rows: bytes | bytearray) -> None:
        """Add port samples, each packed as `SAMPLE_RECORD`."""
        self.sample_count += len(rows) // SAMPLE_RECORD.size
        self._samples += rows
        if len(self._samples) >= _BUFFER_BYTES:
            self.flush()

    def add_totals(self, port: str, values: tuple[int, ...]) -> None:
        """Add a switch port's final counters, in the order of `TOTAL_COLUMNS`."""
        self._add_row(ChunkKind.TOTALS, (port, *values))

    def add_pause(self, port: str, start: float, end: float) -> None:
        """Add a PFC pause. Times are in microseconds."""
        self._add_row(ChunkKind.PAUSES, (port, start, end))

    def flush(self) -> None:
        """Write all that is still in memory."""
        for kind, rows in self._rows.items():
            if rows:
                self._add(kind, 0, _columns(rows))
                rows.clear()
        self._add(ChunkKind.SAMPLES, 0, self._samples)
        self._samples.clear()
        self._write()

    def hosts(self) -> list[int]:
        """Those that have written their counters."""
        return sorted({chunk.host for chunk in self.chunks()[ChunkKind.COUNTERS]})

    def chunks(self) -> dict[ChunkKind, list[Chunk]]:
        """What every process has written, by kind. Each host's chunks are in order."""
        found: dict[ChunkKind, list[Chunk]] = {kind: [] for kind in ChunkKind}
        for path in self.folder.glob("*.spool"):
            size = path.stat().st_size
            with path.open("rb") as file:
                while len(header := file.read(_HEADER.size)) == _HEADER.size:
                    kind, host, length = _HEADER.unpack(header)
                    end = file.seek(length, os.SEEK_CUR)
                    # A process that was killed may have left half a chunk.
                    if end <= size:
                        found[kind].append(Chunk(host, path, end - length, length))
        return found

    def _add_row(self, kind: ChunkKind, row: Sequence[object]) -> None:
        self._rows[kind].append(row)
        if len(self._rows[kind]) >= _BUFFER_ROWS:
            self.flush()

    def _add(self, kind: ChunkKind, host: int, data: bytes | bytearray) -> None:
        if data:
            self._buffer += _HEADER.pack(kind, host, len(data))
            self._buffer += data
            if len(self._buffer) >= _BUFFER_BYTES:
                self._write()

    def _write(self) -> None:
        _append(self._path, self._buffer)
        self._buffer.clear()


def read_chunks(chunks: Iterable[Chunk]) -> Iterator[tuple[int, bytes]]:
    """Each chunk's host and records."""
    for path, run in groupby(chunks, attrgetter("path")):
        with path.open("rb") as file:
            for chunk in run:
                file.seek(chunk.start)
                yield chunk.host, file.read(chunk.length)


def _columns(rows: Iterable[Sequence[object]]) -> bytes:
    return json.dumps(list(zip(*rows, strict=True)), separators=(",", ":")).encode()


def _append(path: Path, data: bytes | bytearray) -> None:
    if data:
        with path.open("ab") as file:
            file.write(data)
