"""How large a transport's frames are on the wire."""

from dataclasses import dataclass
from typing import Literal

from spraylab.wire import mrc, roce
from spraylab.wire.frames import frame_bytes

Transport = Literal["mrc", "roce"]
# A path as uSIDs or as a segment list, or plain IPv6 for the switches to route.
Encoding = Literal["usid", "srh", "ip"]

_AETH_BYTES = 4


@dataclass(frozen=True)
class Framing:
    """Each size is for a path of so many links."""

    transport: Transport
    encoding: Encoding
    mtu: int

    def _frame(self, body: int, links: int) -> int:
        segments = links if self.encoding == "srh" else 0
        return frame_bytes(body, segments, encapsulated=self.encoding != "ip")

    def overhead(self, links: int) -> int:
        """What most data packets add to their payload."""
        return self._frame(mrc.WRITE_HEADER_BYTES if self.transport == "mrc" else 0, links)

    def full_frame(self, links: int) -> int:
        return self.overhead(links) + self.mtu

    def longest_frame(self, links: int) -> int:
        return self.message(self.mtu, links)

    def ack_frame(self, links: int) -> int:
        return self._frame(mrc.SACK_BYTES if self.transport == "mrc" else _AETH_BYTES, links)

    def message(self, size: int, links: int) -> int:
        """All the frames of one WRITE with an immediate."""
        packets = max(1, -(-size // self.mtu))
        once = mrc.IMMEDIATE_BYTES + (0 if self.transport == "mrc" else roce.RETH_BYTES)
        return packets * self.overhead(links) + size + -size % 4 + once
