"""The part of an emulation that stays outside the sandbox, as the user."""

import contextlib
import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import IO, Any, get_args

from pydantic import TypeAdapter

from spraylab.base.errors import SpraylabError, suggest
from spraylab.engines.emulate.bmv2 import Bmv2Unusable, SwitchChoice, find_bmv2
from spraylab.engines.emulate.dilation import usable_dilation
from spraylab.engines.emulate.sandbox import choose_sandbox
from spraylab.engines.processes import with_last_line
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.watchdog import require_time_limit
from spraylab.experiment.experiment import Experiment
from spraylab.fabric.design import describe
from spraylab.runs.facts import INTERRUPTED, EngineFacts, Stop, StopCause
from spraylab.runs.folder import RunWriter

SWITCHES = get_args(SwitchChoice)
MAX_HOSTS = 128
MAX_SWITCHES = 256

_POLL_SECONDS = 0.1
_SILENT_SECONDS = 300
_EXIT_SECONDS = 10
_PROGRESS = TypeAdapter(Progress)


def choose_switch(wanted: str) -> EngineFacts:
    """The first facts of a run on one of `SWITCHES`. `auto` falls back to the embedded switch."""
    if wanted not in SWITCHES:
        raise SpraylabError(f"no switch {wanted!r}; {suggest(wanted, SWITCHES)}")
    if wanted == "embedded":
        return EngineFacts("embedded", "embedded", switch_note="as asked")
    try:
        return EngineFacts("bmv2", f"BMv2 {find_bmv2().version}")
    except Bmv2Unusable as reason:
        if wanted == "bmv2":
            raise
        return EngineFacts("embedded", "embedded", switch_note=str(reason))


class Launcher:
    """Checks all that it can when made, before there is a run folder."""

    def __init__(
        self, experiment: Experiment, switch: str, dilation: float | None, on_progress: OnProgress
    ) -> None:
        self._experiment = experiment
        self._on_progress = on_progress
        design = describe(experiment.topology)
        if design.nics > MAX_HOSTS or design.switches > MAX_SWITCHES:
            raise SpraylabError(
                f"{design.nics} hosts and {design.switches} switches are too many to emulate "
                f"(the limits are {MAX_HOSTS} and {MAX_SWITCHES}); use `spraylab simulate`"
            )
        require_time_limit(experiment)
        self.facts = choose_switch(switch)
        if dilation is not None:
            self.facts.dilation = usable_dilation(experiment.link_rates, dilation)
        self.sandbox = choose_sandbox()

    def run(self, writer: RunWriter, interrupted: Callable[[], bool]) -> EngineFacts:
        """This is an `Engine`. If the sandbox dies, it raises only if no host left any records."""
        facts, spool = self.facts, writer.spool.folder.absolute()
        self._on_progress(Progress("starting", note=f"Switches: {facts.describe_switch()}"))
        log = spool / "sandbox.log"
        with log.open("wb") as errors:
            process = subprocess.Popen(
                self.sandbox.command(sys.executable, "-m", f"{__package__}.init"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=spool,
                text=True,
                # Ctrl-C then reaches us alone. But sudo must keep the terminal that it asked on.
                start_new_session=not self.sandbox.uses_sudo,
            )
        try:
            scenario = self._experiment.scenario.model_dump(exclude_none=True)
            _tell(process, {"scenario": scenario, "facts": asdict(facts), "spool": str(spool)})
            answer = self._follow(process, interrupted)
        finally:
            _end(process)
        if "facts" in answer:
            return EngineFacts(**answer["facts"])
        output = log.read_text(errors="replace")
        reason = answer.get("error") or with_last_line("the sandbox ended unexpectedly", output)
        if not interrupted() and not writer.spool.hosts():
            raise SpraylabError(reason)
        facts.damaged = True
        facts.stop(INTERRUPTED if interrupted() else Stop(StopCause.TESTBED_FAILED, reason))
        return facts

    def _follow(
        self, process: subprocess.Popen[str], interrupted: Callable[[], bool]
    ) -> dict[str, Any]:
        """Pass on progress, and return the last message."""
        lines: queue.Queue[str] = queue.Queue()
        threading.Thread(target=_pump, args=(process.stdout, lines), daemon=True).start()
        asked_to_stop = False
        heard_at = time.monotonic()
        while True:
            if interrupted() and not asked_to_stop:
                asked_to_stop = True
                _tell(process, "stop")
            try:
                message: dict[str, Any] = json.loads(lines.get(timeout=_POLL_SECONDS))
            except queue.Empty:
                if time.monotonic() - heard_at > _SILENT_SECONDS:
                    return {"error": "the sandbox stopped responding"}
                continue
            if "progress" not in message:
                return message
            heard_at = time.monotonic()
            self._on_progress(_PROGRESS.validate_python(message["progress"]))


def _pump(output: IO[str], lines: queue.Queue[str]) -> None:
    with output:
        for line in output:
            if line.startswith("{") and line.endswith("\n"):
                lines.put(line)
    lines.put("{}")


def _tell(process: subprocess.Popen[str], message: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(json.dumps(message), file=process.stdin, flush=True)


def _end(process: subprocess.Popen[str]) -> None:
    assert process.stdin
    with contextlib.suppress(BrokenPipeError):
        process.stdin.close()
    try:
        process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        with contextlib.suppress(PermissionError):
            process.kill()
            process.wait()
