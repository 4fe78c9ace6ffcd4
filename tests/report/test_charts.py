"""One run's charts as Chromium draws and saves them, against figures worked out from its tables."""

import itertools
import json
import re
import shutil
from collections import Counter, defaultdict
from typing import NamedTuple
from xml.etree import ElementTree

import polars as pl
import pytest
from playwright.sync_api import Page

from spraylab import api
from tests.report.downloads import download, rows

SVG = "{http://www.w3.org/2000/svg}"
OVERLAPPING = [
    {"kind": "switch-down", "target": "p0s1", "at": "5us"},
    {"kind": "link-down", "target": "h0-p1l0", "at": "5.5us", "until": "30us"},
    {"kind": "link-flap", "target": "h4-p2l1", "at": "6us", "until": "60us"}
    | {"down": "4us", "up": "4us"},
]
# What the browser painted for each legend entry, and for the marks of the traces of that name.
PAINT = """chart => {
  const paint = (node, how) => [node, node.parentNode].reduce(
    (text, own) => `${text} ${getComputedStyle(own).opacity}`, getComputedStyle(node)[how]);
  const look = parent => {
    const line = parent.querySelector(".js-line");
    return line ? paint(line, "stroke") : paint(parent.querySelector("path"), "fill");
  };
  const name = node => node.__data__[0].trace.name;
  return [".legend .traces", ".cartesianlayer .trace"].map(
    all => [...chart.querySelectorAll(all)].map(node => [name(node), look(node)]));
}"""


class Report(NamedTuple):
    run: api.Run
    page: Page

    def chart(self, title):
        heading = self.page.locator("h3", has_text=title)
        return self.page.locator("figure").filter(has=heading).locator(".chart")

    def traces(self, title):
        return self.chart(title).evaluate("chart => chart.data")

    def named(self, title):
        return {trace.get("name"): trace for trace in self.traces(title)}

    def titles(self):
        return self.page.locator("figure h3").all_inner_texts()

    @property
    def end(self):
        return self.run.summary["completion_us"] or self.run.facts["faults_frozen_us"]


@pytest.fixture(scope="module")
def bundled(lasting_view, default_simulation, tmp_path_factory):
    reports = {}

    def report(name):
        if name not in reports:
            run = default_simulation
            if name != "default":
                run = api.simulate(name, tmp_path_factory.mktemp(name))
            reports[name] = Report(run, lasting_view(run.path / "report.html"))
        return reports[name]

    return report


@pytest.fixture(params=["default", "hung-rank", "paper-flaps"])
def report(request, bundled):
    return bundled(request.param)


@pytest.fixture
def shown(view):
    return lambda run: Report(run, view(api.write_report(run)))


def numbers(table, *columns):
    return [tuple(float(row[column]) for column in columns) for row in table]


def assert_labels_are_apart(page):
    for chart in page.locator(".chart").all():
        boxes = chart.locator(".annotation-text, .legendtext, .textpoint text").evaluate_all(
            "all => all.map(node => [node.textContent, node.getBoundingClientRect().toJSON()])"
        )
        for (text, a), (other, b) in itertools.combinations(boxes, 2):
            across = min(a["right"], b["right"]) - max(a["left"], b["left"])
            down = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
            assert across <= 0 or down <= 0, (text, other)


def assert_goodput_is_the_payload(report):
    """Returns each plane's last rate."""
    run, traces = report.run, report.traces("Goodput by plane")
    areas = []
    for trace in traces:
        assert trace["x"][0] == 0
        assert trace["x"][-1] >= report.end - 1e-3
        bins = zip(itertools.pairwise(trace["x"]), trace["y"], strict=False)
        areas.append(sum(rate * (end - start) / 8e-3 for (start, end), rate in bins))
    assert sum(areas) == pytest.approx(run.table("hosts")["bytes_delivered"].sum(), rel=2e-3)
    frames = run.table("packets").filter(event="placed").group_by("plane").agg(pl.sum("bytes"))
    shares = frames.sort("plane")["bytes"] / frames["bytes"].sum()
    assert [area / sum(areas) for area in areas] == pytest.approx(shares.to_list(), rel=0.01)
    saved = numbers(rows(report.page, "Goodput by plane"), "plane", "goodput_gbps")
    drawn = [(plane, rate) for plane, trace in enumerate(traces) for rate in trace["y"][:-1]]
    assert sorted(saved) == sorted(drawn)
    return [trace["y"][-1] for trace in traces]


def assert_each_fault_has_its_own_losses(report):
    for index, fault in enumerate(report.run.summary["faults"]):
        title = f"{fault['kind']} {fault['target']}:"
        losses = report.run.table("losses").filter(fault=index)
        assert f"{title} {fault['packets_lost']} lost packets" in report.titles()
        traces = report.named(title)
        assert len(traces["lost"]["x"]) == fault["packets_lost"]
        assert traces["lost"]["x"] == pytest.approx(sorted(losses["sent_us"]), abs=1e-3)
        assert max(traces["arrived"]["x"]) == pytest.approx(fault["repaired_us"], abs=1e-3)
        # If the lost copy was itself a resend, the first one may have been what arrived.
        firsts = losses.filter(~pl.col("retransmission")).height
        assert len(set(traces["resent"]["y"]) & set(traces["lost"]["y"])) >= firsts
        shapes = report.chart(title).evaluate("chart => chart.layout.shapes")
        [shaded] = [shape["x1"] - shape["x0"] for shape in shapes if shape["type"] == "rect"]
        assert shaded == pytest.approx(fault["failover_us"], abs=2e-3)
        saved = [row for row in rows(report.page, title) if row["event"] == "lost"]
        key = ("source", "destination", "message", "psn", "plane")
        assert Counter(numbers(saved, *key)) == Counter(losses.select(key).rows())


def test_goodput_adds_up_to_the_payload_and_reaches_the_end(report):
    assert set(assert_goodput_is_the_payload(report)) == {0}


@pytest.mark.parametrize("name", ["default", "paper-flaps"])
def test_a_faults_chart_has_its_own_losses_and_no_others(bundled, name):
    report = bundled(name)
    assert_each_fault_has_its_own_losses(report)
    for fault in report.run.summary["faults"]:
        planes = {row[3] for row in report.named(f"{fault['target']}:")["lost"]["customdata"]}
        assert planes == {int(re.search(r"p(\d+)", fault["target"])[1])}


@pytest.mark.parametrize("log", ["full", "partial"])
def test_overlapping_faults_keep_their_losses_and_labels_apart(simulate, shown, monkeypatch, log):
    if log == "partial":
        monkeypatch.setattr("spraylab.runs.packet_log.auto.MOST_ROWS", 100)
    report = shown(simulate(faults=OVERLAPPING, traffic={"pattern": "permutation", "size": "1MB"}))
    assert report.run.packet_log == log
    assert_each_fault_has_its_own_losses(report)
    assert_labels_are_apart(report.page)


def test_no_label_overprints_another(report):
    assert report.page.locator(".annotation-text").count() >= 3
    assert_labels_are_apart(report.page)


def test_completion_times_are_those_of_the_flows(report):
    flows, traces = report.run.table("flows"), report.traces("Completion times")
    saved = rows(report.page, "Completion times")
    for index, (phase, trace) in enumerate(zip(report.run.summary["phases"], traces, strict=True)):
        own = flows.filter(phase=index)
        times = sorted((own["delivered_us"] - own["posted_us"]).drop_nulls())
        # A ring AllReduce among 8 ranks has 14 steps of 8 messages.
        planned = 112 if "all-reduce" in phase["name"] else len(times)
        assert trace["name"].startswith(phase["name"])
        assert trace["x"][1 : len(times) + 1] == pytest.approx(times, abs=1e-3)
        assert trace["y"][-1] == pytest.approx(100 * len(times) / planned)
        last = [row for row in saved if row["series"] == phase["name"]][-1:]
        assert numbers(last, "messages_delivered", "messages_planned") == [(len(times), planned)]


def test_a_hung_collective_is_a_quarter_done_even_in_an_older_run(bundled, shown, tmp_path):
    new = bundled("hung-rank")
    folder = shutil.copytree(new.run.path, tmp_path / "old")
    summary = json.loads((folder / "summary.json").read_text())
    for phase in summary["phases"]:
        del phase["messages"]
    (folder / "summary.json").write_text(json.dumps(summary))
    for report in (new, shown(api.open_run(folder))):
        traces = report.traces("Completion times")
        assert [trace["y"][-1] for trace in traces] == [100, 100, 25, 0]
        assert "all-reduce 3/4 (28 of 112 messages arrived) never ended" in report.page.inner_text(
            "main"
        )


def test_a_comparison_also_counts_messages_that_were_never_posted(bundled, view, tmp_path):
    run = bundled("hung-rank").run
    both = [run.path, shutil.copytree(run.path, tmp_path / "copy")]
    report = Report(run, view(api.write_report(both, tmp_path / "both.html")))
    share = 100 * run.table("flows").height / (4 * 112)
    assert [trace["y"][-1] for trace in report.traces("Completion times")] == [share, share]


def assert_bars_are_the_collectives(report):
    """Returns how many never ended."""
    spans = report.run.table("collectives")
    bars = [
        (round(y), start, start + length, "pattern" in trace["marker"], hover)
        for trace in report.traces("Ranks")
        if trace.get("type") == "bar"
        for y, start, length, hover in zip(
            *(trace[key] for key in ("y", "base", "x", "hovertext")), strict=True
        )
    ]
    bars = {(rank, hover.partition(":")[0]): (*rest, hover) for rank, *rest, hover in bars}
    saved = {(int(row["rank"]), row["phase_name"]): row for row in rows(report.page, "Ranks")}
    assert len(bars) == len(saved) == spans.height
    for rank, name, start, end in spans.select("rank", "name", "start_us", "end_us").rows():
        *edges, is_hatched, hover = bars[rank, name]
        assert edges == pytest.approx([start, end or report.end], abs=2e-3)
        assert is_hatched == hover.endswith("never left") == (end is None)
        assert hover.count("µs") == 1 + (end is not None)
        assert saved[rank, name]["end_us"] == ("" if end is None else str(round(end, 3)))
    return spans["end_us"].null_count()


def test_a_bar_is_a_ranks_phase_and_is_open_if_that_never_ended(report):
    assert assert_bars_are_the_collectives(report) == (0 if report.run.summary["completed"] else 7)


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"time_limit": "30us"}, "the time limit of 30 µs was reached"),
        (
            {"faults": [{"kind": "nic-stall", "target": "h1", "at": "10us"}]},
            "h5 could not write to h1, because it ran out of retries",
        ),
    ],
    ids=["time-limit", "failure"],
)
def test_other_unfinished_runs_say_why_and_end_at_zero(simulate, shown, keys, reason):
    report = shown(simulate(traffic={"pattern": "permutation", "size": "2MB", "repeat": 2}, **keys))
    assert report.page.inner_text("h1") == f"Did not finish: {reason}."
    assert set(assert_goodput_is_the_payload(report)) == {0}
    assert assert_bars_are_the_collectives(report) > 0
    delivered = report.run.table("flows").drop_nulls("delivered_us")
    expected = [100 * delivered.filter(phase=phase).height / 8 for phase in (0, 1)]
    assert [trace["y"][-1] for trace in report.traces("Completion times")] == expected
    assert max(expected) < 100
    assert report.traces("port and time")[0]["x"][-1] == pytest.approx(report.end, abs=1e-3)


def assert_legends_match(report):
    for title in ("Ranks", "Completion times", "Goodput by plane"):
        legend, drawn = report.chart(title).evaluate(PAINT)
        assert len({look for _, look in legend}) == len(legend) > 0
        for name, look in legend:
            assert {own for other, own in drawn if other == name} == {look}, (title, name)


def test_a_legend_has_the_colours_that_are_drawn(bundled, simulate, shown):
    assert_legends_match(bundled("default"))
    names = [f"job {letter}" for letter in "abcdefghijklmnopqrst"]
    report = shown(simulate(traffic=[{"pattern": "send", "size": "9kB", "job": n} for n in names]))
    assert [trace["name"] for trace in report.traces("Completion times")] == names
    assert_legends_match(report)


def test_the_heat_map_has_every_sample_and_covers_the_run(report):
    [heat] = report.traces("port and time")
    edges, interval = heat["x"], report.run.scenario.sample_interval
    assert (edges[0], edges[-1]) == pytest.approx((0, report.end), abs=1e-3)
    samples = defaultdict(list)
    for port, time, size in report.run.table("ports")["port", "time_us", "queue_bytes"].rows():
        samples[port].append((time + 0.01, size / 1e3))
    for port, values in zip(heat["y"], heat["z"], strict=True):
        expected = [
            sum(size for time, size in samples[port] if start <= time < end)
            * interval
            / (end - start)
            for start, end in itertools.pairwise(edges[:-1])
        ]
        assert values[:-1] == pytest.approx(expected, rel=2e-3, abs=1e-3)
    saved = rows(report.page, "port and time")
    assert [row["port"] for row in saved] == [port for port in heat["y"] for _ in edges[1:]]
    assert [float(row["mean_queue_kb"]) for row in saved] == list(itertools.chain(*heat["z"]))
    assert any(float(row["mean_queue_kb"]) == 0 for row in saved)


def test_the_hottest_cells_are_the_summarys_hot_ports_and_hover_names_them(bundled):
    report = bundled("default")
    phases, [heat] = report.run.summary["phases"], report.traces("port and phase")
    for index in (0, 2, 4):
        column = [values[index] for values in heat["z"]]
        assert heat["y"][column.index(max(column))] == phases[index]["hot_port"]
    phase = phases[2]
    middle = (phase["start_us"] + phase["end_us"]) / 2
    for title, across in (
        ("port and time", middle / report.end),
        ("port and phase", 2.5 / len(phases)),
    ):
        ports, area = report.traces(title)[0]["y"], report.chart(title).locator(".nsewdrag")
        box, down = area.bounding_box(), (ports.index(phase["hot_port"]) + 0.5) / len(ports)
        area.hover(position={"x": box["width"] * across, "y": box["height"] * down})
        lines = report.chart(title).locator(".hovertext tspan.line")
        lines.first.wait_for()
        port, *rest = lines.all_text_contents()
        assert port.startswith(phase["hot_port"])
        assert phase["name"] in rest
        start, end = re.search(r"([\d.]+) to ([\d.]+) µs", " ".join(rest)).groups()
        assert float(start) - 1 < middle < float(end) + 1


def test_the_hot_ports_line_has_its_samples(report):
    ports = report.run.table("ports")
    totals = dict(ports.group_by("port").agg(pl.sum("queue_bytes")).rows())
    traces = report.traces("hot port")
    assert totals[traces[0]["name"]] == max(totals.values())
    for trace in traces:
        queued = ports.filter(pl.col("queue_bytes") > 0, port=trace["name"])
        steps = [(x, y) for x, y in zip(trace["x"][:-1], trace["y"][:-1], strict=True) if y]
        assert [x for x, _ in steps] == pytest.approx(queued["time_us"].to_list(), abs=2.4)
        assert [y for _, y in steps] == pytest.approx((queued["queue_bytes"] / 1e3).to_list())
        assert trace["x"][-1] == pytest.approx(report.end, abs=1e-3)


def test_every_chart_saves_as_vectors_and_as_tidy_numbers(bundled):
    report = bundled("default")
    assert [title.split(":")[0] for title in report.titles()] == [
        "Goodput by plane", "The fabric", "switch-down p2s1", "link-down h6-p1l1",
        "Recorded against replayed", "Queues by port and phase", "Queues by port and time",
        "Queue at the hot port", "Ranks", "Completion times of messages",
    ]  # fmt: skip
    for title in report.titles():
        picture = ElementTree.fromstring(download(report.page, title, "svg"))
        assert not picture.findall(f".//{SVG}image")
        if title.startswith("Queues by"):
            cells = picture.findall(f".//{SVG}g[@class='point']/{SVG}path")
            queued = sum(map(bool, itertools.chain(*report.traces(title)[0]["z"])))
            assert len(cells) == queued
            assert len({cell.get("style") for cell in cells}) > 20
        for row in rows(report.page, title):
            for heading, value in row.items():
                if re.fullmatch(r"\d+\.\d+", value):
                    assert len(value.partition(".")[2]) <= 3
                    assert heading.endswith(("_us", "_gbps", "_kb", "_percent"))


def test_the_first_screen_tells_what_failed_when_and_at_what_cost(bundled):
    report = bundled("default")
    visible = report.page.locator("h1, p, nav").evaluate_all(
        "all => all.filter(n => n.offsetTop + n.offsetHeight <= 800).map(n => n.innerText)"
    )
    losses = report.run.table("losses")
    assert visible[0].startswith(f"Completed in {report.end:.1f} µs despite 2 faults")
    assert f"losing {losses.height} data packets" in visible[0]
    for index, begins in enumerate(
        ["At 10.0 µs, switch p2s1", "At 215.0 µs, the link between host h6"]
    ):
        [told] = [text for text in visible if begins in text]
        own = losses.filter(fault=index)
        spans = own.group_by("source", "destination").agg(
            took=pl.max("placed_us") - pl.min("sent_us")
        )
        assert f"lost {own.height} data packets on {spans.height} connections" in told
        assert f"By {own['placed_us'].max():.1f} µs" in told
        assert f"took {spans['took'].max():.1f} µs" in told
    assert next(text for text in visible if "failover" in text.lower()).startswith("Failover is")
    assert "frames" not in " ".join(visible)
