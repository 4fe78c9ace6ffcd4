"""The topology files of the ns-3 simulators of HPCC, ASTRA-sim and SimAI.

The first line counts nodes, switches and links, the second lists the switches, and then each link
is `A B RATE DELAY ERROR_RATE`. SimAI's first line also has GPUs a server and NVSwitches.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from spraylab.base.errors import counted, shown
from spraylab.fabric.cabling import Cable
from spraylab.formats import units
from spraylab.formats.source import ContentError, Source
from spraylab.scenario.link_rows import MAX_ROWS, read_row

_FIRST_LINE = re.compile(r"\d{1,9}( \d{1,9}){2}|\d{1,9}( \d{1,9}){4} \S+", re.ASCII)

_Lines = Iterator[tuple[int, list[str]]]
_Links = dict[tuple[int, int], Cable]


def recognises(source: Source) -> bool:
    """Whether its first line is the counts."""
    first = next(filter(None, map(_words, source.text_head.splitlines())), [])
    return bool(_FIRST_LINE.fullmatch(" ".join(first)))


def read(source: Source) -> tuple[dict[str, Any], list[str]]:
    """The keys of the fabric, and warnings. A switch is named `s` and its id."""
    lines = ((line, words) for line, text in source.lines() if (words := _words(text)))
    line, first = next(lines)
    counts = [int(word) for word in first[:5]]
    if len(first) == 3:
        counts[1:1] = 1, 0
    nodes, gpus, nvswitches, switches, declared = counts
    if max(nodes, declared) > 2 * MAX_ROWS:
        raise source.error(f"over the limit of {MAX_ROWS:,} links", line)
    line, listed = next(lines, (line, []))
    with source.naming_errors(line):
        ids = [_node(word, nodes) for word in listed]
        if not len(ids) == len(set(ids)) == nvswitches + switches:
            raise ContentError(f"expected the ids of {nvswitches + switches} different switches")
    hosts = sorted(set(range(nodes)) - set(ids))
    names = {own: f"h{n}" for n, own in enumerate(hosts)} | {own: f"s{own}" for own in ids}
    links, notes = _links(source, lines, names, declared)
    inside = {pair: links.pop(pair) for pair in list(links) if set(pair) & set(ids[:nvswitches])}
    keys: dict[str, Any] = {"hosts": len(hosts), "links": list(links.values())}
    if hosts != list(range(len(hosts))):
        keys["host_ids"] = hosts
    return keys | (_scale_up(list(inside.values()), gpus) if inside else {}), notes


def _words(text: str) -> list[str]:
    return text.partition("#")[0].split()


def _node(word: str, nodes: int) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", word) or int(word) >= nodes:
        raise ContentError(f"{shown(word)} is not one of the nodes, 0 to {nodes - 1}")
    return int(word)


def _links(
    source: Source, lines: _Lines, names: dict[int, str], declared: int
) -> tuple[_Links, list[str]]:
    links: _Links = {}
    rows = lossy = 0
    for line, words in islice(lines, declared):
        with source.naming_errors(line, ValueError):
            if len(words) != 5:
                raise ValueError("expected a link such as '0 320 100Gbps 1000ns 0'")
            one, other = sorted(_node(word, len(names)) for word in words[:2])
            links[one, other] = read_row([names[one], names[other], *words[2:4]])
            lossy += units.parse_share(words[4]) > 0
        rows += 1
    if rows < declared:
        raise source.error(f"it declares {declared} links and has {rows}; is it truncated?")
    notes = []
    if extra := sum(words[0].isdecimal() for _, words in lines):
        notes.append(
            f"left out {counted(extra, 'row')} after the links that it declares, as ns-3 does"
        )
    if repeats := rows - len(links):
        notes.append(f"{counted(repeats, 'pair')} of nodes came twice, and each is one link")
    if lossy:
        notes.append(f"left out the error rate of {counted(lossy, 'link')}; add link-loss faults")
    return links, notes


def _scale_up(cables: list[Cable], gpus: int) -> dict[str, Any]:
    """A GPU's links to its NVSwitches are its scale-up network, and a copy crosses two."""
    own = [cable for cable in cables if "h0" in cable[:2]] or cables[:1]
    return {
        "gpus_per_node": gpus,
        "scale_up_rate": units.format_rate(sum(cable.rate or 0 for cable in own)),
        "scale_up_latency": units.format_time(2 * (own[0].delay or 0)),
    }
