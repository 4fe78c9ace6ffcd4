"""The labels of live messages. Each fits in 63 bits, which leaves room for a message's length."""

from hashlib import blake2b
from typing import NamedTuple

from spraylab.host.live.calls import MOST_TAG
from spraylab.workload.live import MOST_LIVE_ROUNDS

_HASHED = 1 << 62
# Sends with one tag are numbered, since a later one may overtake on another queue pair.
TURNS = 1 << 17


class Tagged(NamedTuple):
    """A send, which its receiver need not expect."""

    # `LiveCall.number`.
    round: int
    tag: int
    turn: int

    def label(self) -> int:
        """The reverse of `as_tagged`."""
        return (self.turn % TURNS * MOST_LIVE_ROUNDS + self.round) * (MOST_TAG + 1) + self.tag


def as_tagged(label: int) -> Tagged | None:
    """None for a collective's message."""
    if label & _HASHED:
        return None
    rest, tag = divmod(label, MOST_TAG + 1)
    turn, number = divmod(rest, MOST_LIVE_ROUNDS)
    return Tagged(number, tag, turn)


def of_collective(call: str, number: int) -> int:
    """Both ends work it out. `call` names the call, with all that its ranks must agree on."""
    digest = blake2b(f"{call} {number}".encode(), digest_size=8).digest()
    return _HASHED | int.from_bytes(digest, "big") % _HASHED
