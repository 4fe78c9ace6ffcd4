"""The report of one run."""

from collections.abc import Sequence
from pathlib import Path

from spraylab.base import bundle
from spraylab.base.run_files import SCENARIO
from spraylab.report import listings, sentences
from spraylab.report.html import timing
from spraylab.report.html.fabric import fabric_chart
from spraylab.report.html.failover import failover_charts
from spraylab.report.html.page import Page
from spraylab.report.html.queues import queue_charts
from spraylab.report.html.ranks import ranks_chart
from spraylab.report.html.replay import replay_chart
from spraylab.report.html.values import value_charts
from spraylab.report.story import FAILOVER, story
from spraylab.report.text import Listing
from spraylab.runs.folder import Run

_MOST_ZOOMS = 16


def write_run(run: Run, path: Path) -> None:
    """The verdict and story come first, and the evidence for them follows."""
    summary = run.summary
    subject = run.scenario.description or run.path.absolute().name
    page = Page(subject, sentences.verdict(summary), sentences.is_good(summary))
    for passage in story(run):
        page.lead(*passage)
    page.paragraphs(sentences.problems(summary), "warning")
    if sentences.needs_diagnosis(summary):
        _add_diagnosis(page, summary)
    page.heading("Fabric")
    page.charts(timing.goodput_chart(run), fabric_chart(run))
    page.paragraphs(sentences.totals(summary))
    if run.packet_log == "off":
        page.paragraphs(["The packet log was off, so there are no charts of goodput or packets."])
    if tables := list(listings.failovers(run, side_by_side=4)):
        page.heading("Failover")
        page.paragraphs([FAILOVER], "key")
        harmful = [n for n, fault in enumerate(summary["faults"]) if fault["packets_lost"]]
        page.charts(*failover_charts(run, harmful[:_MOST_ZOOMS]))
        if len(harmful) > _MOST_ZOOMS:
            page.paragraphs([f"{len(harmful) - _MOST_ZOOMS} more faults lost packets."])
        page.tables(*tables)
    if not sentences.needs_diagnosis(summary):
        _add_diagnosis(page, summary)
    if logged := list(listings.values(run)):
        page.heading("The application")
        page.tables(*logged)
        page.charts(*value_charts(run))
    _add_replay(page, run)
    page.heading("Queues")
    queues = list(queue_charts(run))
    page.charts(*queues)
    page.paragraphs([] if queues else ["No sample found a packet waiting in any switch."])
    page.heading("Ranks and messages")
    page.charts(ranks_chart(run), timing.completion_chart(run), *timing.series_charts(run))
    page.tables(*listings.traffic(run))
    page.heading("How the run was made")
    page.paragraphs([sentences.method(summary), *sentences.replay_notes(summary)])
    page.paragraphs(sentences.record_notes(run))
    page.tables(_provenance(run))
    page.source(SCENARIO, (run.path / SCENARIO).read_text(encoding="utf-8"))
    page.write(path)


def _add_replay(page: Page, run: Run) -> None:
    steps, tables = list(sentences.step_times(run.summary)), list(listings.recorded(run))
    if steps or tables:
        page.heading("Against the recording" if tables else "The step")
        page.paragraphs(steps)
        page.charts(replay_chart(run))
        page.tables(*tables)


def _add_diagnosis(page: Page, summary: sentences.Summary) -> None:
    page.heading("Diagnosis")
    page.paragraphs(["This comes from what the hosts saw, without knowledge of the faults."], "key")
    page.paragraphs(sentences.diagnosis(summary["diagnosis"]))


def _provenance(run: Run) -> Listing:
    scenario, hashes = run.scenario, run.facts["sha256"]
    rows: list[Sequence[object]] = [
        ["spraylab", run.facts["spraylab"]],
        ["Seed", scenario.seed],
        ["Transport and forwarding", f"{scenario.transport}, {scenario.forwarding}"],
        *([key.capitalize(), getattr(scenario, key)["name"]] for key in bundle.PLUGINS),
        ["Base RTT (µs)", run.summary["base_rtt_us"]],
        *(
            [f"Worst lag of {part} (µs)", f"{lag['max_us']:.3f}"]
            for part, lag in run.facts["lag"].items()
        ),
    ]
    files = {"the P4 program": hashes["p4_program"], **hashes["plugins"], **hashes["captures"]}
    rows += [[f"SHA-256 of {Path(name).name}", f"{digest[:16]}…"] for name, digest in files.items()]
    return Listing("Versions and inputs", ["", ""], rows)
