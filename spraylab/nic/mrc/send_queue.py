"""A queue pair's WRITEs, from when they are posted until they complete."""

from spraylab.base.primitives.ring import Ring
from spraylab.nic.config import PeerSetup
from spraylab.nic.connection import Services
from spraylab.nic.verbs import Failure, Message, Write, WriteDone, message_number
from spraylab.wire import mrc


class SendQueue:
    """Gives each message its PSNs, and completes them in the order of posting (MRC 6.2.1)."""

    def __init__(self, setup: PeerSetup, nic: Services) -> None:
        self._parameters = nic.parameters_for(setup)
        self._completions = nic.completions
        self._peer: int = setup.peer
        self._index: int = setup.index
        self.unfinished: Ring[Message] = Ring()
        # Those of them with packets that have never been sent.
        self.unsent: Ring[Message] = Ring()
        # The PSN that the next message will start at.
        self.end_psn: int = setup.send_psn
        self._posted = self._immediates_posted = self._immediates_finished = 0

    def post(self, write: Write) -> int:
        """Queue a WRITE, and return its number on the connection."""
        message = Message(write, self._posted, self.end_psn, self._parameters.mtu)
        message.rqmsn = self._immediates_posted
        self._posted += 1
        self.end_psn = message.last_psn + 1
        self._immediates_posted += message.immediate != mrc.NO_IMMEDIATE
        self.unfinished.push(message)
        self.unsent.push(message)
        return self.number(message)

    def number(self, message: Message) -> int:
        """What the rank and the logs call a message."""
        return message_number(message.number, self._index, self._parameters.queue_pairs)

    def may_continue(self) -> bool:
        """Whether there is a new packet that the responder is ready for.

        This holds back immediates that it has no room for, which MRC 6.3.3 leaves to software.
        """
        if not self.unsent.count:
            return False
        message: Message = self.unsent.at(0)
        held = message.rqmsn - self._immediates_finished
        return message.immediate == mrc.NO_IMMEDIATE or held < self._parameters.max_immediates

    def finish(self) -> None:
        """Complete the oldest message."""
        message: Message = self.unfinished.pop()
        self._immediates_finished += message.immediate != mrc.NO_IMMEDIATE
        self._completions.push(WriteDone(self._peer, self.number(message)))

    def flush(self, failure: Failure) -> None:
        """Complete every message with a failure."""
        self.unsent.clear()
        while self.unfinished.count:
            number = self.number(self.unfinished.pop())
            self._completions.push(WriteDone(self._peer, number, failure))
