"""The telemetry tag, in which switches tell of the worst hop on a packet's path.

It is no part of MRC 1.0. Its layout is the expanded tag of CSIG (draft-ravi-ippm-csig-01): a
locator of 16 bits, a signal of 4, a value of 20 and 8 spare. `frames` puts it after the Ethernet
addresses. The signals' numbers and units are our own, and match p4src/telemetry.p4.
"""

from typing import NamedTuple

BANDWIDTH_UNIT = 8e6  # bits a second
DELAY_UNIT = 0.128  # microseconds
MOST_VALUE = 0xFFFFF
# Set in the bundled program's locators for a port that faces a host.
LAST_HOP = 0x8000
CUSTOM = "custom"

# Each signal's number, and the unit of its value in a plug-in's units.
SIGNALS: dict[str, tuple[int, float]] = {
    "bandwidth": (0, 1.0),
    "delay": (2, DELAY_UNIT),
    "queue": (3, 256),
    "load": (4, 1 / 4096),
    CUSTOM: (15, 1),
}
_BY_NUMBER = {number: (name, unit) for name, (number, unit) in SIGNALS.items()}


class Tag(NamedTuple):
    """What the switches wrote into one packet. The `value` of each `signal` is:

    - `bandwidth`: the least spare rate of any port on the path, in bytes a microsecond.
    - `delay`: the longest wait in one queue, in microseconds.
    - `queue`: the most bytes that it left behind in one queue.
    - `load`: the highest utilisation, as HPCC has it. 1 is a busy link with no queue, and each
      bandwidth-delay product that is queued adds 1.
    - `custom`: whatever 20 bits a P4 program of your own wrote.

    `locator` says where. The bundled program writes the switch's uSID, such as 0x2003 for spine 3,
    and adds 0x8000 if the port faces a host.
    """

    signal: str
    value: float
    locator: int

    @property
    def last_hop(self) -> bool:
        """Whether it tells of the link to the receiver, which no other path in its plane avoids."""
        return bool(self.locator & LAST_HOP)


def blank(signal: str) -> int:
    """The 48 bits with which a sender asks for a signal: its best value, and no locator."""
    return SIGNALS[signal][0] << 28 | (MOST_VALUE << 8 if signal == "bandwidth" else 0)


def read_tag(bits: int) -> Tag | None:
    """None if no switch has written to it, since that says nothing about the path."""
    name, unit = _BY_NUMBER.get(bits >> 28 & 0xF, (CUSTOM, 1))
    locator = bits >> 32 & 0xFFFF
    return (
        Tag(name, (bits >> 8 & MOST_VALUE) * unit, locator) if locator or name == CUSTOM else None
    )
