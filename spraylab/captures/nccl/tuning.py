"""What NCCL's output shows of the algorithm, protocol and channels that it used for a call."""

import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from spraylab.captures.model import KINDS_BY_NAME, POINT_TO_POINT, OperationKind
from spraylab.workload.work import Protocol, Shape, Tuning

_VARIABLE = re.compile(
    r"\bNCCL_(ALGO|PROTO|M(?:IN|AX)_NCHANNELS)(?:=| set by environment to )['\"]?([\w^,:;]{1,200})",
    re.ASCII,
)
_CHANNELS = re.compile(
    r"CCL INFO (?:(\d{1,3}) coll channels|Channel 00/(\d{2,3}) :[ \d]*$)", re.ASCII
)
_CHOICE = re.compile(
    r"(?:(?P<name>\w{1,40}): )?(?P<bytes>\d{1,20}) Bytes -> Algo (?P<algorithm>\w{1,20}) "
    r"proto (?P<protocol>\w{1,20}) "
    r"(?:time |channel\{Lo\.\.Hi\}=\{(?P<first>\d{1,3})\.\.(?P<last>\d{1,3})\})",
    re.ASCII,
)
# Older versions log numbers. Those above 1 are CollNet, NVLS or PAT, and vary with the version.
_SHAPES: dict[str, Shape] = {"tree": "tree", "0": "tree", "ring": "ring", "1": "ring"}
_PROTOCOLS: dict[str, Protocol] = {
    "ll": "ll", "0": "ll", "ll128": "ll128", "1": "ll128", "simple": "simple", "2": "simple",
}  # fmt: skip
_MOST_WAITING = 2**12


class Choice(NamedTuple):
    """A tuning, and NCCL's name for its algorithm if that is neither a ring nor a tree."""

    tuning: Tuning = Tuning()
    other_algorithm: str | None = None


def variables_in(line: str) -> dict[str, str]:
    """The tuning variables that a line of NCCL's or a shell's sets, without their `NCCL_`."""
    return dict(_VARIABLE.findall(line))


def channels_in(line: str) -> int | None:
    """How many channels a communicator has, if this line of its creation says."""
    match = _CHANNELS.search(line.rstrip())
    return (int(match[1] or match[2]) or None) if match else None


def forced(variables: Mapping[str, str], kind: OperationKind) -> Choice:
    """What the variables leave a call of this kind no choice about."""
    if kind in POINT_TO_POINT:
        return Choice()
    algorithm, protocol = (_only_value(variables.get(key, ""), kind) for key in ("ALGO", "PROTO"))
    if algorithm == "tree" and kind != "all_reduce":
        # NCCL has no other tree.
        algorithm = ""
    count = variables.get("MAX_NCHANNELS", variables.get("MIN_NCHANNELS", ""))
    return _choice(algorithm, protocol, int(count) if count.isdigit() and len(count) < 4 else 0)


def _only_value(setting: str, kind: OperationKind) -> str:
    """A setting can differ by collective, as "ring;allreduce:tree" does."""
    value = ""
    for part in filter(None, setting.lower().split(";")):
        name, _, listed = part.rpartition(":")
        if not name or KINDS_BY_NAME.get(name) == kind:
            value = listed
    return "" if "," in value or "^" in value else value


def _choice(algorithm: str, protocol: str, channels: int) -> Choice:
    shape = _SHAPES.get(algorithm.lower())
    tuning = Tuning(shape, _PROTOCOLS.get(protocol.lower()), channels if channels > 0 else None)
    return Choice(tuning, algorithm.upper() if algorithm and not shape else None)


def other_algorithms(choices: Iterable[Choice]) -> Iterator[str]:
    """For `assumed`: a clause if any call used an algorithm that is not modelled."""
    if names := sorted({choice.other_algorithm for choice in choices if choice.other_algorithm}):
        listed = ", ".join(f"number {name}" if name.isdigit() else name for name in names[:8])
        yield f"calls that used an algorithm that is not modelled ({listed}) use a ring or a tree"


class TuningLines:
    """Finds the call that each TUNING line is about.

    Rank 0 of a communicator logs these after a group of calls, with a size but no communicator.
    """

    def __init__(self) -> None:
        self.choices: dict[int, Choice] = {}
        self._waiting: defaultdict[Hashable, dict[tuple[str, int, bool], deque[int]]]
        self._waiting = defaultdict(dict)
        self._answered: set[Hashable] = set()

    def add_call(
        self, process: Hashable, number: int, kind: OperationKind, counted: int, ranks: int
    ) -> None:
        """`counted` is the call's count of elements, in bytes."""
        waiting = self._waiting[process]
        if process in self._answered or len(waiting) > _MOST_WAITING:
            self._answered.discard(process)
            waiting.clear()
        # Lines that list channels give the count in bytes, and older ones the larger buffer.
        larger = counted * (ranks if kind in ("all_gather", "reduce_scatter") else 1)
        for key in (kind, counted, True), (kind, larger, False), ("", larger, False):
            waiting.setdefault(key, deque(maxlen=_MOST_WAITING)).append(number)

    def add_line(self, process: Hashable, line: str, start: int) -> None:
        """Ignores any other record. `start` is where the record's text begins."""
        if not (match := _CHOICE.match(line, start)):
            return
        self._answered.add(process)
        kind = KINDS_BY_NAME.get(match["name"].lower(), "unknown") if match["name"] else ""
        if calls := self._waiting[process].get((kind, int(match["bytes"]), bool(match["last"]))):
            channels = int(match["last"]) - int(match["first"]) + 1 if match["last"] else 0
            self.choices[calls.popleft()] = _choice(match["algorithm"], match["protocol"], channels)
