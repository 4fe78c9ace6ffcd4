"""The flow files of HPCC's ns-3 simulator and its heirs: a count, and then a row for each flow."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from spraylab.base.errors import counted
from spraylab.captures.flows.limits import MAX_FLOW_BYTES, MAX_START_US, TOO_LARGE, TOO_LATE
from spraylab.captures.model import MAX_RANKS, Flows, Hints
from spraylab.formats.source import ContentError, Source, only_source
from spraylab.workload.work import MAX_MESSAGES, Transfer

_COUNT = re.compile(r"\d{1,18}", re.ASCII)
# Source, destination, priority, port, bytes, and the start in seconds.
_ROW = re.compile(
    r"(\d{1,18}) (\d{1,18}) \d+ \d+ (\d{1,18}) ((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)", re.ASCII
)


def recognises(source: Source) -> bool:
    """Whether it starts with a count and a row of six numbers."""
    count, row, *_ = *islice(filter(None, map(_plain, source.text_head.splitlines())), 2), "", ""
    return bool(_COUNT.fullmatch(count) and _ROW.fullmatch(row))


def read(sources: Sequence[Source], hints: Hints) -> Flows:
    """As many flows as the file declares. Time starts with the first of them."""
    source = only_source(sources, "a list of flows")
    lines = ((line, plain) for line, text in source.lines() if (plain := _plain(text)))
    line, count = next(lines, (1, ""))
    if not _COUNT.fullmatch(count) or not 0 < int(count) <= MAX_MESSAGES:
        raise source.error(f"expected the number of flows, from 1 to {MAX_MESSAGES:,}", line)
    flows = []
    for line, text in islice(lines, int(count)):
        try:
            flows.append(_flow(text))
        except ContentError as error:
            raise source.error(str(error), line) from None
    if len(flows) < int(count):
        raise source.error(f"it declares {count} flows and has {len(flows)}; is it truncated?")
    first = min(flow.at for flow in flows)
    extra = sum(bool(_ROW.fullmatch(text)) for _, text in lines)
    used = {end for flow in flows for end in flow[:2]}
    return Flows(
        ranks=max(used) + 1,
        transfers=[flow._replace(at=round(flow.at - first, 6)) for flow in flows],
        count=len(flows),
        by_node_id=True,
        assumed=tuple(_assumptions(first, extra)),
        details={"hosts_used": len(used), "first_start_us": first, "undeclared_rows": extra},
    )


def _plain(text: str) -> str:
    return " ".join(text.partition("#")[0].split())


def _flow(text: str) -> Transfer:
    if not (row := _ROW.fullmatch(text)):
        raise ContentError("expected a flow such as '2 1 3 100 200000 2.0'; is it truncated?")
    sender, receiver, size, start = int(row[1]), int(row[2]), int(row[3]), float(row[4]) * 1e6
    if sender == receiver or max(sender, receiver) >= MAX_RANKS:
        raise ContentError(f"a flow joins two different nodes, each below {MAX_RANKS:,}")
    if size > MAX_FLOW_BYTES:
        raise ContentError(f"its size is {TOO_LARGE}")
    if start > MAX_START_US:
        raise ContentError(f"its start is {TOO_LATE}")
    return Transfer(sender, receiver, size, at=start)


def _assumptions(first: float, extra: int) -> Iterator[str]:
    if first:
        yield f"time counts from the first flow's start, which the file puts at {first / 1e6:g} s"
    if extra:
        yield f"left out {counted(extra, 'row')} after the flows that it declares, as ns-3 does"
    yield "priorities are ignored"
