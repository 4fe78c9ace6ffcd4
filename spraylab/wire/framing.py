"""How large a transport's frames are on the wire."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from spraylab.wire.frames import HOP_LIMIT, TAG_BYTES, frame_bytes

# A path as uSIDs or as a segment list, or plain IPv6 for the switches to route.
Encoding = Literal["usid", "srh", "ip"]

USIDS_PER_ADDRESS = 6
# As many as p4src/headers.p4 parses.
_MOST_SEGMENTS = 6
# The most switches that a path may have. Its last segment names the host.
MOST_SWITCHES: dict[Encoding, int] = {
    "usid": _MOST_SEGMENTS * USIDS_PER_ADDRESS - 1,
    "srh": _MOST_SEGMENTS - 1,
    "ip": HOP_LIMIT - 1,
}


def srh_entries(encoding: Encoding, links: int) -> int:
    """How many addresses a path of so many links needs in its SRH, or 0 for no SRH."""
    if encoding == "usid":
        return -(-links // USIDS_PER_ADDRESS) if links > USIDS_PER_ADDRESS else 0
    return links if encoding == "srh" else 0


class HeaderSizes(NamedTuple):
    """The bytes that a transport puts after the base transport header.

    A WRITE has `each_packet` in all its packets, and `each_message` once more.
    """

    each_packet: int
    each_message: int
    acknowledgement: int


@dataclass(frozen=True)
class Framing:
    """The sizes of a run's frames, in bytes.

    Each is for a path of so many `links`, since a segment list grows with its path.
    """

    headers: HeaderSizes
    encoding: Encoding
    mtu: int
    # Whether data frames have a telemetry tag, and the bytes that a plug-in adds to each.
    is_tagged: bool = False
    extension: int = 0

    def _frame(self, body: int, links: int) -> int:
        segments = srh_entries(self.encoding, links)
        return frame_bytes(body, segments, encapsulated=self.encoding != "ip")

    def overhead(self, links: int) -> int:
        """What most data packets add to their payload."""
        body = self.headers.each_packet + self.extension
        return self._frame(body, links) + TAG_BYTES * self.is_tagged

    def full_frame(self, links: int) -> int:
        """A data frame with one MTU of payload."""
        return self.overhead(links) + self.mtu

    def longest_frame(self, links: int) -> int:
        """A full frame that is a whole message too, and so has every header."""
        return self.message(self.mtu, links)

    def ack_frame(self, links: int) -> int:
        """The usual acknowledgement: a SACK under MRC, an ACK under RoCE."""
        return self._frame(self.headers.acknowledgement, links)

    def message(self, size: int, links: int) -> int:
        """All the frames of one WRITE with an immediate."""
        packets = max(1, -(-size // self.mtu))
        return packets * self.overhead(links) + size + -size % 4 + self.headers.each_message
