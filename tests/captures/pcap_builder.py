"""Builds RoCEv2 packets, and the files that hold them, byte by byte."""

import struct
from ipaddress import ip_address

A, B, C = "10.0.0.9", "10.0.0.10", "10.0.0.200"
_EXTRA_BYTES = {3: 4, 5: 4, 6: 16, 9: 4, 10: 16, 11: 20, 12: 16, 13: 4, 15: 4, 16: 4, 17: 4}


def roce(opcode, sequence, size=0, source=A, to=B, pair=7, stated=0, port=4791, extra=None):
    """An IP packet."""
    if extra is None:
        extra = (bytes(12) + struct.pack("!I", stated) + bytes(4))[: _EXTRA_BYTES.get(opcode, 0)]
    pad = -size % 4
    body = struct.pack("!BBHII", opcode, pad << 4, 0xFFFF, pair, 1 << 31 | sequence % 2**24)
    body += extra + bytes(size + pad + 4)
    udp = struct.pack("!HHHH", 50000, port, 8 + len(body), 0) + body
    ends = ip_address(source).packed + ip_address(to).packed
    if len(ends) == 32:
        return struct.pack("!IHBB", 6 << 28, len(udp), 17, 64) + ends + udp
    return struct.pack("!BBHHHBBH", 0x45, 0, 20 + len(udp), 0, 0x4000, 64, 17, 0) + ends + udp


def framed(packet, link=1, vlans=0):
    kind = b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"
    tagged = b"\x81\x00\x00\x05" * vlans + kind
    return {1: bytes(12) + tagged, 113: bytes(14) + tagged, 276: kind + bytes(18)}.get(
        link, b""
    ) + packet


def pcap(packets, order="<", nano=False, link=1, snap=65535, vlans=0):
    """The packets are 2 µs apart."""
    magic = 0xA1B23C4D if nano else 0xA1B2C3D4
    data = struct.pack(f"{order}IHHiIII", magic, 2, 4, 0, 0, snap, link)
    for number, packet in enumerate(packets):
        frame = framed(packet, link, vlans)
        fraction = number * (2000 if nano else 2)
        data += struct.pack(f"{order}IIII", 1_700_000_000, fraction, len(frame[:snap]), len(frame))
        data += frame[:snap]
    return data


def pcapng(packets, order="<", nano=False, link=1, snap=65535, vlans=0):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        length = struct.pack(f"{order}I", len(body) + 12)
        return struct.pack(f"{order}I", kind) + length + body + length

    data = block(0x0A0D0D0A, struct.pack(f"{order}IHHq", 0x1A2B3C4D, 1, 0, -1))
    options = struct.pack(f"{order}HHB3xI", 9, 1, 9, 0) if nano else b""
    data += block(1, struct.pack(f"{order}HHI", link, 0, snap) + options) + block(4, bytes(4))
    for number, packet in enumerate(packets):
        frame = framed(packet, link, vlans)
        time = (1_700_000_000 * 10**6 + 2 * number) * (1000 if nano else 1)
        fields = (0, *divmod(time, 2**32), len(frame[:snap]), len(frame))
        data += block(6, struct.pack(f"{order}5I", *fields) + frame[:snap])
    return data
