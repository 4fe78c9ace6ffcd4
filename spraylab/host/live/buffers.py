"""A rank's memory for one collective: what each message takes from it, and does to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from spraylab.host.live.calls import DIRECT, EMPTY, OPERATORS, Collective, Contents
from spraylab.workload.collectives import split


class Whole:
    """One array that messages overwrite or add to, in parts.

    An algorithm cuts it at any byte. Here each cut moves up to the start of an element.
    """

    def __init__(self, call: Collective, place: int) -> None:
        [(size, data)], ranks = call.inputs, len(call.group.ranks)
        self._call, self._place = call, place
        self._dtype = _dtype(call.reduction.dtype if call.reduction else "uint8")
        is_gathering = call.kind == "all_gather"
        self._size = size * ranks if is_gathering else size
        # It grows only as far as bytes other than zeros are put in it.
        self._data = bytearray()
        self._store(size * place * is_gathering, Contents(size, data))

    def _span(self, offset: int, size: int) -> tuple[int, int]:
        start, end = (at + -at % self._dtype.itemsize for at in (offset, offset + size))
        return start, end - start

    def take(self, peer: int, offset: int, size: int) -> Contents:
        """What a message to a position in the group carries."""
        start, size = self._span(offset, size)
        return Contents(size, bytes(self._data[start : start + size]))

    def put(self, peer: int, offset: int, size: int, contents: Contents, reduces: bool) -> None:
        """Use such a message from a position. Any bytes beyond its size are flags."""
        start, size = self._span(offset, size)
        contents = contents.cut(0, size)
        if reduces and self._call.reduction:
            own = self.take(peer, start, size)
            operands = (np.frombuffer(part.whole(), self._dtype) for part in (own, contents))
            # A real reduction overflows in silence too.
            with np.errstate(all="ignore"):
                result = getattr(np, OPERATORS[self._call.reduction.operator])(*operands)
            contents = Contents.of(result.astype(self._dtype).tobytes())
        self._store(start, contents)

    def _store(self, start: int, contents: Contents) -> None:
        end = max(start + len(contents.data), min(start + contents.size, len(self._data)))
        if contents.data or start < len(self._data):
            self._data += bytes(max(0, end - len(self._data)))
            self._data[start:end] = contents.data.ljust(end - start, b"\0")

    def result(self) -> Sequence[Contents]:
        """All of it, or after a ReduceScatter the rank's own share."""
        if self._call.kind != "reduce_scatter":
            return [self.take(self._place, 0, self._size)]
        shares = split(self._size, len(self._call.group.ranks))
        return [self.take(self._place, sum(shares[: self._place]), shares[self._place])]


class Parts:
    """A part for each position in the group, and one from each."""

    def __init__(self, call: Collective, place: int) -> None:
        self._call = call
        # By position, and then by offset.
        self._received: list[dict[int, Contents]] = [{} for _ in call.group.ranks]
        self._received[place][0] = call.inputs[place]

    def take(self, peer: int, offset: int, size: int | None) -> Contents:
        """As for `Whole`. With no size, all of the peer's part."""
        part = self._call.inputs[peer]
        return part if size is None else part.cut(offset, size)

    def put(
        self, peer: int, offset: int, size: int | None, contents: Contents, reduces: bool
    ) -> None:
        """As for `Whole`."""
        self._received[peer][offset] = contents if size is None else contents.cut(0, size)

    def result(self) -> Sequence[Contents]:
        """What came from each position."""
        return [_joined([pieces[at] for at in sorted(pieces)]) for pieces in self._received]


Buffer = Whole | Parts


def buffer_for(call: Collective, place: int) -> Buffer:
    """For the rank at this position in the call's group."""
    return (Parts if call.kind in DIRECT else Whole)(call, place)


def _joined(pieces: Sequence[Contents]) -> Contents:
    if len(pieces) < 2:
        return pieces[0] if pieces else EMPTY
    return Contents.of(b"".join(piece.whole() for piece in pieces))


def _dtype(name: str) -> Any:
    if name.startswith(("bfloat", "float8")):
        # It teaches NumPy these types, and only a launch needs it.
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, name))
    return np.dtype(name)
