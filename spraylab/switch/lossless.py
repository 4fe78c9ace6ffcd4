"""Priority flow control, in the embedded switch's queues. P4 cannot pause a port."""

from typing import NamedTuple


class Pfc(NamedTuple):
    """A neighbour is paused once so many of its bytes wait in data queues; resumed at so few."""

    pause: int
    resume: int
