"""Headers to and from plain bytes and fields."""

from spraylab.wire import frames
from spraylab.wire.buffer import new_frame


def make(kind, **fields):
    header = kind()
    for name, value in fields.items():
        setattr(header, name, value)
    return header


def packed(header):
    frame = new_frame()
    header.write(frame)
    return frame.to_bytes()


def read(kind, packet):
    """The header that follows a packet's BTH. The packet is left unread."""
    start, header = packet.start, kind()
    header.read(packet)
    packet.start = start
    return header


def fields(header):
    values = {name: getattr(header, name) for name in dir(header) if not name.startswith("_")}
    # It belongs to the UDP header.
    values.pop("udp_length", None)
    # These say where an extension header lies.
    values = {name: value for name, value in values.items() if not name.startswith("extension_")}
    return {name: value for name, value in values.items() if isinstance(value, int)}


def reopened(frame):
    return frames.open_frame(frame, frames.ROCE_UDP_PORT)
