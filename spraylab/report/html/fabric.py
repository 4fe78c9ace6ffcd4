"""The fabric, drawn plane by plane, with its faults."""

import cmath
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from spraylab.analysis.progress import end_of_run
from spraylab.fabric.topology import Link, Node, Role, link_name, lower_first
from spraylab.report.html.chart import COLOURS, FAULT, QUIET, Chart, Json
from spraylab.runs.folder import Run

_MOST_PLANES = 8
_MOST_LINKS = 400  # in one plane
_MOST_NAMED = 8  # nodes in one tier
_NAME_WIDTH = 0.11  # as a share of a plane's
_GRAPH_DEPTH = 9
_TIERS = list(Role)
_CLOS = (
    "Each host has one link to a leaf switch in every plane, and spine switches join the leaves. "
    "In a name, p is the plane, l a leaf, s a spine and h a host."
)
_GRAPH = (
    "Each host has one link in every plane. A leaf is a switch with hosts, a spine one next to a "
    "leaf, and a core any other. Parallel links are drawn as one."
)

_Places = dict[Node, tuple[float, float]]


def fabric_chart(run: Run) -> Chart | None:
    """A large fabric is drawn in part, the planes with faults first. None if there is no link."""
    topology = run.settings.topology
    end = end_of_run(run)
    outages = [outage for outage in run.outages if outage.start <= end]
    regions = {outage.region for outage in outages}
    hit_links = {lower_first(link) for region in regions for link in region.links}
    hit_switches = {switch for region in regions for switch in region.switches}
    hit_hosts = {o.host for o in outages if o.host is not None}
    hit_planes = {plane for region in regions for plane in region.planes}
    troubled = hit_planes | {n.plane for n in hit_switches} | {link[0].plane for link in hit_links}
    planes = sorted(sorted(range(topology.planes), key=lambda p: p not in troubled)[:_MOST_PLANES])
    frames: dict[Link, int] = defaultdict(int)
    for port, sent in run.table("links").select("port", "tx").iter_rows():
        frames[lower_first(topology.port_link(port))] += sent
    if not frames:
        return None

    def is_hit(link: Link) -> bool:
        return link in hit_links or link[0].plane in hit_planes

    columns = min(2, len(planes))
    has_tiers = all(near.role is not far.role for near, far in frames)
    depth = max(_TIERS.index(link[1].role) for link in frames) + 1.4 if has_tiers else _GRAPH_DEPTH
    places: _Places = {}
    drawn: list[Link] = []
    titles = []
    for index, plane in enumerate(planes):
        left, bottom = index % columns * 1.12, -(index // columns) * depth
        own = sorted(link for link in {*frames, *hit_links} if link[0].plane == plane)
        if any(near.role is far.role for near, far in own):
            places |= _spread(own, left, bottom, depth - 1.2)
        else:
            nodes = {*(n.on_lane(0) for link in own for n in link), *hit_switches}
            places |= _place(nodes, plane, left, bottom)
        step = -(-len(own) // _MOST_LINKS)
        drawn += [link for n, link in enumerate(own) if n % step == 0 or link in hit_links]
        titles.append(
            {"x": left, "y": bottom + depth - 0.8, "text": f"<b>Plane {plane}</b>"}
            | {"xanchor": "left", "showarrow": False}
        )
    data = pl.DataFrame(
        [(link_name(link), frames.get(link, 0), is_hit(link)) for link in drawn],
        schema=["link", "frames_sent_both_ways", "faulty"],
        orient="row",
    )
    hit_nodes = hit_switches | {n for n in places if n.role is Role.HOST and n.number in hit_hosts}
    traces = [
        _links([k for k in drawn if not is_hit(k)], places, "link", QUIET, 0.7),
        _links(list(filter(is_hit, drawn)), places, "faulty link", FAULT, 1 if hit_planes else 3),
        *_nodes(places, hit_nodes),
    ]
    partial = " A fabric this large is drawn in part." * (len(drawn) < len(frames))
    return Chart(
        "The fabric",
        f"{_CLOS if topology.is_clos else _GRAPH} Links that none of the job's paths cross are "
        f"left out.{partial}",
        data,
        [trace for trace in traces if trace["x"]],
        {"xaxis": {"visible": False}, "yaxis": {"visible": False}, "annotations": titles}
        | {"margin": dict.fromkeys("tlrb", 4), "legend": {"orientation": "h", "y": 0}},
        round(50 * depth * -(-len(planes) // columns)) + 60,
    )


def _place(nodes: set[Node], plane: int, left: float, bottom: float) -> _Places:
    places: _Places = {}
    for tier, role in enumerate(_TIERS):
        row = sorted(node for node in nodes if (node.role, node.plane) == (role, plane))
        places |= {n: (left + (i + 0.5) / len(row), bottom + tier) for i, n in enumerate(row)}
    return places


def _spread(links: Sequence[Link], left: float, bottom: float, height: float) -> _Places:
    """For a graph that has no tiers: nodes lie about as far apart as their paths are long."""
    # Imported here because it is slow to load.
    import networkx as nx

    network = nx.Graph([(near.on_lane(0), far.on_lane(0)) for near, far in links])
    switches = network.subgraph(node for node in network if node.role is not Role.HOST)
    lay_out = nx.kamada_kawai_layout if len(switches) <= _MOST_LINKS else nx.spectral_layout
    found = {node: complex(*place) for node, place in lay_out(switches).items()}
    for switch in switches:
        hosts = [node for node in network[switch] if node.role is Role.HOST]
        # Hosts fan out from their leaf, away from the middle.
        outwards = cmath.phase(found[switch])
        for index, host in enumerate(hosts):
            angle = outwards + 2 * ((index + 0.5) / len(hosts) - 0.5)
            found[host] = found[switch] + cmath.rect(0.2, angle)
    return {
        node: (left + 0.5 + at.real / 2.4, bottom + height * (0.5 + at.imag / 2.4))
        for node, at in found.items()
    }


def _links(links: Sequence[Link], places: _Places, name: str, colour: str, width: float) -> Json:
    ends = [(places[a.on_lane(0)], places[b.on_lane(0)]) for a, b in links]
    x, y = ([value for a, b in ends for value in (a[axis], b[axis], None)] for axis in (0, 1))
    line = {"color": colour, "width": width, "dash": "dash" if colour == FAULT else "solid"}
    return {"x": x, "y": y, "mode": "lines", "name": name, "line": line, "hoverinfo": "skip"}


def _nodes(places: _Places, hit: set[Node]) -> list[Json]:
    traces = []
    for role, colour in zip(_TIERS, (COLOURS[5], COLOURS[0], COLOURS[2], COLOURS[3]), strict=True):
        nodes = [node for node in places if node.role is role]
        count = len({node.number for node in nodes})
        marker = {"color": colour, "symbol": "circle" if role is Role.HOST else "square"}
        shown = [node for node in nodes if node not in hit][:: -(-count // 128) or 1]
        trace = _markers(
            shown, places, role.name.lower(), marker | {"size": 10 if count <= 32 else 4}
        )
        where = {Role.HOST: "bottom center", Role.LEAF: "middle right"}.get(role, "top center")
        traces.append(
            trace | {"textposition": where} | ({"mode": "markers"} if count > _MOST_NAMED else {})
        )
    cross = {"color": FAULT, "symbol": "x", "size": 15}
    broken = _markers(
        [node for node in places if node in hit], places, "faulty switch or host", cross
    )
    named: list[tuple[float, float]] = []
    texts = []
    for x, y, text in zip(broken["x"], broken["y"], broken["text"], strict=True):
        # A name that would overprint its neighbour's is left to the hover.
        is_clear = all(y != other_y or abs(x - other_x) > _NAME_WIDTH for other_x, other_y in named)
        named += [(x, y)] * is_clear
        texts.append(text * is_clear)
    return [*traces, broken | {"textposition": "top center", "text": texts}]


def _markers(nodes: Sequence[Node], places: _Places, name: str, marker: Json) -> Json:
    return {
        "x": [places[node][0] for node in nodes],
        "y": [places[node][1] for node in nodes],
        "text": list(map(str, nodes)),
        "hovertext": list(map(str, nodes)),
        "textfont": {"size": 10},
        "mode": "markers+text",
        "hoverinfo": "text",
        "name": name,
        "marker": marker,
    }
