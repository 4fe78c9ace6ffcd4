"""Makes the data frames of a queue pair's messages."""

from spraylab.base import records
from spraylab.base.primitives.native import copy_bytes
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Services
from spraylab.nic.mrc.send_queue import SendQueue
from spraylab.nic.paths import Path
from spraylab.nic.verbs import Message
from spraylab.wire import frames, mrc
from spraylab.wire.buffer import Frame
from spraylab.wire.extension import extension_bytes
from spraylab.wire.mrc import WriteHeader


class Packetizer:
    """Builds any packet of a message on demand, and logs it as sent."""

    def __init__(self, setup: PeerSetup, nic: Services, queue: SendQueue) -> None:
        self._nic = nic
        self._parameters = nic.parameters_for(setup)
        self._log = nic.log
        self._queue = queue
        self._peer: int = setup.peer
        self._remote_qp: int = setup.remote_qp
        self._stamp_format = mrc.timestamp_format(self._parameters.tick)
        self._header_bytes: int = mrc.WRITE_HEADER_BYTES + extension_bytes(nic.config.data_fields)
        self.full_size = frames.nominal_bytes(self._header_bytes + self._parameters.mtu)
        # For the next packet, if packets have them: its extension header, and its tag's bits.
        self.extension: bytes = b""
        self.tag = 0
        self.is_tagged: bool = len(nic.config.signals) > 0

    def last_size(self, message: Message) -> int:
        """The bytes that a message's last packet takes of the window (MRC 8.3.1)."""
        payload = message.size - (message.last_psn - message.first_psn) * self._parameters.mtu
        immediate = 0 if message.immediate == mrc.NO_IMMEDIATE else mrc.IMMEDIATE_BYTES
        return frames.nominal_bytes(self._header_bytes + immediate + payload)

    def build(self, message: Message, psn: int, path: Path, flags: int, now: int) -> Frame:
        """Every packet but a message's last has one MTU, and its own address (MRC 6.2.2.2)."""
        mtu, last = self._parameters.mtu, psn == message.last_psn
        offset = (psn - message.first_psn) * mtu
        header = WriteHeader()
        header.rqmsn, header.msn = message.rqmsn, message.number
        header.timestamp = mrc.timestamp(now, self._parameters.tick)
        header.timestamp_format = self._stamp_format
        header.address = message.address + offset
        header.key, header.message_bytes = message.key, message.size
        header.immediate = message.immediate if last else mrc.NO_IMMEDIATE
        opcode = mrc.write_opcode(not offset, last, header.immediate != mrc.NO_IMMEDIATE)
        resend = flags & frames.RETRANSMISSION != 0
        dscp = frames.DSCP_TRIMMABLE_RETX if resend else frames.DSCP_TRIMMABLE
        header.extension_bytes = self._header_bytes - mrc.WRITE_HEADER_BYTES
        flags |= frames.HAS_TIMESTAMP | (frames.HAS_EXTENSION if header.extension_bytes else 0)
        frame = path.route.begin(dscp, opcode, self._remote_qp, flags, psn)
        header.write(frame)
        if header.extension_bytes:
            copy_bytes(frame.data, header.extension_at, self.extension)
        path.route.finish(frame, message.payload, offset, message.size - offset if last else mtu)
        if self.is_tagged:
            frames.add_tag(frame, self.tag)
        if self._nic.payload:
            frame.fill()
        self._log.counters.data_resent += resend
        self._log.counters.data_sent += not resend
        self._log.frame(
            now, records.SENT, records.DATA, self._peer, path.plane, path.ev,
            psn & frames.PSN_MASK, header.timestamp, frame.length, resend, False,
            self._queue.number(message),
        )  # fmt: skip
        return frame
