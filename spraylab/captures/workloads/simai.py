"""SimAI's workloads: for each layer, the compute and collective of three parts of an iteration."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from spraylab.base.errors import counted
from spraylab.captures.model import (
    KINDS_BY_NAME,
    MAX_RANKS,
    Hints,
    Operation,
    OperationKind,
    Timeline,
    Trace,
)
from spraylab.captures.traces.fields import MAX_OPERATIONS, microseconds, whole, wrong
from spraylab.captures.traces.left_out import LeftOut, Omission
from spraylab.captures.traces.waits import ORIGIN, Waits, as_entry, later, latest
from spraylab.captures.workloads.parallelism import NOTHING_SENT, RANK_ORDER, Layout, expand
from spraylab.formats.source import ContentError, Source, only_source

_START = re.compile(
    r"\s*(?:HYBRID_[A-Z_]+|MICRO|DATA|MODEL|DISTRIBUTED_INFERENCE)\b.*\s+\d+\s+\S+\s+-?\d+\s+"
    r"[\d.]+\s+[A-Z_]+\s|\s*HYBRID_TRANSFORMER\w*\s+model_parallel_NPU_group:"
)
_POLICIES = ("HYBRID_TRANSFORMER_FWD_IN_BCKWD", "HYBRID_TRANSFORMER", "MICRO")
_SETTING = re.compile(r"\b([A-Za-z_]{1,40})(?::\s*|\s+)(-?\d\S*)")
_COLLECTIVE = re.compile(r"(ALLREDUCE|ALLGATHER|REDUCESCATTER|ALLTOALL|BROADCAST)(_EP|_DP_EP)?")
_GROUPS = {"_EP": "ep", "_DP_EP": "ep_dp"}
_FIELDS = 12
_MAX_ROWS = MAX_OPERATIONS // 3
_PIPELINE = Omission(
    "pipeline message",
    "the file gives their size but no schedule, so the stages run side by side",
)


class _Part(NamedTuple):
    """A layer's forward pass, input gradient or weight gradient."""

    compute: float
    # As the file has it.
    name: str
    kind: OperationKind | None
    group: str
    size: int


class _Layer(NamedTuple):
    forward: _Part
    input_gradient: _Part
    weight_gradient: _Part
    # How long after each of its collectives the result can be used.
    update: float


def recognises(source: Source) -> bool:
    """Whether it starts with a policy of SimAI's, and then its settings or a count and a row."""
    return bool(_START.match(source.text_head[:1000]))


def read(sources: Sequence[Source], hints: Hints) -> Trace:
    """One iteration: forward through the layers, and then back."""
    source = only_source(sources, "a SimAI workload")
    lines = ((line, text) for line, text in source.lines() if text.strip())
    first, heading = next(lines, (1, "nothing"))
    if (policy := heading.split()[0]) not in _POLICIES:
        known = ", ".join(_POLICIES)
        raise source.error(f"its policy is {policy[:40]!r}; those read are {known}", first)
    settings = dict(_SETTING.findall(heading))
    layers = _read_layers(source, lines)
    extra = sum(len(text.split()) == _FIELDS for _, text in lines)
    calls = [part for layer in layers for part in layer[:3] if part.kind]
    left_out = LeftOut()
    with source.naming_errors(first):
        layout = _layout(settings, {call.group for call in calls})
        if layout.pipeline > 1:
            # SimAI's own count.
            left_out.add(_PIPELINE, 2 * _degree(settings, "vpp") * _degree(settings, "ga"))
        program = _Program(layout, layers)
        operations, obstacle = expand([program.operations] * layout.pipeline, layout)
    return Trace(
        ranks=layout.ranks,
        operations=operations,
        timelines=dict.fromkeys(operations, Timeline(ends={None: as_entry(program.end())})),
        obstacle=obstacle,
        by_nccl=True,
        left_out=left_out.totals(),
        assumed=(
            *_assumptions(settings, layout, extra),
            *[NOTHING_SENT] * (len(program.operations) < len(calls)),
            *left_out.clauses(),
        ),
        details={
            "rows": len(layers),
            "collectives": len(calls),
            "collectives_by_name": dict(Counter(call.name for call in calls)),
            "sum_of_sizes": sum(call.size for call in calls),
            "parallelism": vars(layout),
        },
    )


def _read_layers(source: Source, lines: Iterator[tuple[int, str]]) -> list[_Layer]:
    line, text = next(lines, (2, ""))
    layers = []
    try:
        count = whole(text.strip(), "the number of rows", _MAX_ROWS, 1)
        for line, text in islice(lines, count):  # noqa: B007 - an error names the line
            layers.append(_layer(text.split()))
        if len(layers) < count:
            raise ContentError(f"it declares {count} rows and has {len(layers)}; is it truncated?")
    except ContentError as cause:
        raise source.error(str(cause), line) from None
    return layers


def _layer(cells: list[str]) -> _Layer:
    if len(cells) != _FIELDS:
        doubt = "is it truncated?" if len(cells) < _FIELDS else "has its name a space in it?"
        raise ContentError(f"a row has {_FIELDS} fields, not {len(cells)}; {doubt}")
    return _Layer(
        _part(cells[2:5], "tp"), _part(cells[5:8], "tp"), _part(cells[8:11], "dp"), _time(cells[11])
    )


def _part(cells: list[str], group: str) -> _Part:
    time, name, size = cells
    if name == "NONE":
        return _Part(_time(time), name, None, group, 0)
    if not (match := _COLLECTIVE.fullmatch(name)):
        raise wrong(name, "a collective", "NONE or a name such as ALLGATHER or ALLTOALL_EP")
    kind, group = KINDS_BY_NAME[match[1].lower()], _GROUPS.get(match[2], group)
    # AICB writes the result of a division as it comes.
    return _Part(_time(time), name, kind, group, whole(re.sub(r"\.\d*$", "", size), "a size"))


def _time(nanoseconds: str) -> float:
    return microseconds(nanoseconds, "a row's time") / 1000


def _degree(settings: Mapping[str, str], key: str) -> int:
    return whole(settings.get(key, 1), f"`{key}`", MAX_RANKS, 1)


def _layout(settings: Mapping[str, str], groups: set[str]) -> Layout:
    tensor, expert, pipeline = (
        _degree(settings, key) for key in ("model_parallel_NPU_group", "ep", "pp")
    )
    if "all_gpus" not in settings:
        doubled = "ep_dp" in groups or ("dp" in groups and expert == 1)
        return Layout(tensor, expert, expert * (2 if doubled else 1), pipeline)
    data, rest = divmod(_degree(settings, "all_gpus"), tensor * pipeline)
    if rest:
        raise ContentError(f"`all_gpus` is no multiple of the {tensor * pipeline} in one replica")
    return Layout(tensor, expert, data, pipeline)


def _assumptions(settings: Mapping[str, str], layout: Layout, extra: int) -> Iterator[str]:
    yield RANK_ORDER
    yield "the weight gradients' collectives run beside the backward pass, in order on each group"
    if "all_gpus" not in settings:
        yield (
            f"the job's size is not given, and is taken to be {layout.ranks} ranks, the least for "
            "its groups; to change that, add `all_gpus: N` to the first line"
        )
    if settings.get("checkpoint_initiates", "0") != "0":
        yield "layers are not computed again from their checkpoints"
    if extra:
        yield f"left out {counted(extra, 'row')} after those that it declares, as SimAI does"


class _Program:
    def __init__(self, layout: Layout, layers: Sequence[_Layer]) -> None:
        self.operations: list[Operation] = []
        self._layout = layout
        self._starts: list[Waits] = []
        self._now: Waits = {ORIGIN: 0.0}
        # For each group, when the last call that nothing waits for is done.
        self._beside: dict[str, Waits] = {}
        for layer in layers:
            self._add(layer.forward, layer.update, blocks=True)
        for layer in reversed(layers):
            self._add(layer.input_gradient, layer.update, blocks=True)
            self._add(layer.weight_gradient, layer.update, blocks=False)

    def _add(self, part: _Part, update: float, blocks: bool) -> None:
        start = self._now = later(self._now, part.compute)
        if not (call := part.kind and self._layout.call(part.kind, part.size, part.group)):
            return
        # A communicator runs one call at a time.
        if before := self._beside.pop(part.group, None):
            start = latest([start, before], self._starts.__getitem__)
        done = {len(self.operations): update}
        if blocks:
            self._now = done
        else:
            self._beside[part.group] = done
        self._starts.append(start)
        self.operations.append(replace(call, **as_entry(start)._asdict()))

    def end(self) -> Waits:
        return latest([self._now, *self._beside.values()], self._starts.__getitem__)
