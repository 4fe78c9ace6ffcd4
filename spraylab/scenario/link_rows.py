"""The rows of `topology.links`, as people write them."""

import re
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, TypeAdapter, ValidationError, WithJsonSchema

from spraylab.base.errors import shown
from spraylab.fabric.cabling import Cable, is_host
from spraylab.formats import units
from spraylab.scenario.fields import Rate, Time

# So that a run's own scenario, which has them all, stays small enough to be read again.
MAX_ROWS = 25_000
_EXAMPLE = "write two ends, and perhaps a rate and a delay, as in [h0, left, 100Gbps, 1us]"
# In a row written as text, for a rate that is left to `link_rate`.
_USUAL = "~"
_RATE, _TIME = TypeAdapter[float](Rate), TypeAdapter[float](Time)


def _end(given: object) -> str:
    # A hyphen parts the ends in a link's name.
    name = str(given).strip().lower().replace("-", "_")
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,23}", name) or re.fullmatch(r"all|p\d+", name):
        raise ValueError(
            f"{shown(str(given))} cannot name a host or switch. A name starts with a letter and "
            "has up to 24 letters, digits and underscores; `all` and such as `p0` are taken"
        )
    return f"h{int(name[1:])}" if is_host(name) else name


def _quantity(kind: TypeAdapter[float], given: object) -> float | None:
    try:
        return None if given in (None, _USUAL) else kind.validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(problem.get("ctx", {}).get("error") or problem["msg"]) from None


def read_row(given: object) -> Cable:
    """From a list, or from text whose words are the same. Raises ValueError."""
    if isinstance(given, Cable):
        return given
    words = given.replace(",", " ").split() if isinstance(given, str) else given
    if not isinstance(words, list | tuple) or not 2 <= len(words) <= len(Cable._fields):
        raise ValueError(_EXAMPLE)
    one, other, rate, delay = [*words, None, None][:4]
    return Cable(_end(one), _end(other), _quantity(_RATE, rate), _quantity(_TIME, delay))


def _written(cable: Cable) -> str:
    rate = _USUAL if cable.rate is None else units.format_rate(cable.rate)
    delay = "" if cable.delay is None else units.format_time(cable.delay)
    return f"{cable.one} {cable.other} {rate} {delay}".rstrip(f" {_USUAL}")


Row = Annotated[
    Cable,
    PlainValidator(read_row),
    PlainSerializer(_written),
    WithJsonSchema({"type": ["array", "string"]}),
]
