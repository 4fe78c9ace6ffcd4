"""Mininet's prompt, with commands for the running fabric. Each docstring is that command's help."""

import asyncio
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console

from spraylab import api
from spraylab.base.errors import SpraylabError, suggest
from spraylab.cli import probing
from spraylab.engines.emulate import p4_shell
from spraylab.engines.emulate.network import MininetPrompt
from spraylab.engines.emulate.session import Session
from spraylab.engines.progress import LiveEvent, Progress
from spraylab.fabric import names
from spraylab.fabric.topology import Node, Role, Topology, host_name
from spraylab.formats import units
from spraylab.formats.yaml_document import Document
from spraylab.report.live import live_view
from spraylab.report.progress import show_progress
from spraylab.report.text import Listing, render, say
from spraylab.scenario.faults.fault import Fault
from spraylab.scenario.reading import validate

_Result = TypeVar("_Result")
_POLL_SECONDS = 0.1
_EVENTS_KEPT = 12
_TRAFFIC_KEYS = ("traffic", "ranks", "placement")


class Prompt(MininetPrompt):
    """Reads commands on the main thread, while the session runs in `loop` on another."""

    prompt = "spraylab> "

    def __init__(
        self,
        session: Session,
        loop: asyncio.AbstractEventLoop,
        console: Console,
        order: Mapping[str, Any],
    ) -> None:
        self._session = session
        self._loop = loop
        self._console = console
        self._order = order
        self._latest: deque[LiveEvent] = deque(maxlen=_EVENTS_KEPT)
        self.mistakes = 0

    def run_until_exit(self) -> None:
        """Until the user leaves."""
        session = self._session
        self._say(
            f"The fabric is running, {session.clock.dilation:,.0f} times slower than life, with "
            "no traffic and no faults. Try: pingall, start, status, help."
        )
        super().__init__(session.network)

    @property
    def _topology(self) -> Topology:
        return self._session.experiment.topology

    def call(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """Run one of the session's coroutines in its loop, and wait for the result."""
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _say(self, text: object) -> None:
        say(self._console, text)

    def _show(self, listing: Listing) -> None:
        self._console.print(render(listing))

    def onecmd(self, line: str) -> Any:
        if not sys.stdin.isatty() and line != "EOF":
            self._say(line)
        try:
            return super().onecmd(line)
        except Exception as error:
            # No command's mistake may cost the session its results.
            known = isinstance(error, SpraylabError | ValueError | OSError)
            self.mistakes += 1
            self._say(f"Error: {error if known else repr(error)}")
            return False

    def default(self, line: str) -> None:
        word = line.split()[0]
        if word not in self.mn:
            commands = [name[3:] for name in self.get_names() if name.startswith("do_")]
            raise SpraylabError(f"no command or node {word!r}; {suggest(word, commands)}")
        super().default(line)

    def _words(self, command: str, line: str, least: int, most: int) -> list[str]:
        words = shlex.split(line)
        if not least <= len(words) <= most:
            raise SpraylabError(f"write {getattr(self, f'do_{command}').__doc__.split(':')[0]}")
        return words

    def do_source(self, line: str) -> None:
        """source FILE: run the commands in a file"""
        [name] = self._words("source", line, 1, 1)
        for command in Path(name).read_text(encoding="utf-8-sig").splitlines():
            self.onecmd(self.precmd(command))

    def do_start(self, line: str) -> None:
        """start [KEY=VALUE ...]: run the scenario's traffic, as in start traffic.size=1MB"""
        settings = shlex.split(line)
        for setting in settings:
            if not setting.startswith(_TRAFFIC_KEYS):
                raise SpraylabError(f"{setting}: only {', '.join(_TRAFFIC_KEYS)} can change now")
        scenario = api.load_scenario(self._order["name"], [*self._order["settings"], *settings])
        start = self.call(self._session.start(scenario))
        # So that a script's next command comes after it.
        while self._session.clock.now() < start:
            time.sleep(_POLL_SECONDS / 10)
        self._say(f"Traffic started at {start:,.1f} µs.")

    def _status(self) -> tuple[Progress, str | None, bool]:
        state = self.call(self._session.status())
        self._latest += state[0].live.events if state[0].live else ()
        return state

    def do_status(self, _line: str) -> None:
        """status: each plane's rate and health, and the latest events"""
        progress, failure, finished = self._status()
        assert progress.live
        traffic = failure or (
            "no traffic is running" if finished else f"{progress.share:.0%} delivered"
        )
        self._say(f"At {progress.time_us:,.1f} µs, {traffic}.")
        self._console.print(live_view(progress.live, self._latest))

    def do_wait(self, line: str) -> None:
        """wait [TIME]: watch until the traffic ends, or for a fabric time such as 20us"""
        until = self._session.clock.now() + units.parse_time(line) if line else None
        with show_progress(self._console) as show:
            while True:
                progress, failure, finished = self._status()
                show(progress)
                if progress.time_us >= until if until is not None else finished or failure:
                    break
                # At a low dilation, one poll is many microseconds of fabric time.
                left = _POLL_SECONDS if until is None else self._session.clock.seconds_until(until)
                time.sleep(min(_POLL_SECONDS, left))
        self._say(f"At {progress.time_us:,.1f} µs{f', {failure}' if failure else ''}.")

    def _fault(self, target: str, options: list[str]) -> Fault:
        if re.fullmatch(r"h\d+", target):
            raise SpraylabError(f"name one of its links, as in {target}-p0l0")
        keys = {key: value for key, _, value in (option.partition("=") for option in options)}
        if "rate" in keys:
            kind = "link-loss"
        elif "-" in target:
            kind = "link-slow" if "factor" in keys else "link-down"
        else:
            kind = "plane-down" if target[1:].isdecimal() else "switch-down"
        for key in keys.keys() - {"rate", "factor"}:
            raise SpraylabError(f"no option {key!r}; give rate= or factor=")
        document = Document()
        document.read_text("", "fail", ())
        return validate(Fault, {"kind": kind, "target": target, **keys}, document)

    def do_fail(self, line: str) -> None:
        """fail TARGET [rate=SHARE | factor=N]: a link, switch or plane, as h0-p1l0, p1s2 or p1.
        With a rate a link loses that share of its frames; with a factor it runs slower."""
        target, *options = self._words("fail", line, 1, 2)
        fault = self._fault(target, options)
        self._say(f"{fault.kind} {fault.target} at {self.call(self._session.fail(fault)):,.1f} µs.")

    def do_restore(self, line: str) -> None:
        """restore TARGET: end what fail began"""
        [target] = self._words("restore", line, 1, 1)
        fault = self._fault(target, ["rate=1"] if target == "all" else [])
        self._say(f"{fault.target} is back at {self.call(self._session.restore(fault)):,.1f} µs.")

    def do_link(self, line: str) -> None:
        """link NODE NODE up|down: Mininet's way to say restore and fail"""
        first, second, state = self._words("link", line, 3, 3)
        if state not in ("up", "down"):
            raise SpraylabError("a link goes up or down")
        (self.do_restore if state == "up" else self.do_fail)(shlex.quote(f"{first}-{second}"))

    def do_paths(self, line: str) -> None:
        """paths HOST: what its NIC believes of each path to each peer"""
        [name] = self._words("paths", line, 1, 1)
        paths = self.call(self._session.paths(names.find_host(self._topology, name)))
        if not paths:
            self._say(f"{name} has no connections yet; start some traffic.")
            return
        good = Counter((path.peer, path.plane) for path in paths if path.state == "good")
        total = Counter((path.peer, path.plane) for path in paths)
        planes = range(self._topology.planes)
        rows = [
            [host_name(peer), *(f"{good[peer, p]}/{total[peer, p]}" for p in planes)]
            for peer in sorted({path.peer for path in paths})
        ]
        self._show(Listing("Good paths", ["to", *(f"plane {p}" for p in planes)], rows))
        for peer, plane, ev, state, pair in paths:
            if state != "good":
                whose = "" if pair is None else f", queue pair {pair}"
                self._say(f"to {host_name(peer)}{whose}, plane {plane}, EV {ev:#x}: {state}")

    def do_pingall(self, _line: str) -> None:
        """pingall: send a packet from every host to every other, over each path of every plane"""
        settings = self._session.experiment.settings
        pings = probing.every_ping(self._topology)
        frames = [(Node(Role.HOST, p[2], p[0]), probing.ping_frame(settings, p)) for p in pings]
        self._show(probing.ping_listing(pings, self.call(self._session.send(frames))))

    def do_trace(self, line: str) -> None:
        """trace FROM TO [PLANE [PATH]]: follow one real packet, as in trace h0 h6 p1 3"""
        words = self._words("trace", line, 2, 4)
        first, second, plane, path = words + ["p0", "0"][len(words) - 2 :]
        port = self._port(first, plane)
        ping = port.number, names.find_host(self._topology, second), port.plane, int(path)
        frame = probing.ping_frame(self._session.experiment.settings, ping)
        self._show(probing.trace_listing(self.call(self._session.trace(port, frame))))

    def _port(self, host: str, plane: str) -> Node:
        topology = self._topology
        return Node(Role.HOST, names.find_plane(topology, plane), names.find_host(topology, host))

    def do_send(self, line: str) -> None:
        """send HOST PLANE PACKET: send a Scapy packet and trace it. to(HOST, PATH) gives headers.
        For example: send h0 p1 to("h6", 3)/Mrc(opcode="probe")/Probe()"""
        words = line.split(maxsplit=2)
        if len(words) < 3:
            raise SpraylabError("write send HOST PLANE PACKET")
        port = self._port(*words[:2])
        frame = probing.user_frame(self._session.experiment.settings, port, words[2])
        seen = self.call(self._session.trace(port, frame, for_nic=True))
        self._show(probing.trace_listing(seen))

    def do_p4(self, line: str) -> None:
        """p4 SWITCH [FILE]: open p4runtime-shell on a switch, or have it run a file"""
        name, *script = self._words("p4", line, 1, 2)
        switch = self._session.p4runtime_of(names.find_switch(self._topology, name))
        folder, request = Path(self._order["shell"]), Path(self._order["request"])
        text = Path(script[0]).read_text(encoding="utf-8-sig") if script else None
        if not p4_shell.is_installed(folder):
            self._say(f"Installing p4runtime-shell in {folder}")
            request.touch()
            while request.exists():
                time.sleep(_POLL_SECONDS)
            if not p4_shell.is_installed(folder):
                raise SpraylabError("p4runtime-shell could not be installed")
        # Ctrl-C is for the shell.
        handler = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            # IPython's history must not land in the user's home, where sudo would make it root's.
            with tempfile.TemporaryDirectory() as history:
                variables = p4_shell.own_variables() | {"IPYTHONDIR": history}
                command = p4_shell.command(folder, switch, scripted=bool(script))
                done = subprocess.run(command, input=text, text=True, env=variables)
        finally:
            signal.signal(signal.SIGINT, handler)
        if done.returncode:
            raise SpraylabError(f"p4runtime-shell ended with code {done.returncode}")
