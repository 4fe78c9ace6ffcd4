"""A run folder. `summary.json` is written last, so a folder without it is visibly partial."""

import hashlib
import itertools
import math
import shutil
import time
import warnings
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import polars as pl
import yaml

from spraylab.base import run_files
from spraylab.base.errors import SpraylabError, reported_as, suggest
from spraylab.base.hashes import sha256_of
from spraylab.base.records import FRAME_KINDS
from spraylab.experiment.defaults import Settings, derive
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.outages import all_outages
from spraylab.experiment.provenance import capture_hashes
from spraylab.runs.damage import check_table, reading, write_checksums
from spraylab.runs.facts import EngineFacts
from spraylab.runs.files import check_name, read_json, scan_table, write_json
from spraylab.runs.live_phases import all_phases, with_live_bytes
from spraylab.runs.migration import upgrade_facts, upgrade_summary
from spraylab.runs.packet_log import tallies
from spraylab.runs.packet_log.auto import AutoLog
from spraylab.runs.pcap import write_captures
from spraylab.runs.spool import Spool
from spraylab.runs.tables import COUNTER_TABLES, TABLES, VALUE_SCHEMA, write_table, write_tables
from spraylab.scenario import stored
from spraylab.scenario.faults.outage import Outage
from spraylab.scenario.schema import Scenario

# Format 2 may have a partial packet log, and port samples at widening intervals.
FORMAT = 2
REPORT = "report.html"

PacketLog = Literal["full", "partial", "off"]


class RunWriter:
    """Claims a folder for one run. An engine fills its `spool`, and `finish` makes the tables.

    Without `out`, the folder is a new one under `runs/`, named for the time and for `label`.
    """

    def __init__(self, experiment: Experiment, out: Path | None, label: str) -> None:
        self._started = time.monotonic()
        # Before there is a folder, since the job or the machine may yet be refused.
        _ = experiment.layout, experiment.warnings
        self.path = _claim(out) if out else _claim_new(label)
        self._auto_log = None
        if experiment.scenario.packet_log == "auto":
            faults = experiment.scenario.faults
            self._auto_log = AutoLog(experiment.settings, faults, experiment.outages)
        self.spool = Spool(
            self.path / run_files.SPOOL, self._auto_log.add if self._auto_log else None
        )
        self._scenario_path = self.path / run_files.SCENARIO
        self.describe(experiment)

    def describe(self, experiment: Experiment) -> None:
        """Say what is being run. At the prompt, that is known only at the end."""
        self._experiment = experiment
        text = stored.HEADING + stored.dump_scenario(experiment.scenario)
        self._scenario_path.write_text(text, encoding="utf-8")
        self._hashes = {
            "p4_program": sha256_of(experiment.build.json),
            "plugins": {
                key: hashlib.sha256(plugin.source).hexdigest()
                for key, plugin in experiment.plugins.items()
            },
            "imports": {
                name: sha256_of(path)
                for plugin in experiment.plugins.values()
                for name, path in plugin.imports().items()
            },
            "captures": capture_hashes(experiment.scenario),
        }

    def finish(self, facts: EngineFacts) -> "Run":
        """Write everything that analysis needs."""
        experiment, packet_log = self._experiment, self._finish_packet_log()
        self.spool.flush()
        topology, phases = experiment.topology, all_phases(experiment.layout.phases, self.spool)
        write_tables(self.spool, self.path, topology, phases, packet_log == "partial")
        write_captures(
            self.spool, self.path, experiment.scenario, topology, experiment.captured_links
        )
        self._copy_plugins()
        self._keep_launches()
        record = {
            "format": FORMAT,
            "spraylab": version("spraylab"),
            "wall_s": round(time.monotonic() - self._started, 2),
            **asdict(facts),
            "packet_log": packet_log,
            "sha256": self._hashes,
            "input_warnings": experiment.warnings,
            "phases": [asdict(phase) for phase in with_live_bytes(phases.facts, self.path)],
            "traffic": [asdict(report) for report in experiment.job.reports],
        }
        write_json(self.path / run_files.FACTS, record)
        shutil.rmtree(self.spool.folder)
        return Run(self.path)

    def _finish_packet_log(self) -> PacketLog:
        if log := self._auto_log:
            self.spool.add_frames(log.finish())
            if log.is_partial:
                log.write_tallies(self.path)
                return "partial"
        return "full" if self._experiment.scenario.packet_log else "off"

    def write_analysis(self, summary: dict[str, Any], losses: pl.DataFrame) -> None:
        """The last step, after `finish`. The summary's arrival marks the folder as whole."""
        write_table(self.path / "losses.parquet", losses)
        write_checksums(self.path)
        write_json(self.path / run_files.SUMMARY, summary)

    def _copy_plugins(self) -> None:
        experiment = self._experiment
        (self.path / run_files.PLUGINS).mkdir()
        for key, plugin in experiment.plugins.items():
            copy = self.path / run_files.plugin_copy(key)
            copy.parent.mkdir(exist_ok=True)
            copy.write_bytes(plugin.source)
        files = [*experiment.build, experiment.build.json.with_suffix(".p4")]
        for path in filter(Path.is_file, files if experiment.scenario.p4 else ()):
            shutil.copyfile(path, self.path / run_files.PLUGINS / path.name)

    def _keep_launches(self) -> None:
        for path in self.spool.folder.glob(f"*{run_files.IN_FOLDER}*"):
            target = self.path.joinpath(*path.name.split(run_files.IN_FOLDER))
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)

    def discard(self) -> None:
        """The run never began, so there is nothing to keep."""
        shutil.rmtree(self.spool.folder)
        self._scenario_path.unlink()
        self.path.rmdir()


class Run:
    """A stored run. Reading one needs nothing outside its folder.

        run.summary["completion_us"]
        run.table("flows").filter(source=0)

    `path` is the folder, and `facts` is its `run.json`: how the run was made, and how it ended.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._checked: set[str] = set()
        facts = self._read_json(run_files.FACTS)
        if facts.get("format") not in range(1, FORMAT + 1):
            raise SpraylabError(
                f"{path} has format {facts.get('format')!r} and this spraylab reads up to "
                f"{FORMAT}; upgrade spraylab"
            )
        self.facts = upgrade_facts(facts)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The figures of `summary.json`, as plain values. `base.summary.Summary` has its shape."""
        return upgrade_summary(self._read_json(run_files.SUMMARY), self.facts)

    @cached_property
    def scenario(self) -> Scenario:
        """The scenario as it was run, with every default filled in."""
        path = self.path / run_files.SCENARIO
        with reported_as(f"{path} is missing or damaged", OSError, ValueError, yaml.YAMLError):
            data = yaml.safe_load(path.read_text(encoding="utf-8"))
            stored.upgrade(data)
            scenario = Scenario.model_validate(data)
        stored.check_whole(data, path)
        return scenario

    @cached_property
    def settings(self) -> Settings:
        """The fabric and its NICs' and switches' settings, which follow from the scenario."""
        return derive(self.scenario)

    @cached_property
    def outages(self) -> list[Outage]:
        """Those of every fault. One that had not ended when the run did has no end."""
        outages = all_outages(self.scenario.faults, self.settings.topology)
        ended = self.facts["faults_frozen_us"]
        return [o if o.end <= ended else replace(o, end=math.inf) for o in outages]

    @property
    def has_true_pfc(self) -> bool:
        """Whether its switches could pause, and a pause took its time on the link."""
        return self.facts["engine"] != "bmv2" and bool(self.facts["links_are_timed"])

    @property
    def packet_log(self) -> PacketLog:
        """How much of its packet log the run kept."""
        # Format 1 did not say, and kept all or nothing.
        return self.facts.get("packet_log") or ("full" if self.scenario.packet_log else "off")

    def scan(self, name: str) -> pl.LazyFrame:
        """A table, unread, for queries on runs too large for memory."""
        return self._scan(name)

    def table(self, name: str) -> pl.DataFrame:
        """A table, read whole. Asking for `packets` warns if the log is partial."""
        with reading(self.path):
            return self._scan(name).collect()

    @property
    def has_counters(self) -> bool:
        """Whether it has the tables `nic_ports` and `paths`."""
        return any((self.path / f"{name}.parquet").exists() for name in COUNTER_TABLES)

    def kept_packets(self) -> pl.LazyFrame:
        """`packets`, with no warning, for queries that allow for a partial log."""
        # An earlier release knew fewer kinds, and tables of two runs must still concatenate.
        kinds = pl.col("kind").cast(pl.Enum(FRAME_KINDS))
        return self._checked_table("packets").cast({pl.Int32: pl.Int64}).with_columns(kinds)

    def _scan(self, name: str) -> pl.LazyFrame:
        # A partial log had this table before NICs had counters.
        if name == "paces" and self.packet_log == "partial" and not self.has_counters:
            return self._checked_table(name)
        if name in tallies.COLUMNS and self.packet_log != "partial":
            raise SpraylabError(f"only a run with a partial packet log has the table {name!r}")
        if name in COUNTER_TABLES and not self.has_counters:
            raise SpraylabError(f"{self.path} is of an earlier release, which had no {name!r}")
        if name not in (*TABLES, *COUNTER_TABLES, *tallies.COLUMNS):
            raise SpraylabError(f"no table {name!r}; {suggest(name, TABLES)}")
        if name == "values" and not any(own.get("is_live") for own in self.facts["traffic"]):
            return pl.LazyFrame(schema=VALUE_SCHEMA)
        if name != "packets":
            return self._checked_table(name)
        if self.packet_log == "partial":
            warnings.warn(
                f"{self.path} is a large run, so its 'packets' table lacks nearly all packets that "
                "were not lost; for all of them, run it with packet_log: true",
                stacklevel=3,
            )
        return self.kept_packets()

    def _checked_table(self, name: str) -> pl.LazyFrame:
        path = self.path / f"{name}.parquet"
        if name not in self._checked:
            check_table(path)
            self._checked.add(name)
        return scan_table(path)

    def _read_json(self, name: str) -> dict[str, Any]:
        data = read_json(self.path / name)
        if data is None and (self.path / run_files.MANIFEST).exists():
            raise SpraylabError(f"{self.path} is a sweep; with --keep-runs, its runs are in runs/")
        if data is None:
            raise SpraylabError(f"{self.path} is not a finished run: it has no readable {name}")
        return data


def _claim(path: Path) -> Path:
    check_name(path)
    with (
        reported_as(f"cannot write the run to {path}: ", OSError),
        reported_as(f"{path} is already in use; name a new or empty folder", FileExistsError),
    ):
        path.mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise FileExistsError
        # Of two runs that race for one folder, only one can make this.
        (path / run_files.SPOOL).mkdir()
    return path


def _claim_new(label: str) -> Path:
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{label}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    while True:
        path = Path(run_files.DEFAULT_PARENT, next(names))
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if path.exists():
                continue
            raise SpraylabError(f"cannot make {path}: {error.strerror}; choose --out") from None
        return _claim(path)
