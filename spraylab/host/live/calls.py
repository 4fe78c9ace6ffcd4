"""What a live rank asks of its library. A launched process imports this, so it imports little."""

from collections.abc import Sequence
from typing import NamedTuple

from spraylab.workload.work import Kind

# The collectives whose data goes straight from each rank to those that want it.
DIRECT: tuple[Kind, ...] = ("all_to_all", "gather", "scatter")
ROOTED: tuple[Kind, ...] = ("broadcast", "reduce", "gather", "scatter")
# Each way to combine two values, and NumPy's function for it.
OPERATORS = {
    "sum": "add", "product": "multiply", "min": "minimum", "max": "maximum",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
MOST_TAG = 2**31 - 1


class Contents(NamedTuple):
    """So many bytes, of which those after `data` are zeros and take no memory."""

    size: int
    data: bytes = b""

    @staticmethod
    def of(data: bytes) -> "Contents":
        """Just these bytes."""
        return Contents(len(data), data)

    def cut(self, start: int, size: int) -> "Contents":
        """A part of it."""
        return Contents(size, self.data[start : start + size])

    def whole(self) -> bytes:
        """With the zeros."""
        return self.data.ljust(self.size, b"\0")


EMPTY = Contents(0)


class Group(NamedTuple):
    """Ranks that make collectives together. Two groups of the same ranks differ in `name`."""

    ranks: tuple[int, ...]
    name: str = ""


class Reduction(NamedTuple):
    """NumPy's name for the type of the elements, and one of `OPERATORS`."""

    dtype: str
    operator: str


class Collective(NamedTuple):
    """One rank's part in a call. Its result is a list of `Contents`, as its `inputs` are.

    A `DIRECT` call has one for each position in the group, and any other has one in all.
    """

    kind: Kind
    group: Group
    inputs: Sequence[Contents] = (EMPTY,)
    # A position in the group.
    root: int = 0
    # None if the call combines nothing, or only sizes are given.
    reduction: Reduction | None = None
    # In a `DIRECT` call, the size that each position is to send here, if the rank knows that.
    expected: Sequence[int] | None = None
    # The type of the elements, if the ranks must agree on it though nothing is combined.
    dtype: str = ""

    @property
    def size(self) -> int:
        """Of all its input."""
        return sum(own.size for own in self.inputs)
