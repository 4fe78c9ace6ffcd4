"""Runs a program that clones, multicasts, recirculates, resubmits or sends digests.

It orders the passes as BMv2's `simple_switch` does. Each pass is a call of the ordinary datapath.
"""

from typing import Any, NamedTuple

from spraylab.base.entries import Digest
from spraylab.switch.datapath import Datapath
from spraylab.switch.errors import ProgramError
from spraylab.switch.p4.requests import REQUESTS, Cell, Pass, digest_register
from spraylab.wire.buffer import Frame, FrameQueue, frame_of

# A program that went round for ever would never let a run end.
_MOST_PASSES = 10_000


class _Queued(NamedTuple):
    """What a frame keeps while it waits for egress. `parsed` is the ordinary datapath's."""

    kind: Pass
    rid: int
    passes: int
    parsed: Any


class ReplicatingDatapath(Datapath):
    """Every frame that it sends to a queue is a new one, which it puts in `copies`."""

    def __init__(self, inner: Datapath, copies: FrameQueue) -> None:
        super().__init__(inner.pipeline)
        self._inner = inner
        self._copies = copies
        # Of the frame that is being handled: what PFC charges its copies to, and its passes.
        self._charge = 0, 0
        self._passes = 0

    def ingress(self, frame: Frame, port: int, now: int) -> bool:
        self._charge, self._passes = (port, frame.length), 0
        self._through_ingress(frame.to_bytes(), port, now, Pass.NORMAL, 0)
        return False

    def egress(self, frame: Frame, now: int, behind: int) -> bool:
        queued: _Queued = frame.parsed
        self._charge, self._passes = (frame.ingress_port, frame.ingress_length), queued.passes
        self._tell(queued.kind, 0, frame.port, queued.rid)
        frame.parsed = queued.parsed
        self._inner.egress(frame, now, behind)
        asked, whole = self._asked(), frame.to_bytes()
        self._clone(asked, whole, 0, now, Pass.EGRESS_CLONE)
        if asked[Cell.AGAIN_KEEPS] and not asked[Cell.DROPPED]:
            self._through_ingress(whole, 0, now, Pass.RECIRCULATED, asked[Cell.AGAIN_KEEPS])
        frame.size = frame.length = min(frame.length, asked[Cell.CUT])
        return not (asked[Cell.DROPPED] or asked[Cell.AGAIN_KEEPS])

    def _tell(self, *values: int) -> None:
        """In the order of `Cell`. Earlier requests are cleared."""
        for cell in range(Cell.HEADER_BYTES):
            self.pipeline.write_register(REQUESTS, cell, values[cell] if cell < len(values) else 0)

    def _asked(self) -> list[int]:
        return [self.pipeline.read_register(REQUESTS, cell) for cell in range(len(Cell))]

    def _parse(self, data: bytes, port: int, now: int, kind: Pass, kept: int) -> Frame | None:
        self._passes += 1
        if self._passes > _MOST_PASSES:
            raise ProgramError(
                f"the P4 program cloned, resubmitted or recirculated one packet {_MOST_PASSES:,} "
                "times; is it in a loop?"
            )
        frame = frame_of(data)
        self._tell(kind, kept)
        return frame if self._inner.ingress(frame, port, now) else None

    def _through_ingress(self, data: bytes, port: int, now: int, kind: Pass, kept: int) -> None:
        while True:
            frame = self._parse(data, port, now, kind, kept)
            asked = self._asked()
            self._clone(asked, data, port, now, Pass.INGRESS_CLONE)
            if asked[Cell.DIGEST]:
                self._digest(asked[Cell.DIGEST], now)
            if not asked[Cell.AGAIN_KEEPS]:
                break
            port, kind, kept = 0, Pass.RESUBMITTED, asked[Cell.AGAIN_KEEPS]
        if frame is not None and asked[Cell.GROUP]:
            self._queue(frame, Pass.REPLICATED, self.pipeline.groups.get(asked[Cell.GROUP], []))
        elif frame is not None:
            self._queue(frame, Pass.NORMAL, [(frame.port, 0)])

    def _clone(self, asked: list[int], data: bytes, port: int, now: int, kind: Pass) -> None:
        if replicas := self.pipeline.sessions.get(asked[Cell.SESSION] - 1):
            frame = self._parse(data, port, now, kind, asked[Cell.CLONE_KEEPS])
            assert frame is not None
            self._queue(frame, kind, replicas)

    def _digest(self, number: int, now: int) -> None:
        pipeline = self.pipeline
        name, size = pipeline.schema.digests[number]
        values = (pipeline.read_register(digest_register(number, n), 0) for n in range(size))
        pipeline.on_digest(Digest(name, tuple(values)), now)

    def _queue(self, frame: Frame, kind: Pass, replicas: list[tuple[int, int]]) -> None:
        for port, rid in replicas:
            copy = Frame()
            # What ingress left for egress lies behind the frame's own bytes.
            copy.data, copy.size, copy.length = bytearray(frame.data), frame.size, frame.length
            copy.port, copy.priority = port, frame.priority
            copy.ingress_port, copy.ingress_length = self._charge
            copy.parsed = _Queued(kind, rid, self._passes, frame.parsed)
            self._copies.push(copy)
