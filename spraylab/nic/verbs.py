"""What an application asks of its NIC, and what it hears back."""

from enum import Enum
from typing import Final, NamedTuple

from spraylab.base.primitives.native import Uint64
from spraylab.wire.buffer import Payload
from spraylab.wire.frames import Packet
from spraylab.wire.mrc import NO_IMMEDIATE, Syndrome


class Write(NamedTuple):
    """An RDMA WRITE: puts `size` bytes at `address` in the peer's memory, which `key` unlocks.

    Its payload is fetched only as each packet is sent. The peer's application hears of it only if
    it has an `immediate`, a 32-bit value that is handed over once all of it is there.
    """

    size: int
    payload: Payload
    address: int
    key: int
    immediate: int | None = None


class Memory:
    """The buffers that peers may write to."""

    def place(self, key: int, address: Uint64, packet: Packet) -> bool:
        """Store the unread rest of a packet. Packets come in any order. False refuses it."""
        raise NotImplementedError


class Failure(str, Enum):
    """Why a connection has failed for good. Each value ends a sentence for the user."""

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


def message_number(position: int, queue_pair: int, queue_pairs: int) -> int:
    """A connection's number for one queue pair's `position`th message. Both ends can tell it."""
    return position * queue_pairs + queue_pair


class WriteDone(NamedTuple):
    """The end of the WRITE that posting gave the number `message`: acknowledged, or failed."""

    peer: int
    message: int
    failure: Failure | None = None


class ImmediateReceived(NamedTuple):
    """A WRITE-with-immediate is placed whole, as are its queue pair's earlier ones (MRC 6.3.2)."""

    peer: int
    message: int
    immediate: int
    size: int


class ReceiveFailed(NamedTuple):
    """The connection has failed with receives still posted."""

    peer: int
    failure: Failure


Completion = WriteDone | ImmediateReceived | ReceiveFailed


class Message:
    """A WRITE, or one stripe of it, that a queue pair has numbered and cut into packets."""

    def __init__(self, write: Write, number: int, first_psn: int, mtu: int) -> None:
        self.payload: Payload = write.payload
        self.size: int = write.size
        self.address: Uint64 = write.address
        self.key: int = write.key
        self.immediate: int = NO_IMMEDIATE if write.immediate is None else write.immediate
        self.number = number
        self.first_psn = first_psn
        self.last_psn: int = first_psn + max(0, self.size - 1) // mtu
        # Where in the payload it starts.
        self.offset = 0
        # MRC's count of the earlier messages that had an immediate.
        self.rqmsn = 0
