"""`emulate --cli`: starts the sandbox on the user's terminal, and is its first process."""

import asyncio
import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from spraylab import api
from spraylab.base.errors import SpraylabError
from spraylab.base.plugin_errors import blaming_plugins
from spraylab.base.run_files import DEFAULT_PARENT
from spraylab.cli.options import EXIT_ERROR, EXIT_FAILED, EXIT_INTERRUPTED
from spraylab.engines.emulate import p4_shell
from spraylab.engines.emulate.launcher import Launcher
from spraylab.engines.processes import module_command
from spraylab.engines.progress import ignore_progress
from spraylab.engines.running import finish_run
from spraylab.experiment.experiment import Experiment
from spraylab.experiment.loading import load_experiment
from spraylab.report.progress import show_progress
from spraylab.report.terminal import print_run
from spraylab.report.text import say
from spraylab.runs.facts import EngineFacts
from spraylab.runs.folder import RunWriter

_POLL_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1
# At the prompt, these come from the user's commands alone.
_BY_HAND = ["faults=[]", "deny=[]", "expect={}", "time_limit=null"]


def launch(
    name: str, settings: list[str], out: Path | None, switch: str, dilation: float | None
) -> int:
    """Returns the exit code."""
    settings = [*settings, *_BY_HAND]
    launcher = Launcher(load_experiment(name, settings), switch, dilation, ignore_progress)
    with tempfile.TemporaryDirectory(prefix="spraylab-") as scratch:
        # The sandbox has no network, so it makes this file to have the shell installed.
        request, shell = Path(scratch, "install"), p4_shell.environment()
        # No signal of ours can reach it, so we make this one to end the prompt.
        stop = Path(scratch, "stop")
        order = {"name": name, "settings": settings, "out": out and str(out)}
        order |= {"request": str(request), "shell": str(shell), "stop": str(stop)}
        words = json.dumps(order), json.dumps(asdict(launcher.facts))
        process = subprocess.Popen(
            launcher.sandbox.command(*module_command(__name__, *words)),
            preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        # Ctrl-C is for the prompt.
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: stop.touch())
        while process.poll() is None:
            time.sleep(_POLL_SECONDS)
            if request.exists():
                try:
                    p4_shell.install(shell)
                except (SpraylabError, OSError) as error:
                    say(Console(stderr=True), error)
                request.unlink()
    return process.returncode if process.returncode >= 0 else EXIT_FAILED


class _Leave(BaseException):
    """Ends the prompt as `exit` would. No command catches it."""


def _leave(*_: object) -> None:
    raise _Leave


def _watch_for(stop: Path) -> None:
    while not stop.exists():
        time.sleep(_POLL_SECONDS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _run_prompt(
    order: dict[str, Any], facts: EngineFacts, writer: RunWriter, experiment: Experiment
) -> int:
    from spraylab.cli.prompt import Prompt
    from spraylab.engines.emulate.session import Session

    loop, console = asyncio.new_event_loop(), Console()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    say(console, f"Switches: {facts.describe_switch()}")
    with show_progress(Console(stderr=True)) as show:

        async def open_session() -> Session:
            session = Session(experiment, facts, writer.spool, show, lambda: False)
            await session.open()
            return session

        session = asyncio.run_coroutine_threadsafe(open_session(), loop).result()
    prompt = Prompt(session, loop, console, order)
    threading.Thread(target=_watch_for, args=(Path(order["stop"]),), daemon=True).start()
    try:
        signal.signal(signal.SIGTERM, _leave)
        with suppress(_Leave):
            prompt.run_until_exit()
    finally:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
    prompt.call(session.close())
    code = EXIT_ERROR if prompt.mistakes and not sys.stdin.isatty() else 0
    if not session.starts:
        console.print("No traffic was started, so there are no results.")
        writer.discard()
        return code
    writer.describe(session.experiment)
    run = finish_run(writer, facts)
    api.write_report([run.path])
    print_run(run, console)
    return code or (0 if run.summary["completed"] else EXIT_FAILED)


def _chown_to_user(folder: Path, created: list[Path]) -> None:
    """Under sudo, what was written here belongs to root."""
    if os.environ.get("SUDO_UID"):
        for path in (*created, *folder.glob("**/*")):
            with suppress(OSError):
                os.lchown(path, int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"]))


def main() -> int:
    """Runs inside the sandbox, with what `launch` put in its arguments. Returns the exit code."""
    from spraylab.base.open_files import allow_many_files

    order, facts = json.loads(sys.argv[1]), EngineFacts(**json.loads(sys.argv[2]))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    allow_many_files()
    experiment = Experiment(api.load_scenario(order["name"], order["settings"]), whole_fabric=True)
    out = order["out"] and Path(order["out"])
    parents = [path for path in (out or Path(DEFAULT_PARENT, "new")).parents if not path.exists()]
    writer = RunWriter(experiment, out, facts.engine)
    try:
        with blaming_plugins(experiment.plugin_files):
            return _run_prompt(order, facts, writer, experiment)
    except (SpraylabError, KeyboardInterrupt):
        if writer.spool.folder.exists() and not writer.spool.hosts():
            writer.discard()
        raise
    finally:
        _chown_to_user(writer.path, [*parents, writer.path])


if __name__ == "__main__":
    try:
        status = main()
    except (SpraylabError, OSError) as problem:
        say(Console(stderr=True), f"spraylab: {problem}")
        status = EXIT_ERROR
    except KeyboardInterrupt:
        status = EXIT_INTERRUPTED
    sys.stdout.flush()
    # When the first process ends, the kernel ends the rest.
    os._exit(status)
