"""What an engine reports while it runs."""

from collections.abc import Callable
from typing import NamedTuple


class Progress(NamedTuple):
    stage: str
    share: float = 0.0
    time_us: float = 0.0
    # Something that the user should read once, such as which switch was chosen.
    note: str | None = None


OnProgress = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """The default listener."""
