"""Scapy layers for MRC. Importing them makes Scapy read UDP ports 4791 and 4971 as MRC.

They are written apart from the NIC's own encoder, and the tests check each against the other.
"""

import zlib
from typing import Any

from scapy.contrib.roce import BTH
from scapy.data import ETHER_TYPES
from scapy.fields import (
    BitEnumField,
    BitField,
    BitFieldLenField,
    ByteEnumField,
    ByteField,
    ConditionalField,
    FieldListField,
    IntField,
    MayEnd,
    PacketField,
    PacketListField,
    ShortField,
    SignedShortField,
    ThreeBytesField,
    X3BytesField,
    XIntField,
    XLongField,
    XShortEnumField,
    XShortField,
)
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Padding, bind_layers

from spraylab.wire.frames import ETHERTYPE_IPV6, ETHERTYPE_TAG, PRINTED_UDP_PORT, ROCE_UDP_PORT

__all__ = [
    "Ack", "Echo", "EndpointRequest", "EndpointResponse", "Extension", "Mrc", "Nack", "Probe",
    "Sack", "Tag", "Write",
]  # fmt: skip

_OPCODES = {
    0xC6: "write_first", 0xC7: "write_middle", 0xC8: "write_last", 0xC9: "write_last_immediate",
    0xCA: "write_only", 0xCB: "write_only_immediate", 0xD1: "ack", 0xD8: "endpoint_request",
    0xD9: "endpoint_response", 0xDC: "sack", 0xDD: "nack", 0xDE: "probe",
    0xDA: "to_receiver", 0xDB: "to_sender",
}  # fmt: skip
_OPERATIONS = {0: "port_status", 1: "ev_probe"}
_REASONS = {
    1: "trimmed", 2: "trimmed_last_hop", 6: "no_bitmap", 7: "no_packet_buffer", 11: "beyond_window",
}  # fmt: skip
_SIGNALS = {0: "bandwidth", 2: "delay", 3: "queue", 4: "load", 15: "custom"}
_FIRST_OPCODE = 0xC0
_UDP_BYTES = 8
_NACK, _NACK_BYTES = 0xDD, 20


class _Icrc(XIntField):
    """It stands at the packet's end, so it has no place among the header's bytes."""

    def addfield(self, pkt: Packet, s: bytes, val: int | None) -> bytes:
        return s

    def getfield(self, pkt: Packet, s: bytes) -> tuple[bytes, Any]:
        # A trimmed packet is shorter than its UDP header says, and has lost its iCRC.
        length = getattr(pkt.underlayer, "len", None)
        whole = length - _UDP_BYTES - 12 if length else 0
        if pkt.opcode == _NACK:
            # It repeats the UDP length of the packet that was trimmed (MRC 7.5.5.6).
            whole = _NACK_BYTES + 4
        if len(s) < max(4, whole):
            return s, False
        return s[:-4], int.from_bytes(s[-4:], "little")


class Mrc(Packet):
    """The BTH. Under IPv6 and UDP, `pad` and `icrc` are worked out if left as None."""

    name = "MRC"
    fields_desc = [
        ByteEnumField("opcode", 0xCA, _OPCODES),
        BitField("solicited", 0, 1),
        BitField("migrated", 0, 1),
        BitField("pad", None, 2),
        BitField("version", 0, 4),
        XShortField("pkey", 0xFFFF),
        ByteField("reserved1", 0),
        X3BytesField("qp", 0),
        BitField("ack_request", 0, 1),
        BitField("reserved2", 0, 1),
        BitField("retransmission", 0, 1),
        BitField("has_timestamp", 0, 1),
        # Its lowest three bits are spare, and its highest announces an `Extension`.
        BitField("reserved3", 0, 4),
        ThreeBytesField("psn", 0),
        _Icrc("icrc", None),
    ]

    @classmethod
    def dispatch_hook(cls, _pkt: bytes | None = None, *_: Any, **__: Any) -> type[Packet]:
        """RoCE shares the port, and has the lower opcodes."""
        return BTH if _pkt and _pkt[0] < _FIRST_OPCODE else cls

    def post_dissect(self, s: bytes) -> bytes:
        # Scapy's copy of the header's bytes is wrong, since one field came from the end.
        self.raw_packet_cache = None
        return s

    def post_build(self, pkt: bytes, pay: bytes) -> bytes:
        if self.pad is None:
            pad = -len(pay) % 4
            pkt, pay = pkt[:1] + bytes([pkt[1] | pad << 4]) + pkt[2:], pay + bytes(pad)
        if self.icrc is False:
            return pkt + pay
        icrc: int = self._checksum(pkt + pay) if self.icrc is None else self.icrc
        return pkt + pay + icrc.to_bytes(4, "little")

    def has_valid_icrc(self) -> bool:
        """Whether the iCRC is right. A trimmed packet has none, and its `icrc` is False."""
        whole = bytes(self)
        padding = len(self[Padding]) if Padding in self else 0
        covered = whole[: len(whole) - padding - 4]
        return self.icrc is not False and self.icrc in (None, self._checksum(covered))

    def _checksum(self, packet: bytes) -> int:
        udp = self.underlayer
        if udp is None or not isinstance(ip := udp.underlayer, IPv6):
            return 0
        length = _UDP_BYTES + len(packet) + 4
        masked = IPv6(src=ip.src, dst=ip.dst, tc=0xFF, fl=0xFFFFF, hlim=0xFF, plen=length)
        stated = udp.len if self.opcode == _NACK and udp.len else length
        masked /= UDP(sport=udp.sport, dport=udp.dport, len=stated, chksum=0xFFFF)
        return zlib.crc32(b"\xff" * 8 + bytes(masked) + packet[:4] + b"\xff" + packet[5:])

    def guess_payload_class(self, payload: bytes) -> type[Packet]:
        return Write if 0xC6 <= self.opcode <= 0xCB else super().guess_payload_class(payload)

    def mysummary(self) -> str:
        return f"MRC {_OPCODES.get(self.opcode, hex(self.opcode))} PSN {self.psn}"


def _is_timed(packet: Packet) -> bool:
    return bool(getattr(packet.underlayer, "has_timestamp", 0))


def _has_immediate(packet: Packet) -> bool:
    return getattr(packet.underlayer, "opcode", None) in (0xC9, 0xCB)


def _has_extension(packet: Packet) -> bool:
    return bool(getattr(packet.underlayer, "reserved3", 0) & 8)


_TAG_FIELDS: list[Any] = [
    XShortField("locator", 0),
    BitEnumField("signal", 0, 4, _SIGNALS),
    BitField("value", 0, 20),
    ByteField("reserved", 0),
]


class Tag(Packet):
    """Outside MRC 1.0: the worst hop so far, as the switches wrote it. It follows `Ether`."""

    fields_desc = [*_TAG_FIELDS, XShortEnumField("type", ETHERTYPE_IPV6, ETHER_TYPES)]


class _Part(Packet):
    def extract_padding(self, s: bytes) -> tuple[bytes, bytes]:
        return b"", s


class Echo(_Part):
    """The tag of a data packet that came by the path `ev`."""

    fields_desc = [XIntField("ev", 0), ShortField("reserved1", 0), *_TAG_FIELDS]


class Extension(_Part):
    """Outside MRC 1.0: a congestion plug-in's own `values`, and echoed tags.

    A `Write` or a `Sack` may have one as `extension`. It is all of a control packet.
    """

    fields_desc = [
        BitFieldLenField("value_count", None, 4, count_of="values"),
        BitFieldLenField("echo_count", None, 4, count_of="echoes"),
        ThreeBytesField("backlog_units", 0),
        FieldListField("values", [], IntField("value", 0), count_from=lambda p: p.value_count),
        PacketListField("echoes", [], Echo, count_from=lambda p: p.echo_count),
    ]


def _extension() -> ConditionalField:
    return ConditionalField(PacketField("extension", None, Extension), _has_extension)


class Write(Packet):
    """METH, TSETH if the BTH says so, RETH and any immediate. A trimmed one ends before RETH."""

    fields_desc = [
        ShortField("rqmsn", 0),
        ShortField("msn", 0),
        ConditionalField(ShortField("timestamp", 0), _is_timed),
        MayEnd(ConditionalField(XShortField("timestamp_format", 1), _is_timed)),
        MayEnd(_extension()),
        XLongField("address", 0),
        XIntField("rkey", 0),
        IntField("length", 0),
        ConditionalField(IntField("immediate", 0), _has_immediate),
    ]


class Sack(Packet):
    """A selective acknowledgement: all up to `cack_psn` has arrived, and those in `bitmap`."""

    fields_desc = [
        BitField("reserved1", 0, 9),
        BitEnumField("mark", 0, 2, {0: "none", 1: "skip_once", 2: "always_skip"}),
        BitField("reserved2", 0, 3),
        BitField("answers_probe", 0, 1),
        BitField("reserved3", 0, 1),
        SignedShortField("ack_offset", 0),
        XIntField("ev", 0),
        XShortField("requester_qp", 0),
        XShortField("responder_qp", 0),
        ByteField("reserved4", 0),
        ThreeBytesField("cack_psn", 0),
        ByteField("cc_type", 0),
        ByteField("mpr", 0),
        SignedShortField("sack_offset", 0),
        XLongField("bitmap", 0),
        ShortField("timestamp", 0),
        ShortField("out_of_order", 0),
        BitField("restore_window", 0, 1),
        BitField("penalty", 0, 7),
        ThreeBytesField("received_units", 0),
        _extension(),
    ]


class Nack(Packet):
    """Asks for the packet `nack_psn` again, usually because a switch trimmed it."""

    fields_desc = [
        ShortField("reserved1", 0),
        ByteEnumField("reason", 1, _REASONS),
        ByteField("vendor", 0),
        XIntField("ev", 0),
        XShortField("requester_qp", 0),
        XShortField("responder_qp", 0),
        ByteField("reserved2", 0),
        ThreeBytesField("nack_psn", 0),
        ByteField("cc_type", 0x20),
        ByteField("reserved3", 0),
        ShortField("timestamp", 0),
    ]


class Ack(Packet):
    """The AETH of a transport ACK, which completes messages up to `msn`, or refuses one."""

    fields_desc = [ByteEnumField("syndrome", 0x1F, {0x1F: "ack"}), ThreeBytesField("msn", 0)]


class Probe(Packet):
    """Asks the responder for a `Sack`, as when the last packets of a message may be lost."""

    fields_desc = [
        IntField("reserved1", 0),
        ShortField("probe_id", 0),
        ShortField("reserved2", 0),
        XShortField("requester_qp", 0),
        XShortField("responder_qp", 0),
        ShortField("timestamp", 0),
        XShortField("timestamp_format", 1),
    ]


class EndpointRequest(Packet):
    """From NIC to NIC: a test of one path, or a mask of the `ports` that are up."""

    fields_desc = [
        BitField("reserved1", 0, 14),
        BitEnumField("op", 0, 2, _OPERATIONS),
        ShortField("reserved2", 0),
        XIntField("ports", 0),
        IntField("reserved3", 0),
        ShortField("timestamp", 0),
        XShortField("timestamp_format", 1),
    ]


class EndpointResponse(Packet):
    """The answer to an `EndpointRequest`, with its `op` and `timestamp`."""

    fields_desc = [
        BitField("reserved1", 0, 12),
        BitEnumField("op", 0, 2, _OPERATIONS),
        BitField("reserved2", 0, 210),
        ShortField("timestamp", 0),
        BitField("reserved3", 0, 48),
    ]


def _bind() -> None:
    # The last is the one that a packet built with Scapy gets.
    for port in (PRINTED_UDP_PORT, ROCE_UDP_PORT):
        bind_layers(UDP, Mrc, dport=port)
        # Ahead of Scapy's own binding of RoCE's port.
        UDP.payload_guess.insert(0, UDP.payload_guess.pop())
    controls = Ack, EndpointRequest, EndpointResponse, Sack, Nack, Probe
    for opcode, layer in zip((0xD1, 0xD8, 0xD9, 0xDC, 0xDD, 0xDE), controls, strict=True):
        bind_layers(Mrc, layer, opcode=opcode)
        bind_layers(layer, Padding)
    for opcode in (0xDA, 0xDB):
        bind_layers(Mrc, Extension, opcode=opcode)
    bind_layers(Ether, Tag, type=ETHERTYPE_TAG)
    bind_layers(Tag, IPv6, type=ETHERTYPE_IPV6)


_bind()
