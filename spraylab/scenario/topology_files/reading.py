"""Recognises another simulator's topology file by its content."""

from pathlib import Path
from typing import Any

from spraylab.formats.source import Source
from spraylab.formats.yaml_document import Document, KeyPath
from spraylab.scenario.topology_files import htsim, ns3


def read_foreign(path: Path, document: Document, under: KeyPath) -> dict[str, Any] | None:
    """The keys of a `topology`, or None if the file may be YAML. Raises SpraylabError."""
    # A pipe can be read only once.
    if not path.is_file():
        return None
    source = Source(path)
    for kind in (htsim, ns3):
        if kind.recognises(source):
            keys, notes = kind.read(source)
            document.read_text("{}", str(path), under)
            document.warnings += [f"{path}: {note}" for note in notes]
            return dict(keys)
    return None
