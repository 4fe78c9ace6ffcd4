"""How stored runs differ, and which of them did the same work under the same faults."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from spraylab.base import bundle
from spraylab.experiment import defaults
from spraylab.runs.folder import Run
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.faults.links import LinkLoss
from spraylab.scenario.schema import Scenario
from spraylab.studies.aspects import Aspect, aspect_of, derived_work, flattened
from spraylab.workload.job import MAIN_JOB

_HASH_DIGITS = 12
# How a fault's keys read. Any other is given as it is written.
_PHRASES = {
    "at": "from {.at:,.15g} µs",
    "until": "until {.until:,.15g} µs",
    "down": "down {.down:,.15g} µs",
    "up": "up {.up:,.15g} µs",
    "factor": "{.factor:.12g} times slower",
    "one_way": "one way",
}


class Difference(NamedTuple):
    """A setting that is not the same in all runs. A run that lacks it has None."""

    aspect: Aspect
    key: str
    values: Sequence[str | None]
    # Whether it only follows from other settings, as a default does.
    is_derived: bool = False


def describe_fault(fault: Fault) -> str:
    """All that defines a fault, so that two read the same only if they are the same."""
    keys = fault.model_dump(exclude={"kind", "target"}, exclude_none=True)
    ends = [end.strip() for end in fault.target.split("-")]
    parts = [f"{fault.kind} {'-'.join(ends if keys.get('one_way') else sorted(ends))}"]
    if isinstance(fault, LinkLoss):
        keys["losing"] = f"{100 * keys.pop('rate'):.12g}%"
    parts += [
        _PHRASES[key].format(fault) if key in _PHRASES else f"{key} {value}"
        for key, value in sorted(keys.items(), key=lambda item: item[0] == "one_way")
        if value is not False
    ]
    return ", ".join(parts)


def groups(runs: Mapping[str, Run]) -> list[list[str]]:
    """The runs' names, in groups that did the same work under the same faults."""
    found = defaultdict(list)
    for name, run in runs.items():
        work = [item for item in _settings(run).items() if aspect_of(item[0]) == "work"]
        found[frozenset(work), _faults(run)].append(name)
    return list(found.values())


def differences(runs: list[Run]) -> list[Difference]:
    """Every setting that differs, and every fault that some run lacks."""
    settings, faults = [_settings(run) for run in runs], [_faults(run) for run in runs]
    found = []
    for fault in dict.fromkeys(fault for own in faults for fault in own):
        counts = [own.count(fault) for own in faults]
        if len(set(counts)) > 1:
            words = [{0: "no", 1: "yes"}.get(count, f"{count} times") for count in counts]
            found.append(Difference("faults", fault, words))
    for key in dict.fromkeys(key for own in settings for key in own):
        if len(set(values := [own.get(key) for own in settings])) == 1:
            continue
        if key.endswith(".sha256"):
            # Another plug-in has other code; the hash matters only where a name hides a change.
            names = [own.get(key.replace(".sha256", ".name")) for own in settings]
            derived = len(set(zip(names, values, strict=True))) == len(set(names))
        else:
            derived = all(_is_default(run.scenario, key) for run in runs)
        found.append(Difference(aspect_of(key), key, values, derived))
    return found


def _faults(run: Run) -> tuple[str, ...]:
    return tuple(sorted(map(describe_fault, run.scenario.faults)))


def _settings(run: Run) -> dict[str, str]:
    """Files count by their content, since one can change and keep its name, or be moved."""
    scenario, hashes = run.scenario, run.facts["sha256"]
    data = scenario.model_dump(exclude_none=True, exclude={"faults", "ranks", "expect", "p4"})
    jobs = list(dict.fromkeys(spec.job or MAIN_JOB for spec in scenario.traffic))
    reports = run.summary["traffic"]
    for spec, item, report in zip(scenario.traffic, data["traffic"], reports, strict=True):
        # As it was read, whether that was named or recognised.
        item["format"] = report["format"]
        item["job"] = jobs.index(spec.job or MAIN_JOB)
        if name := spec.file():
            digest = f"sha256 {hashes['captures'].get(name, '')[:_HASH_DIGITS]}"
            item[spec.FILE_KEY] = getattr(spec.with_file(digest), str(spec.FILE_KEY))
        item.pop("directory", None)
        if spec.draws_from_seed():
            item["drawn_from_seed"] = scenario.seed
    data |= {key: getattr(scenario, key) for key in bundle.PLUGINS}
    code = hashes["plugins"] | {"p4": hashes["p4_program"]}
    data |= {f"{key}.sha256": digest[:_HASH_DIGITS] for key, digest in code.items()}
    data["engine"] = run.summary["engine"]
    data |= {f"engine.{key}": run.summary[key] for key in ("switch", "spraylab")}
    settings = {key: text for key, text in flattened(data) if text not in ("[]", "{}", "None", "")}
    return settings | derived_work(run.summary)


def _is_default(scenario: Scenario, key: str) -> bool:
    """A stored scenario has its defaults written out, so this works one out again."""
    if not key.startswith(("switch.", "nic.")):
        return False
    unset = scenario.without(key)
    try:
        # A key whose default is fixed follows from nothing.
        derives = attrgetter(key)(unset) is None
        return derives and defaults.fill(unset).model_dump() == scenario.model_dump()
    except ValueError:
        return False
