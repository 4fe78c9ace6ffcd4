import math

from spraylab.plugin import Receiver, WindowController

# What a sender may send before its first grant. Both halves count from here.
UNASKED = 140_000
PACKETS_A_GRANT = 4


class Spender(WindowController):
    data_fields = 1

    def __init__(self, line):
        super().__init__(line)
        self.window = math.inf
        self.sent, self.allowed = 0, UNASKED

    def review(self, now):
        if self.sent < self.allowed:
            self.line.resume()
            self.deadline = math.inf
        else:
            self.line.stop()
            self.deadline = min(self.deadline, now + 3 * self.line.base_rtt)

    def on_packet_sent(self, *, size, now):
        self.sent += size
        self.review(now)

    def write_fields(self, *, now):
        return [self.sent + self.line.backlog]

    def on_control(self, *, fields, now):
        self.allowed = max(self.allowed, fields[0])
        self.review(now)

    def expire(self, now):
        # A request or a grant may have been lost, or a trim have left more to send.
        self.deadline = now + 3 * self.line.base_rtt
        if self.line.backlog:
            self.line.send(*self.write_fields(now=now))


class Granter(Receiver):
    def __init__(self, downlink):
        super().__init__(downlink)
        self.wanted, self.granted = {}, {}
        self.turns = []
        self.free_at = 0.0

    def on_data(self, *, sender, fields, now, **_):
        self.wanted[sender] = max(self.wanted.get(sender, 0), fields[0])
        is_owed = self.wanted[sender] > self.granted.setdefault(sender, UNASKED)
        if is_owed and sender not in self.turns:
            self.turns.append(sender)
            self.deadline = max(now, self.free_at)

    on_trim = on_data

    def on_control(self, *, sender, fields, now):
        self.on_data(sender=sender, fields=fields, now=now)
        sender.send(self.granted[sender])

    def expire(self, now):
        sender, packet = self.turns.pop(0), self.downlink.packet
        size = min(PACKETS_A_GRANT * packet, self.wanted[sender] - self.granted[sender])
        self.granted[sender] += size
        sender.send(self.granted[sender])
        if self.granted[sender] < self.wanted[sender]:
            self.turns.append(sender)
        self.free_at = now + size * sender.frame / packet / (0.98 * self.downlink.rate)
        self.deadline = self.free_at if self.turns else math.inf
