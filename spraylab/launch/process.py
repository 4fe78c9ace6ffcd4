"""Starts one rank's process, with the environment that `torchrun` would give it, and ends it."""

import math
import os
import re
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from spraylab.base import run_files
from spraylab.base.open_files import allow_many_files
from spraylab.host.plan import HostPlan
from spraylab.launch import protocol
from spraylab.launch.errors import own_line

# Standard input is a pipe that only we hold open. A watcher kills the process's whole group once
# that closes, so nothing outlives us however we end. Standard output is the socket.
_SHELL = (
    f"exec 8<&0 {protocol.DESCRIPTOR}>&1 </dev/null >&2; "
    f"( (read _ <&8; kill -s KILL 0) {protocol.DESCRIPTOR}>&- & ); "
    f'export {protocol.PID}=$$; exec "$@" 8<&-'
)
_HOOK = Path(__file__).with_name("hook")
_DUMP_SECONDS = 5
_TAIL_BYTES = 1 << 16
_FRAME = re.compile(r'File "(.+)", line (\d+) in ')


class Script(NamedTuple):
    """A `launch` item of a scenario's traffic. Times are microseconds, unless they say so."""

    path: Path
    arguments: Sequence[str]
    directory: Path
    item: int
    compute: float
    cpu_factor: float | None
    timeout_seconds: float


class RankProcess:
    """What it prints goes to a file in the machine's folder."""

    def __init__(self, script: Script, rank: int, ranks: int, plan: HostPlan) -> None:
        folder = plan.machine.folder.absolute()
        self._script, is_timed = script, plan.machine.has_wall_clock
        self._output = folder / run_files.launch_file(run_files.OUTPUT, script.item, rank)
        self._error = folder / f"{script.item}.error-{rank}"
        allow_many_files()
        ours, theirs = socket.socketpair()
        # A process that is stopped or killed in the middle of a message must not hold us for ever.
        patience = struct.pack("ll", math.ceil(min(script.timeout_seconds, 1e6)), 0)
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            ours.setsockopt(socket.SOL_SOCKET, option, patience)
        command = [sys.executable, "-u", str(script.path), *script.arguments]
        with theirs, self._output.open("wb") as output:
            self._process = subprocess.Popen(
                ["sh", "-c", _SHELL, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=theirs.fileno(),
                stderr=output,
                cwd=script.directory,
                env=_environment(script, rank, ranks, plan) | {protocol.ERROR: str(self._error)},
                # Linux shares the CPU out between sessions first, whatever their priorities.
                start_new_session=not is_timed,
                preexec_fn=_yield_to_agents if is_timed else None,
            )
        self._connection = Connection(ours.detach())
        self._is_silent = self._was_ended = False

    def receive(self, seconds: float) -> protocol.Request | int | None:
        """Its next request, or else its exit status. None if neither comes within this time."""
        # Read first: it may have exited and left requests, or children that hold its socket.
        status = self._process.poll()
        if not self._is_silent and self._connection.poll(seconds if status is None else 0):
            try:
                request: protocol.Request = self._connection.recv()
                return request
            except (EOFError, OSError):
                self._is_silent = True
        if self._is_silent:
            with suppress(subprocess.TimeoutExpired):
                return self._process.wait(seconds)
        return status

    def send(self, answer: protocol.Outcome | None) -> None:
        """If it has died, `receive` will say so."""
        with suppress(OSError):
            self._connection.send(answer)

    def describe_exit(self, status: int) -> str:
        """As the end of a sentence that begins with the rank."""
        if status < 0:
            hint = ", perhaps for lack of memory" * (status == -signal.SIGKILL)
            return f"was killed by signal {-status} ({signal.strsignal(-status)}){hint}"
        if self._error.exists():
            return self._error.read_text(encoding="utf-8")
        # With status 1, that is the message which `sys.exit` was given.
        last = self._tail().strip().splitlines()[-1:] if status == 1 else []
        return ", after printing: ".join([f"exited with status {status}", *last])[:400]

    def status(self) -> int | None:
        """None while it runs, and once we have ended it."""
        return None if self._was_ended else self._process.poll()

    def describe_hang(self) -> str:
        """Ends it, with a signal on which Python prints where each thread is."""
        self._process.send_signal(signal.SIGABRT)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_DUMP_SECONDS)
        # The main thread comes last.
        _, found, stack = self._tail().rpartition("(most recent call first):\n")
        where = own_line(_FRAME.findall(stack)) if found else ""
        return (
            f"hung{where}, making no call for {self._script.timeout_seconds:g} s; if it was only "
            f"busy, raise traffic.{self._script.item}.timeout_s"
        )

    def close(self) -> None:
        """Kill it, and all that it has started."""
        assert self._process.stdin
        if not self._process.stdin.closed:
            self._was_ended = self._process.poll() is None
            # The watcher keeps the group's id from being used again.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.stdin.close()
            self._process.wait()
            self._connection.close()

    def _tail(self) -> str:
        with self._output.open("rb") as file:
            file.seek(max(0, self._output.stat().st_size - _TAIL_BYTES))
            return file.read().decode(errors="replace")


def _yield_to_agents() -> None:
    os.setpgrp()
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _environment(script: Script, rank: int, ranks: int, plan: HostPlan) -> dict[str, str]:
    defaults = {"OMP_NUM_THREADS": 1, "PYTHONHASHSEED": plan.seed % 2**32}
    settings = {
        **dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), rank),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), ranks),
        **dict.fromkeys(("GROUP_RANK", "TORCHELASTIC_RESTART_COUNT"), 0),
        "GROUP_WORLD_SIZE": 1,
        "ROLE_NAME": "default",
        "TORCHELASTIC_MAX_RESTARTS": 0,
        "TORCHELASTIC_RUN_ID": "spraylab",
        # Scripts read these. Nothing listens there.
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "CUDA_VISIBLE_DEVICES": "",
        "PYTHONFAULTHANDLER": 1,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HOOK), os.environ.get("PYTHONPATH")])),
        "TORCH_DIST_INIT_BARRIER": 0,
        # So that Gloo fails, if some process escapes the patches.
        "GLOO_SOCKET_IFNAME": "spraylab-launch-has-no-gloo",
        protocol.SEED: f"{plan.seed} launch {script.item} {rank}",
        protocol.STORES: plan.machine.folder.absolute() / f"{script.item}.store",
        protocol.IS_TIMED: "1" * bool(plan.machine.has_wall_clock or script.cpu_factor),
    }
    return {key: str(value) for key, value in (defaults | dict(os.environ) | settings).items()}
