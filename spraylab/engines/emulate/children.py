"""The conductor's handle on each process that it starts."""

import asyncio
import contextlib
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from spraylab.base.errors import SpraylabError
from spraylab.engines.emulate import messages
from spraylab.engines.emulate.network import Network
from spraylab.engines.processes import module_command, with_last_line

_REPLY_SECONDS = 60
_SILENT_SECONDS = 10
_CHECK_SECONDS = 0.1
_Reply = TypeVar("_Reply")


class ChildError(SpraylabError):
    """An agent, a switch or the relay has died or frozen."""


class Child:
    """A process in a host's namespace, or beside the switches. Its output goes under `logs`."""

    def __init__(
        self,
        label: str,
        network: Network,
        host: int | None,
        command: list[str],
        logs: Path,
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        self.label = label
        self._log = logs / f"{label.replace(' ', '-')}.log"
        with self._log.open("wb") as log:
            self._process = network.start(host, command, stdin=stdin, stdout=log, stderr=log)

    def cpu_seconds(self) -> float:
        """The CPU time that all of its threads have used so far."""
        # Linux's id for the CPU clock of another process, as clock_getcpuclockid makes it.
        return time.clock_gettime(~self._process.pid << 3 | 2)

    def check(self) -> None:
        """Raise ChildError if it has died, saying how."""
        code = self._process.poll()
        if code is None:
            return
        if code < 0:
            raise ChildError(f"{self.label} was killed by {signal.Signals(-code).name}")
        output = self._log.read_text(errors="replace")
        raise ChildError(with_last_line(f"{self.label} exited with code {code}", output))

    def kill(self) -> None:
        """Send SIGKILL, without waiting."""
        self._process.kill()

    async def ended(self) -> None:
        """Wait until it has exited, and so has given up its sockets."""
        await asyncio.to_thread(self._process.wait)


class Worker(Child):
    """A Python module of ours, which takes orders on its standard input."""

    def __init__(
        self, label: str, network: Network, host: int | None, module: str, logs: Path
    ) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            command = module_command(f"{__package__}.{module}")
            super().__init__(label, network, host, command, logs, theirs.fileno())
        self._connection = Connection(ours.detach())
        # For each order that has yet to be answered, oldest first.
        self._replies: deque[asyncio.Future[object]] = deque()
        self._heard_at = time.monotonic()
        self.status: messages.Status | None = None
        # By type, who is told of the messages that answer no order.
        self.listeners: dict[type, Callable[[Any], None]] = {}
        asyncio.get_running_loop().add_reader(self._connection.fileno(), self._read)

    def _read(self) -> None:
        try:
            message = self._connection.recv()
        except (EOFError, OSError):
            asyncio.get_running_loop().remove_reader(self._connection.fileno())
            return
        self._heard_at = time.monotonic()
        if isinstance(message, messages.Status):
            self.status = message
        if isinstance(message, messages.Status | messages.Copies | messages.InjectedArrived):
            if listener := self.listeners.get(type(message)):
                listener(message)
        else:
            self._replies.popleft().set_result(message)
            self.status = None

    def check(self) -> None:
        """Also raises, and kills it, if it has stopped sending its status."""
        super().check()
        # `poll` tells a silent worker from a conductor that was itself held up.
        overdue = self.status and time.monotonic() - self._heard_at > _SILENT_SECONDS
        if overdue and not self._connection.poll():
            self.kill()
            raise ChildError(f"{self.label} stopped responding")

    def tell(self, order: object) -> None:
        """A dead worker is not an error here; `check` reports it, with its cause."""
        with contextlib.suppress(OSError):
            self._connection.send(order)

    async def ask(
        self, order: object, reply: type[_Reply], seconds: float = _REPLY_SECONDS
    ) -> _Reply:
        """Give an order, and wait for its answer."""
        answered = asyncio.get_running_loop().create_future()
        self._replies.append(answered)
        self.tell(order)
        deadline = time.monotonic() + seconds
        while not (await asyncio.wait([answered], timeout=_CHECK_SECONDS))[0]:
            self.check()
            if time.monotonic() > deadline:
                raise ChildError(f"{self.label} did not answer")
        answer = answered.result()
        assert isinstance(answer, reply)
        return answer
