"""A compiled P4 program, translated once and shared by any number of switches."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from spraylab.switch.errors import ProgramError, RequestError, UnsupportedFeatureError
from spraylab.switch.patterns import pattern_of
from spraylab.switch.schema import Schema
from spraylab.switch.translate.assemble import refuse_unsupported_sections, translate
from spraylab.values import bundle

# The egress port, the priority, the egress function, then whatever else that needs. It takes the
# packet, when its slot starts, when it was queued, and how many packets its queue held then and
# holds now. It gives the frame, or only its length if it was dropped.
Packet = tuple[Any, ...]

# Frame, port and time; None for a drop.
Ingress = Callable[[bytes, int, float], Packet | None]


@dataclass(frozen=True, eq=False)
class Program:
    schema: Schema
    source: str = field(repr=False)  # the generated Python
    bind: Callable[..., Ingress]


@lru_cache(maxsize=8)
def load_program(json_text: str | bytes) -> Program:
    """Translate p4c's BMv2 JSON, or raise ProgramError."""
    try:
        return _translate(json.loads(json_text))
    except (RecursionError, IndentationError, MemoryError):
        raise UnsupportedFeatureError("a program nested this deeply") from None
    except (AttributeError, LookupError, RequestError, SyntaxError, TypeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ProgramError(f"this is not BMv2 JSON as p4c-bm2-ss writes it: {problem}") from error


@cache
def bundled_program() -> Program:
    return load_program(bundle.P4_JSON.read_bytes())


def _translate(document: Any) -> Program:
    refuse_unsupported_sections(document)
    schema = Schema(document)
    for table in schema.tables.values():
        for entry in table.constant_entries:
            pattern_of(table, entry.match, entry.priority)
    source, namespace = translate(document, schema)
    scope: dict[str, Any] = dict(namespace)
    exec(compile(source, "<P4 program>", "exec"), scope)
    return Program(schema, source, scope["bind"])
