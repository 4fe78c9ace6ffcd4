"""The system calls on a frame's path. `syscalls.pxd` has their C forms.

Times are nanoseconds on the monotonic clock. Sockets must be non-blocking.
"""

import errno
import select
import socket
import struct
import time
from typing import Final

from spraylab.wire.buffer import Frame

NOTHING: Final = -1
FOR_EVER: Final = -1

_TIMESPEC = struct.Struct("@ll")


def monotonic_ns() -> int:
    """The time now."""
    return time.monotonic_ns()


def receive(source: socket.socket, frame: Frame) -> int:
    """Read into a frame's buffer. Returns when the kernel stamped it, or NOTHING if none waits."""
    try:
        size, [(_, _, stamp)], _, _ = source.recvmsg_into(
            [frame.data], socket.CMSG_SPACE(_TIMESPEC.size)
        )
    except BlockingIOError:
        return NOTHING
    except OSError as error:
        # Reported once when the interface goes down.
        if error.errno != errno.ENETDOWN:
            raise
        return receive(source, frame)
    frame.size = frame.length = size
    seconds, nanoseconds = _TIMESPEC.unpack(stamp)
    # The stamp is on the real-time clock.
    age: int = time.time_ns() - seconds * 10**9 - nanoseconds
    return time.monotonic_ns() - max(0, age)


def send(target: socket.socket, frame: Frame) -> bool:
    """False if the interface is down. A frame that the kernel drops shows up as unaccounted."""
    try:
        target.send(frame.data[: frame.size])
    except OSError as error:
        if error.errno == errno.ENETDOWN:
            return False
        if error.errno not in (errno.ENOBUFS, errno.EAGAIN):
            raise
    return True


def wait(epoll: select.epoll, timeout: int) -> list[int]:
    """The descriptors that are readable, after waiting at most so long, or FOR_EVER, for one."""
    if timeout > 0:
        # epoll rounds its timeout up to a millisecond; select does not.
        select.select([epoll], [], [], timeout / 1e9)
    return [descriptor for descriptor, _ in epoll.poll(None if timeout == FOR_EVER else 0)]
