"""Works out which collective a table of nccl-tests measured, which older versions do not say."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from spraylab.captures.model import OperationKind
from spraylab.captures.nccl.benchmark_tables import Row, Table
from spraylab.formats.source import ContentError


class _Test(NamedTuple):
    kind: OperationKind
    # Whether its rows name a reduction; None where that varies with the version.
    reduces: bool | None
    rooted: bool
    # Whether its count is one rank's share of its size.
    by_share: bool
    # Its bus bandwidth is its algorithm bandwidth times this, times (n - 1) / n; 0 if just that.
    passes: int


# By the program's name without underscores. A name comes before any that it contains.
_TESTS = {
    "allreduce": _Test("all_reduce", True, False, False, 2),
    "allgather": _Test("all_gather", False, False, True, 1),
    "reducescatter": _Test("reduce_scatter", True, False, True, 1),
    "alltoall": _Test("all_to_all", False, False, True, 1),
    "sendrecv": _Test("send", None, False, False, 0),
    "broadcast": _Test("broadcast", False, True, False, 0),
    "reduce": _Test("reduce", True, True, False, 0),
    "gather": _Test("gather", False, True, True, 1),
    "scatter": _Test("scatter", False, True, True, 1),
}
_NAME = re.compile("|".join(_TESTS))
# The table gives neither their peers nor the size of each message.
_UNSUPPORTED = {"alltoallv", "hypercube"}
# Bandwidths are printed to two places, or to fewer when they are large.
_ROUNDING, _RELATIVE_ROUNDING = 0.016, 0.002


def collective_of(table: Table, ranks: int, file_name: str) -> OperationKind:
    """`send` stands for sendrecv_perf. Raises ContentError if it cannot be told."""
    commands = set(map(_bare, table.commands))
    if table.name or (commands and commands <= _UNSUPPORTED):
        name = table.name or min(table.commands)
        if _bare(name) not in _TESTS:
            raise ContentError(f"{name}_perf does not print enough to repeat its calls")
        return _TESTS[_bare(name)].kind
    fitting = [
        name for name, test in _TESTS.items() if all(_fits(test, row, ranks) for row in table.rows)
    ]
    in_name = _NAME.findall(_bare(file_name).replace("all2all", "alltoall"))
    clues: list[Iterable[str]] = [commands, fitting, in_name]
    for clue in clues:
        if len(names := set(clue).intersection(fitting)) == 1:
            return _TESTS[names.pop()].kind
    if not fitting:
        raise ContentError(
            f"this table's counts and bandwidths are those of no known test on {ranks} ranks; "
            "are rows damaged, or `Rank` lines missing?"
        )
    kinds = [name if name == "sendrecv" else _TESTS[name].kind for name in fitting]
    raise ContentError(
        f"this table could be of {' or '.join(kinds)}; put the collective in the file's name, "
        f"as in {kinds[0]}.log"
    )


def _bare(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _fits(test: _Test, row: Row, ranks: int) -> bool:
    factor = test.passes * (ranks - 1) / ranks or 1
    error = abs(row.algorithm_bandwidth * factor - row.bus_bandwidth)
    return (
        test.reduces in (None, row.reduces)
        and test.rooted == (row.root is not None)
        and row.size == row.counted * (ranks if test.by_share else 1)
        and error <= _ROUNDING + _RELATIVE_ROUNDING * row.bus_bandwidth
    )
