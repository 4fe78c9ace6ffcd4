"""Raw sockets on a run's own interfaces, with the kernel's time of arrival for each frame."""

import contextlib
import errno
import fcntl
import math
import select
import socket
import struct
import time
from collections.abc import Iterator

_ALL_PROTOCOLS = 3
_SOL_PACKET = 263
_PACKET_IGNORE_OUTGOING = 23
_SIOCGSTAMPNS = 0x8907
_RTMGRP_LINK = 1
_SIOCGIFFLAGS = 0x8913
_IFF_UP = 1
_TIMESPEC = struct.Struct("@ll")
_IFREQ = struct.Struct("@16sH22x")
_LONGEST_FRAME = 9216
_BUFFER_BYTES = 1 << 22


class RawPort:
    def __init__(self, interface: str) -> None:
        self._interface = interface
        # Protocol 0 hears nothing until it is bound, so no frame comes from another interface.
        self._socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
        self._descriptor = self._socket.fileno()
        self._stamp = bytearray(_TIMESPEC.size)
        # Asking for the last frame's time fails now, but makes the kernel stamp those to come.
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self._descriptor, _SIOCGSTAMPNS, self._stamp)
        self._socket.bind((interface, _ALL_PROTOCOLS))
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._descriptor

    def close(self) -> None:
        self._socket.close()

    def is_up(self) -> bool:
        reply = fcntl.ioctl(self._socket, _SIOCGIFFLAGS, _IFREQ.pack(self._interface.encode(), 0))
        return bool(_IFREQ.unpack(reply)[1] & _IFF_UP)

    def send(self, frame: bytes) -> bool:
        """False if the interface is down. A frame that the kernel drops shows up as unaccounted."""
        try:
            self._socket.send(frame)
        except OSError as error:
            if error.errno == errno.ENETDOWN:
                return False
            if error.errno not in (errno.ENOBUFS, errno.EAGAIN):
                raise
        return True

    def read(self) -> Iterator[tuple[bytes, float]]:
        """Every waiting frame, with its time of arrival on the monotonic clock."""
        return iter(self.read_one, None)

    def read_untimed(self) -> bytes | None:
        try:
            return self._socket.recv(_LONGEST_FRAME)
        except BlockingIOError:
            return None
        except OSError as error:
            # Reported once when the interface goes down.
            if error.errno != errno.ENETDOWN:
                raise
            return self.read_untimed()

    def read_one(self) -> tuple[bytes, float] | None:
        frame = self.read_untimed()
        if frame is None:
            return None
        # recvmsg could bring the time along, but Python's also looks up the interface's name.
        fcntl.ioctl(self._descriptor, _SIOCGSTAMPNS, self._stamp)
        seconds, nanoseconds = _TIMESPEC.unpack(self._stamp)
        age = time.time() - seconds - nanoseconds * 1e-9
        return frame, time.monotonic() - (age if age > 0 else 0.0)


class LinkWatch:
    """Becomes readable when any interface in this namespace changes."""

    def __init__(self) -> None:
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
        self._socket.bind((0, _RTMGRP_LINK))

    def fileno(self) -> int:
        return self._socket.fileno()

    def clear(self) -> None:
        self._socket.recv(1 << 16)


class Poller:
    def __init__(self) -> None:
        self._epoll = select.epoll()

    def watch(self, descriptor: int) -> None:
        self._epoll.register(descriptor, select.EPOLLIN)

    def wait(self, seconds: float) -> list[int]:
        """The descriptors that are readable, after waiting at most this long for one to be."""
        if seconds == math.inf:
            return list(dict(self._epoll.poll()))
        events = self._epoll.poll(0)
        # epoll rounds its timeout up to a millisecond; select does not.
        if not events and seconds > 0 and select.select([self._epoll], [], [], seconds)[0]:
            events = self._epoll.poll(0)
        return list(dict(events))
