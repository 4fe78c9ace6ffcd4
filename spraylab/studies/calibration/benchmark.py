"""Replays the rows of one file of nccl-tests."""

import math
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from spraylab.base.errors import SpraylabError
from spraylab.base.grouping import grouped
from spraylab.captures.model import Hints, Operation, Trace
from spraylab.captures.reading import read_capture
from spraylab.engines.running import simulated_summary
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.loading import load_scenario
from spraylab.formats.units import bytes_per_us, format_rate
from spraylab.scenario.costs import CostsSpec
from spraylab.scenario.overrides import listed

_LINK_RATES = (25e9, 50e9, 100e9, 200e9, 400e9, 800e9, 1600e9)
_NODES_A_LEAF = 32
# One node sends no packets, so its rows are quick to replay at so many times the size.
_ONE_NODE_REACH = 64


class Benchmark:
    """One file of nccl-tests, and the fabric that it is replayed on."""

    def __init__(self, path: Path, settings: Iterable[str] = ()) -> None:
        trace = read_capture(path, Hints())
        if not (isinstance(trace, Trace) and trace.is_benchmark and trace.ranks):
            raise SpraylabError(f"{path} is {trace.format}, not the output of nccl-tests")
        self.path, self.ranks = path, trace.ranks
        # Where each rank has its own record, a row is several operations.
        self.rows = list({own.step: own for own in trace.operations[0] if own.duration}.values())
        if not self.rows:
            raise SpraylabError(f"{path} has no row with both a size and a time")
        gpus = trace.gpus_per_node or 1
        nodes = self.ranks // gpus
        own = ["topology.planes=1", "topology.cabling=rail-aligned", "packet_log=false"]
        own += [f"topology.hosts={self.ranks}", f"topology.link_rate={self._link_rate(gpus)}"]
        own += [f"topology.hosts_per_leaf={min(nodes, _NODES_A_LEAF)}"]
        # One row is enough to check the settings.
        own += [f"traffic.steps={self.rows[0].step}"]
        self._scenario = load_scenario(path, [*own, *listed(settings)])
        self.topology = self._scenario.topology.model_dump(exclude_defaults=True)

    def size(self, row: Operation) -> int:
        """As nccl-tests prints it."""
        return row.size * (self.ranks if row.kind in ("all_gather", "gather") else 1)

    def up_to(self, rows: Sequence[Operation], size: int) -> list[Operation]:
        """Those that are no slower to replay than one of this size is on several nodes."""
        is_one_node = self._scenario.topology.gpus_per_node == self.ranks
        return [row for row in rows if self.size(row) <= size * _ONE_NODE_REACH**is_one_node]

    def _link_rate(self, gpus: int) -> str:
        """The slowest usual NIC that could have carried every row."""
        outside = 1 - gpus / self.ranks
        shares = {"all_reduce": 2 * outside / gpus, "all_to_all": outside}
        needed = max(
            self.size(row) * shares.get(row.kind, outside / gpus) / (row.duration or math.inf)
            for row in self.rows
        )
        enough = (rate for rate in _LINK_RATES if bytes_per_us(rate) >= needed)
        return format_rate(next(enough, _LINK_RATES[-1]) if needed else 400e9)

    def replay(self, rows: Sequence[Operation], costs: CostsSpec) -> list[dict[str, Any]]:
        """Those rows' phases, from the summary of one run."""
        if not rows:
            return []
        item = self._scenario.traffic[0].model_copy(update={"steps": [row.step for row in rows]})
        scenario = self._scenario.model_copy(update={"traffic": [item], "costs": costs})
        summary = simulated_summary(Experiment(scenario))
        if not summary["completed"]:
            raise SpraylabError(f"the replay of {self.path} did not finish: {summary['stopped']}")
        # A row that is several calls, as among split groups, is as slow as the slowest.
        by_row = grouped((phase["name"].split()[1], phase) for phase in summary["phases"])
        return [max(by_row[str(row.step)], key=itemgetter("replayed_us")) for row in rows]
