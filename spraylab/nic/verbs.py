"""What an application asks of its NIC, and what it hears back."""

from collections.abc import Callable
from enum import Enum
from typing import Final, NamedTuple, Protocol

from spraylab.wire.mrc import Syndrome


class Write(NamedTuple):
    """An RDMA WRITE. `read(offset, length)` fetches payload as each packet is sent."""

    size: int
    read: Callable[[int, int], bytes]
    address: int
    key: int
    immediate: int | None = None


class Memory(Protocol):
    def place(self, key: int, address: int, payload: bytes) -> bool:
        """Store payload as it arrives, in any order. False refuses the access."""


class Failure(str, Enum):
    RETRIES_EXHAUSTED = "retries exhausted"
    NO_USABLE_PATH = "no usable path"
    INVALID_REQUEST = "the peer found the request invalid"
    ACCESS_ERROR = "the peer refused the memory access"
    NO_RECEIVE_POSTED = "the peer had no receive posted"
    UNEXPECTED_EVENT = "the peer reported an unexpected event"
    LINK_DOWN = "its NIC link went down, and RoCE cannot move a queue pair to another port"


NAK_FAILURES: Final[dict[int, Failure]] = {
    Syndrome.INVALID_REQUEST: Failure.INVALID_REQUEST,
    Syndrome.ACCESS_ERROR: Failure.ACCESS_ERROR,
    Syndrome.OPERATIONAL_ERROR: Failure.NO_RECEIVE_POSTED,
}


class WriteDone(NamedTuple):
    """The end of a connection's `message`th WRITE, counted from 0: acknowledged, or failed."""

    peer: int
    message: int
    failure: Failure | None = None


class ImmediateReceived(NamedTuple):
    """A WRITE-with-immediate has been placed whole, and so has every message before it."""

    peer: int
    message: int
    immediate: int
    size: int


class ReceiveFailed(NamedTuple):
    """The connection has failed with receives still posted."""

    peer: int
    failure: Failure


Completion = WriteDone | ImmediateReceived | ReceiveFailed
