"""Ultra Ethernet's receiver credit (RCCC): senders send only what the receiver's links can take.

Requests and grants are both running totals, so the next one makes up for any that is lost.
"""

import math
from collections import defaultdict
from typing import Any

from spraylab.plugin import Downlink, Line, Nscc, Receiver, Sender

UNIT = 256  # bytes, in the fields of a packet
MOST_CREDIT = 1.5  # in bandwidth-delay products
# After so many requests go unanswered a packet is sent unasked, so the NIC can find the peer dead.
MOST_UNANSWERED = 6


def gain(field: int, total: int) -> int:
    """How far a total has grown, given its 32 bits from a packet that may have been overtaken."""
    return max(0, (field - total + 2**31) % 2**32 - 2**31)


class Rccc(Nscc):
    """Sends while it has credit. With `nscc`, NSCC's window must allow the packet too."""

    data_fields = 1

    def __init__(self, line: Line, nscc: bool = False) -> None:
        super().__init__(line)
        self.uses_nscc = nscc
        # The first round trip runs on credit that nobody gave.
        self.credit = self.most = MOST_CREDIT * line.rate * line.base_rtt
        self.is_speculating = True
        self.granted = self.asked = self.unanswered = 0
        self.granted_at = math.inf
        self.patience = 4 * line.base_rtt
        # The NIC's queue pairs that have data to send.
        self.active: set[Rccc] = line.shared.setdefault("active", set())
        self.review(0.0)

    def request(self) -> int:
        """The total to ask for. A NIC that sends to many could not spend a full share from each."""
        wanted = min(self.line.backlog, self.most, self.window + self.line.packet)
        wanted -= min(self.credit, 0) if self.is_speculating else self.credit
        return self.granted + math.ceil(max(0, wanted) / max(1, len(self.active)) / UNIT)

    def review(self, now: float, heard: bool = False) -> None:
        """Starts or stops the sender, and asks for credit if no data packet could."""
        if heard and self.is_speculating:
            self.is_speculating, self.credit = False, min(self.credit, 0)
        if not self.uses_nscc:
            self.window = math.inf
        (self.active.add if self.line.backlog else self.active.discard)(self)
        (self.line.resume if self.credit > 0 else self.line.stop)()
        if self.credit > 0 or not self.line.backlog:
            self.deadline = math.inf
            return
        if self.asked <= self.granted:
            self.line.send(*self.write_fields(now=now))
        self.deadline = min(self.deadline, now + self.patience)

    def write_fields(self, *, now: float) -> list[int]:
        self.asked = max(self.asked, self.request())
        return [self.asked]

    def on_packet_sent(self, *, size: int, now: float) -> None:
        self.credit -= size
        self.write_fields(now=now)
        self.review(now)

    def on_backlog(self, *, now: float) -> None:
        self.review(now)

    def on_control(self, *, fields: tuple[int, ...], now: float) -> None:
        self.review(now, heard=True)
        self.unanswered = 0
        if units := gain(fields[0], self.granted):
            self.granted += units
            self.credit = min(self.credit + units * UNIT, self.most)
            # In a crowd a turn is long in coming, so expect the next no sooner than this one.
            self.patience = max(4 * self.line.base_rtt, 2 * (now - self.granted_at))
            self.granted_at, self.deadline = now if self.line.backlog else math.inf, math.inf
            self.review(now)

    def expire(self, now: float) -> None:
        self.unanswered += 1
        self.deadline = now + self.patience * 2 ** min(self.unanswered // 2, 3)
        if self.unanswered > MOST_UNANSWERED:
            self.credit = 1
        self.line.send(*self.write_fields(now=now))
        self.review(now)

    def on_packets_acked(self, *, now: float, **rest: Any) -> None:
        if self.uses_nscc:
            super().on_packets_acked(now=now, **rest)
        self.review(now, heard=True)

    def on_last_hop_trim(self, *, size: int, in_flight: int, now: float) -> None:
        # The receiver sees to its own link, so NSCC need not.
        self.review(now, heard=True)


class Pacer(Receiver):
    """Grants up to `burst` packets to each sender in turn, at a `share` of its ports' rate."""

    def __init__(self, downlink: Downlink, share: float = 0.99, burst: int = 4) -> None:
        super().__init__(downlink)
        if not (share > 0 and burst > 0):
            raise ValueError("share and burst must be above 0")
        self.share, self.most = share, math.ceil(burst * downlink.packet / UNIT)
        self.asked: dict[Sender, int] = defaultdict(int)
        self.granted: dict[Sender, int] = defaultdict(int)
        # Each in the order of its turns. Idle senders get spare time, so as to start at once later.
        self.waiting: dict[Sender, None] = {}
        self.idle: dict[Sender, None] = {}
        self.free_at, self.other_bytes = 0.0, 0

    def on_data(self, *, sender: Sender, fields: tuple[int, ...], now: float, **_: Any) -> None:
        self.asked[sender] += gain(fields[0], self.asked[sender]) if fields else 0
        has_asked = self.asked[sender] > self.granted[sender]
        (self.waiting if has_asked else self.idle).setdefault(sender)
        self.deadline = max(now, self.free_at)

    on_trim = on_data

    def on_control(self, *, sender: Sender, fields: tuple[int, ...], now: float) -> None:
        # Its last grant may have been lost.
        sender.send(self.granted[sender])
        self.on_data(sender=sender, fields=fields, now=now)

    def expire(self, now: float) -> None:
        self.deadline, downlink = math.inf, self.downlink
        while (turns := self.waiting or self.idle) and self.free_at <= now and downlink.rate:
            del turns[sender := next(iter(turns))]
            owed = self.asked[sender] - self.granted[sender]
            spare = int(MOST_CREDIT * downlink.rate * sender.base_rtt / UNIT)
            if (units := min(self.most, owed if turns is self.waiting else owed + spare)) > 0:
                self.granted[sender] += units
                sender.send(self.granted[sender])
                (self.waiting if owed > units else self.idle).setdefault(sender)
                # Trims and feedback take the link's time too.
                other = min(downlink.other_bytes - self.other_bytes, self.most * UNIT)
                self.other_bytes = downlink.other_bytes
                size = units * UNIT * sender.frame / downlink.packet + other
                self.free_at = now + size / (self.share * downlink.rate)
        if turns and downlink.rate:
            self.deadline = self.free_at
