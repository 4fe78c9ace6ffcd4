"""A NIC's configuration as a packet's path reads it: plain numbers, with times in picoseconds."""

from typing import Final

from spraylab.base.time import NEVER, picoseconds
from spraylab.nic.config import UNLIMITED_RETRIES, NicConfig
from spraylab.wire import mrc

# 1.024 µs times 2^24, which is 17.18 s (MRC Table 7-1).
_LONGEST_BACKOFF: Final = 17_179_869_184_000
# Enough to reach that from any timeout.
_MOST_DOUBLINGS: Final = 48


class Parameters:
    """The fields of `NicConfig` as C numbers, and the timers that follow from them."""

    def __init__(self, config: NicConfig) -> None:
        self.planes = len(config.port_rates)
        self.mtu: int = config.mtu
        self.udp_port: int = config.udp_port
        # The maximum PSN range (MPR), in packets.
        self.psn_range: int = config.mpr * mrc.MPR_UNIT
        self.has_dynamic_mpr: bool = config.mpr_pool is not None
        self.queue_pairs: int = config.queue_pairs
        self.max_immediates: int = config.max_immediates
        self.sack_bytes: int = min(config.sack_bytes, NEVER)
        # NEVER if they are unlimited.
        self.retries: int = config.linear_retries + config.exponential_retries
        self._linear_retries: int = config.linear_retries

        self.slot = picoseconds(config.slot)
        self.tick = picoseconds(config.tick)
        self.base_rtt = picoseconds(config.base_rtt)
        self.sack_delay = picoseconds(config.sack_delay)
        self.loss_delay = picoseconds(config.loss_delay)
        self.tail_delay = picoseconds(config.tail_delay)
        self.timeout = picoseconds(config.timeout)
        self.probe_interval = picoseconds(config.probe_interval)
        self.cnp_interval = picoseconds(config.cnp_interval)
        # How long after a message's last SACK its transport ACK may come.
        self.ack_delay = self.base_rtt
        if config.memory_rate:
            self.ack_delay += picoseconds(config.receive_buffer / config.memory_rate)
        # How long all of a packet's retries take.
        self.retry_span = 0
        for timeouts in range(self.retries + 1):
            self.retry_span = min(NEVER, self.retry_span + self.backoff(timeouts))
        if config.exponential_retries == UNLIMITED_RETRIES:
            self.retries = self.retry_span = NEVER

    def backoff(self, timeouts: int) -> int:
        """How long to wait for a packet that has timed out so many times (MRC 7.4.2)."""
        doublings = min(max(0, timeouts - self._linear_retries), _MOST_DOUBLINGS)
        if self.timeout > _LONGEST_BACKOFF >> doublings:
            return max(self.timeout, _LONGEST_BACKOFF)
        return self.timeout << doublings
