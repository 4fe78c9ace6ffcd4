"""Gives the records of an older run the keys that have been added since.

Older runs said why they stopped, and what the diagnosis found, only in sentences. This is the one
place that reads those back.
"""

import re
from typing import Any

from spraylab.runs.facts import DEADLOCK, INTERRUPTED, PROMPT_CLOSED, StopCause

_CAUSES = {stop.reason: stop.cause for stop in (DEADLOCK, INTERRUPTED, PROMPT_CLOSED)}
_LAGGARD = re.compile(
    r"rank (?P<rank>\d+) is in no collective; "
    r"it has entered (?P<entered>\d+) of one group's, and others (?P<others_entered>\d+)"
)


def upgrade_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """Of `run.json`."""
    added: dict[str, Any]
    added = {"core": "python", "failed_jobs": {}, "input_warnings": [], "sample_doublings_us": []}
    added["links_are_timed"] = facts.get("engine") == "simulate"
    return added | {"stop_cause": _stop_cause(facts)} | facts


def upgrade_summary(summary: dict[str, Any], facts: dict[str, Any]) -> dict[str, Any]:
    """Of `summary.json`, given the run's upgraded facts."""
    summary.setdefault("stop_cause", facts["stop_cause"])
    if (found := summary.get("diagnosis")) and "lagging" not in found:
        matches = filter(None, map(_LAGGARD.fullmatch, found["evidence"]))
        found["lagging"] = [{k: int(n) for k, n in one.groupdict().items()} for one in matches]
        found["counts_frames"] = any(" frames " in line for line in found["evidence"])
    return summary


def _stop_cause(facts: dict[str, Any]) -> str | None:
    if (reason := facts.get("stopped")) is None:
        return None
    if reason.startswith("the time limit of "):
        return StopCause.TIME_LIMIT.value
    failure = StopCause.TESTBED_FAILED if facts.get("damaged") else StopCause.JOB_FAILED
    return _CAUSES.get(reason, failure).value
