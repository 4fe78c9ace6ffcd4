"""Joins the ranks' separate records into the calls that they made together."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from spraylab.base.grouping import grouped
from spraylab.captures.matching.clocks import Clocks, Records
from spraylab.captures.matching.collective import MismatchError, collective, is_uneven
from spraylab.captures.matching.entries import RankEntries
from spraylab.captures.matching.order import in_execution_order
from spraylab.captures.model import MAX_RANKS, POINT_TO_POINT, Operation, Timeline, Trace
from spraylab.captures.traces.dependencies import DependencyBudget
from spraylab.formats.source import first_few
from spraylab.workload.work import MAX_MESSAGES, Call, PhaseEntry, Tuning

# Calls that match by their order: the group's name, its ranks, and whether those are a send's ends.
_Series = tuple[str, Sequence[int], bool]
_AT_ONCE = PhaseEntry()


class Matched(NamedTuple):
    """A trace as its ranks ran it together."""

    # None, if no two ranks communicate.
    calls: list[Call]
    # What had to be assumed to make them.
    assumed: list[str]
    # The computing that some ranks did after their calls.
    endings: dict[int, PhaseEntry]
    # From when the first rank began to when the last one ended, if the trace has clocks.
    recorded: float | None


def match_calls(trace: Trace, ranks: int, steps: Collection[int] | None) -> Matched:
    """Of these `steps`, or of all."""
    if not 1 <= ranks <= MAX_RANKS:
        raise ValueError(f"a job has 1 to {MAX_RANKS} ranks, not {ranks}")
    matcher = _Matcher(trace.operations, ranks)
    matcher.sort_into_series(matcher.choose_steps(steps))
    matcher.make_calls()
    return matcher.link(trace.timelines)


def timed_calls(trace: Trace) -> Iterator[tuple[Call, Records, dict[int, float]]]:
    """Each call, its ranks' records, and when those that have a clock entered it."""
    matcher = _Matcher(trace.operations, trace.ranks or max(trace.operations) + 1)
    matcher.sort_into_series(matcher.choose_steps(None))
    matcher.make_calls()
    return matcher.entry_times(trace.timelines)


class _Matcher:
    def __init__(self, operations: Mapping[int, Sequence[Operation]], ranks: int) -> None:
        self._operations = dict(sorted(operations.items()))
        self._everyone = range(ranks)
        self._check_ranks(list(operations))
        # For each series and recorded rank, the positions of that rank's operations.
        self._series = defaultdict[_Series, defaultdict[int, list[int]]](lambda: defaultdict(list))
        self._calls: list[Call] = []
        self._records: list[Records] = []
        self._priorities: list[int] = []
        # For each rank, by the position of its operation: the call, and the number of its series.
        self._matched: dict[int, dict[int, tuple[int, int]]] = {rank: {} for rank in operations}
        self._steps: Collection[int] | None = None
        # For each rank without records, the series that it is in, and whom it imitates in each.
        self._imitated: defaultdict[int, dict[int, int]] = defaultdict(dict)
        self._messages = 0
        self._assumed: list[str] = []
        self._guesses: Counter[str] = Counter()
        self._budget = DependencyBudget()

    def _check_ranks(self, ranks: Sequence[int]) -> None:
        for rank in ranks:
            if rank not in self._everyone:
                raise ValueError(
                    f"the trace has a rank {rank}, but the job has {len(self._everyone)} ranks"
                )

    def _spend(self, messages: int) -> None:
        self._messages += messages
        if self._messages > MAX_MESSAGES:
            raise ValueError(
                f"replaying the trace on {len(self._everyone)} ranks takes over "
                f"{MAX_MESSAGES:,} messages; use fewer steps or ranks"
            )

    def choose_steps(self, steps: Collection[int] | None) -> Collection[int] | None:
        by_rank = [{o.step for o in ops if o.step is not None} for ops in self._operations.values()]
        by_rank = [of_rank for of_rank in by_rank if of_rank]
        known = sorted(set[int]().union(*by_rank))
        if steps is not None:
            self._check_steps(steps, known)
            by_rank = [chosen for of_rank in by_rank if (chosen := of_rank.intersection(steps))]
            known = sorted(set(steps))
        # Matching by order would pair one rank's first step with another's second.
        first = max(map(min, by_rank), default=None)
        if first is None or first == known[0]:
            return None if steps is None else set(steps)
        if any(max(of_rank) < first for of_rank in by_rank):
            raise ValueError("the ranks' traces have no step in common; give those of one step")
        self._assumed.append(f"steps before {first}, which not all ranks recorded, are left out")
        return {step for step in known if step >= first}

    @staticmethod
    def _check_steps(steps: Collection[int], known: Sequence[int]) -> None:
        if not known:
            raise ValueError("the trace marks no steps, so none can be chosen")
        if unknown := sorted(set(steps).difference(known)):
            listing = ", ".join(
                map(str, known if len(known) <= 40 else [*known[:39], "...", known[-1]])
            )
            raise ValueError(
                f"the trace has no calls in step {unknown[0]}; its steps are {listing}"
            )

    def sort_into_series(self, steps: Collection[int] | None) -> None:
        self._steps = steps
        # Hashing a large group for every operation would be slow.
        groups: dict[int, Sequence[int]] = {id(None): self._everyone}
        series_of: dict[tuple[str, int], defaultdict[int, list[int]]] = {}
        for rank, operations in self._operations.items():
            for position, operation in enumerate(operations):
                if steps is not None and operation.step not in steps:
                    continue
                name, identity = operation.group_name, id(operation.group)
                if identity not in groups:
                    groups[identity] = self._checked_group(operation.group or ())
                if operation.kind in POINT_TO_POINT:
                    if ends := self._ends(rank, operation, groups[identity]):
                        self._series[name, ends, True][rank].append(position)
                    continue
                if (name, identity) not in series_of:
                    series_of[name, identity] = self._series[name, groups[identity], False]
                series_of[name, identity][rank].append(position)

    def _checked_group(self, group: tuple[int, ...]) -> Sequence[int]:
        self._check_ranks(group)
        if len(group) == len(self._everyone) and group == tuple(self._everyone):
            return self._everyone
        return group

    def _ends(
        self, rank: int, operation: Operation, group: Sequence[int]
    ) -> tuple[int, int] | None:
        peer = operation.peer
        if peer is None and len(group) == 2:
            peer = group[0] if group[1] == rank else group[1]
        if peer is None:
            self._guesses["sends and receives whose other end is not recorded are left out"] += 1
            return None
        self._check_ranks([peer])
        if peer == rank:
            return None
        return (rank, peer) if operation.kind == "send" else (peer, rank)

    def make_calls(self) -> None:
        # Counted first, so that too large a job is refused before anything is built.
        for (_, group, _), positions in self._series.items():
            self._spend(len(group) * max(map(len, positions.values())) if len(group) > 1 else 0)
        for number, ((name, group, is_pair), positions) in enumerate(self._series.items()):
            if is_pair:
                self._make_sends(number, group, positions)
            elif len(group) > 1:
                self._make_collectives(number, name, group, positions)
            else:
                continue
            model = next(iter(positions))
            for rank in group:
                if rank not in self._operations:
                    self._imitated[rank][number] = model
        if not self._calls and self._guesses:
            raise ValueError(f"no call is left to replay: {'; '.join(self.assumptions())}")

    def _add(self, call: Call, series: int, positions: Mapping[int, int]) -> None:
        for rank, position in positions.items():
            self._matched[rank][position] = len(self._calls), series
        self._calls.append(call)
        self._records.append({rank: self._operations[rank][at] for rank, at in positions.items()})
        self._priorities.append(max(positions.values()))

    def _make_collectives(
        self, series: int, name: str, group: Sequence[int], positions: Mapping[int, list[int]]
    ) -> None:
        place_of = {rank: place for place, rank in enumerate(group)}
        if stranger := positions.keys() - place_of.keys():
            raise ValueError(
                f"rank {min(stranger)} records a call of a group that it is not in "
                f"(ranks {first_few(group)})"
            )
        positions = self._in_common(group, positions)
        counts = [len(positions.get(rank, ())) for rank in group if rank in self._operations]
        if cut := max(counts) - min(counts):
            self._guesses[
                "the ranks' records end at different points, and are cut to the common part"
            ] += cut
        for index in range(min(counts)):
            places = {rank: of_rank[index] for rank, of_rank in positions.items()}
            records = {rank: self._operations[rank][at] for rank, at in places.items()}
            if is_uneven(records):
                self._spend(len(group) * (len(group) - 1))
            try:
                self._add(collective(records, group, place_of, self._guesses), series, places)
            except MismatchError as cause:
                label = f"group {name!r}" if name else "the group"
                raise ValueError(
                    f"the ranks disagree on call {index + 1} of {label} (ranks {first_few(group)})"
                    f": {cause}; the files may be of different jobs or steps, or may not record "
                    "which group each call was on"
                ) from None

    def _in_common(
        self, group: Sequence[int], positions: Mapping[int, list[int]]
    ) -> Mapping[int, list[int]]:
        """Where calls are numbered, those whose numbers all recorded members have."""
        numbers = {
            rank: [self._operations[rank][at].sequence for at in positions.get(rank, ())]
            for rank in group
            if rank in self._operations
        }
        sets = list(map(set, numbers.values()))
        if any(None in own for own in sets):
            return positions
        common = set.intersection(*sets)
        if cut := len(set.union(*sets) - common):
            self._guesses["calls that only some of their ranks recorded are left out"] += cut
        return {
            rank: [at for at, number in zip(own, numbers[rank], strict=True) if number in common]
            for rank, own in positions.items()
        }

    def _make_sends(
        self, series: int, ends: Sequence[int], positions: Mapping[int, list[int]]
    ) -> None:
        source, destination = ends
        pairs = zip_longest(positions.get(source, ()), positions.get(destination, ()))
        for index, (sent, received) in enumerate(pairs):
            if sent is None and source in self._operations:
                self._guesses["receives that their sender has no record of are left out"] += 1
                continue
            if received is None and destination in self._operations:
                self._guesses["sends that their receiver has no record of still happen"] += 1
            places = {
                r: at for r, at in ((source, sent), (destination, received)) if at is not None
            }
            first, *others = (self._operations[rank][at] for rank, at in places.items())
            if others and others[0].size != first.size:
                raise ValueError(
                    f"the ranks disagree on send {index + 1} from rank {source} to rank "
                    f"{destination}: {first.size} B are sent, but {others[0].size} B received; "
                    "the files may be of different jobs or steps"
                )
            self._add(Call("send", ends, first.size, step=first.step), series, places)

    def entry_times(
        self, timelines: Mapping[int, Timeline]
    ) -> Iterator[tuple[Call, Records, dict[int, float]]]:
        clocks = Clocks(timelines, self._records, self._replayed_steps())
        for call, records in zip(self._calls, self._records, strict=True):
            starts = ((rank, own.start) for rank, own in records.items())
            yield call, records, {r: clocks.elapsed(r, at) for r, at in starts if at is not None}

    def link(self, timelines: Mapping[int, Timeline]) -> Matched:
        steps = self._replayed_steps()
        clocks = Clocks(timelines, self._records, steps)
        alike = grouped((tuple(models.items()), rank) for rank, models in self._imitated.items())
        passes = [(key, model) for key in alike for model in dict.fromkeys(m for _, m in key)]
        if sum(len(self._operations[model]) for _, model in passes) > MAX_MESSAGES:
            raise ValueError("too many ranks have to be imitated; give more of the ranks' files")
        entries: list[dict[int, PhaseEntry]] = [{} for _ in self._calls]
        endings = {}
        for key, model in [*((None, rank) for rank in self._operations), *passes]:
            # Who is imitated in each series, if it is not the recorded rank's own turn.
            models = dict(key or ())
            matched = {
                p: own for p, own in self._matched[model].items() if not key or own[1] in models
            }
            calls = {position: call for position, (call, _) in matched.items()}
            found = RankEntries(model, self._operations[model], calls, steps, clocks, self._budget)
            for call, series in matched.values():
                if models.get(series, model) == model:
                    ranks = alike[key] if key else [model]
                    entries[call].update(dict.fromkeys(ranks, found.by_call[call]))
            if not key and model in timelines and (ending := found.ending(timelines[model])):
                endings[model] = ending
        linked = [
            replace(
                call,
                entries={rank: of_call.get(rank, _AT_ONCE) for rank in call.group},
                recorded=clocks.span(records),
                tuning=reduce(Tuning.over, (own.tuning for own in records.values())),
            )
            for call, of_call, records in zip(self._calls, entries, self._records, strict=True)
        ]
        ordered, endings = in_execution_order(linked, self._priorities, endings)
        return Matched(ordered, self.assumptions(), endings, clocks.length)

    def _replayed_steps(self) -> Collection[int | None]:
        if self._steps is not None:
            return self._steps
        return {own.step for operations in self._operations.values() for own in operations}

    def assumptions(self) -> list[str]:
        assumed = self._assumed + [
            f"{clause} ({count} call{'s' * (count > 1)})" for clause, count in self._guesses.items()
        ]
        missing = [rank for rank in self._everyone if rank not in self._operations]
        imitating = [rank for rank in missing if rank in self._imitated]
        idle = [rank for rank in missing if rank not in self._imitated]
        if imitating:
            assumed.append(
                f"ranks without records ({first_few(imitating)}) do as a recorded member of each "
                "of their groups does"
            )
        if idle:
            assumed.append(f"ranks in no recorded call ({first_few(idle)}) do nothing")
        if imitating and any(len(group) < len(self._everyone) for _, group, _ in self._series):
            assumed.append("calls among ranks without records are unknown, and left out")
        return assumed
