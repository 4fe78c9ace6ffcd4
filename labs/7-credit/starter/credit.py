"""The two halves of receiver credit. Sizes are in bytes, and times in microseconds.

They share no memory. All that one knows of the other has come in a packet, which may be lost.
"""

import math

from spraylab.plugin import Receiver, WindowController


class Spender(WindowController):
    """Each sender has one. `self.line` has `rate`, `base_rtt`, `packet` and `backlog`.

    `self.line.stop()` and `resume()` stop and start its data. `self.line.send(number)` sends the
    receiver a control packet.
    """

    # How many numbers each data packet carries to the receiver.
    data_fields = 1

    def __init__(self, line):
        super().__init__(line)
        # Credit alone is to hold this sender back.
        self.window = math.inf

    def on_packet_sent(self, *, size, now):
        """A data packet is leaving, for the first time or again."""

    def write_fields(self, *, now):
        """The numbers for that packet."""
        return [0]

    def on_backlog(self, *, now):
        """There is more to send: a new message, or a packet that was trimmed or lost."""

    def on_control(self, *, fields, now):
        """The receiver called `sender.send`."""

    def expire(self, now):
        """The time in `self.deadline` has come. Move it on, or set it to math.inf."""
        self.deadline = math.inf


class Granter(Receiver):
    """The receiving card has one, for all its senders. `self.downlink` has `rate` and `packet`.

    A `sender` can be a dictionary's key. `sender.send(number)` sends it a control packet, and
    `sender.frame` is how many bytes one of its full packets takes on the wire.
    """

    def on_data(self, *, sender, size, fields, marked, now):
        """A data packet has arrived."""

    def on_trim(self, *, sender, size, fields, last_hop, now):
        """Only its headers have, with its fields."""

    def on_control(self, *, sender, fields, now):
        """The sender called `self.line.send`."""

    def expire(self, now):
        """As the sender's."""
        self.deadline = math.inf
