"""Text and tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text


def plain(text: object, style: str = "") -> Text:
    """A user's text stays text: no markup, and no control codes for the terminal."""
    safe = (c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))
    return Text("".join(safe), style)


def table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    result = Table(title=plain(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD)
    for position, heading in enumerate(headings):
        result.add_column(plain(heading), justify="right" if position else "left", overflow="fold")
    for row in rows:
        result.add_row(*(item if isinstance(item, Text) else plain(cell(item)) for item in row))
    return result


def cell(value: object) -> object:
    if value is None:
        return "-"
    return f"{value:,.1f}" if isinstance(value, float) else value
