"""What `spraylab calibrate` prints."""

import statistics
from pathlib import Path

from rich.console import Console

from spraylab.formats.units import format_size
from spraylab.report.text import say, table
from spraylab.studies.calibration.study import Calibration


def print_calibration(found: Calibration, out: Path, console: Console) -> None:
    """Each file's rows, and then the costs and the errors that are left."""
    for (file,), own in found.rows.group_by("file", maintain_order=True):
        rows = [
            [
                row["operation"],
                format_size(row["size"]),
                row["recorded_us"],
                row["replayed_us"],
                f"{row['error']:+.0%}",
                "fitted" * row["fitted"],
            ]
            for row in own.iter_rows(named=True)
        ]
        headings = ["", "size", "recorded (µs)", "replayed (µs)", "error", ""]
        console.print(table(Path(file).name, headings, rows))
        say(console, f"Replayed on {_listed(found.topologies[Path(file).name])}.\n", style="dim")
    say(console, "The files do not state the fabric. If that is wrong, give it with --set.")
    say(console, f"Costs: {_listed(found.costs)}.")
    for fitted, label in ((True, "fitted"), (False, "not fitted")):
        if errors := found.errors(fitted).to_list():
            median, worst = statistics.median(errors), max(errors)
            line = f"On the {len(errors)} rows that were {label}, the median error is {median:.1%}"
            say(console, f"{line} and the worst {worst:.0%}.", style="" if fitted else "bold")
    say(console, f"Use them with --set costs={out}")


def _listed(keys: dict[str, object]) -> str:
    return ", ".join(f"{key} {value}" for key, value in keys.items())
