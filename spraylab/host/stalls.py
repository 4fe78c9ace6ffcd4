"""What a live rank says of itself when a run ends early."""

from collections.abc import Collection
from typing import NamedTuple


class Stall(NamedTuple):
    """`text` follows the rank's name in a sentence."""

    # `LiveCall.number`.
    round: int
    job: str
    rank: int
    text: str
    # The ranks that it needs a message from. None stands for any.
    awaited: Collection[int | None] = ()
    # The call that it waits in, with its file and line.
    call: str = ""
    is_waiting: bool = False
    # If its program broke down: whether it hung, and when, in picoseconds.
    failed: tuple[bool, int] | None = None
