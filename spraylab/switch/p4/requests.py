"""How a program asks the switch for copies, further passes and digests.

The front end turns each such call into a write to a register that the P4 source cannot name, so
neither back end knows of them. `switch.replication` reads it after each call, and fills it before.
"""

from enum import IntEnum

REQUESTS = "$requests"


class Cell(IntEnum):
    """The cells of that register."""

    # From the switch: the packet's `Pass`, the field list to restore, and what egress is told.
    PASS = 0
    KEPT = 1
    PORT = 2
    RID = 3
    # From the program. A session is stored with 1 added, so that 0 means none.
    SESSION = 4
    CLONE_KEEPS = 5
    AGAIN_KEEPS = 6
    DIGEST = 7
    GROUP = 8
    DROPPED = 9
    CUT = 10
    # Written by egress, and read when its clone is parsed.
    HEADER_BYTES = 11


class Pass(IntEnum):
    """v1model's `instance_type`."""

    NORMAL = 0
    INGRESS_CLONE = 1
    EGRESS_CLONE = 2
    RECIRCULATED = 4
    REPLICATED = 5
    RESUBMITTED = 6


class MeterCell(IntEnum):
    """The cells that one meter has in its register. Tokens are millionths of a packet or byte."""

    IS_SET = 0
    LAST_US = 1
    # Each followed by its burst and its tokens.
    RATE = 2
    PEAK_RATE = 5


METER_CELLS = 8
TOKEN = 10**6


def meter_register(name: str) -> str:
    """Where a meter's cells are."""
    return f"$meter {name}"


def digest_register(number: int, position: int) -> str:
    """Where one of a digest's values is, when ingress has ended."""
    return f"$digest {number} {position}"
