"""Finds BMv2, and does the two things that P4Runtime cannot: start it, and set its queues."""

import io
import shutil
import subprocess
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from spraylab.base.errors import SpraylabError

# `auto` takes BMv2 if it is usable, and otherwise the embedded switch.
SwitchChoice = Literal["auto", "bmv2", "embedded"]

PROGRAM = "simple_switch_grpc"
START_DEADLINE_S = 20.0
QUEUES = 2

_ANSWER_DEADLINE_S = 10.0

# A full BMv2 queue drops without counting, so the P4 program's own limit must always come first.
_QUEUE_DEPTH = 1 << 24

_THRIFT_IDL = """
service SimpleSwitch {
    i32 set_all_egress_queue_depths(1: i32 packets);
    i32 set_egress_priority_queue_rate(1: i32 port, 2: i32 priority, 3: i64 packets_per_second);
}
"""


class Bmv2Unusable(SpraylabError):  # noqa: N818
    """There is no BMv2 that can run a fabric. The message says why."""


@dataclass(frozen=True)
class Bmv2:
    """An installed `simple_switch_grpc`, which has all that a fabric needs."""

    path: str
    version: str
    has_notifications: bool = True  # whether it was built with nanomsg

    def command(
        self,
        device_id: int,
        interfaces: Mapping[int, str],
        grpc_port: int,
        thrift_port: int,
        program: Path | None = None,
    ) -> list[str]:
        """Thrift listens on every address, so use a private namespace."""
        command = [self.path, str(program or "--no-p4"), "--log-level", "off"]
        command += ["--device-id", str(device_id), "--thrift-port", str(thrift_port)]
        if self.has_notifications:
            command += ["--notifications-addr", "inproc://notifications"]  # not a file in /tmp
        for port, interface in interfaces.items():
            command += ["--interface", f"{port}@{interface}"]
        command += ["--", "--priority-queues", str(QUEUES)]
        return [*command, "--grpc-server-addr", f"127.0.0.1:{grpc_port}"]


def find_bmv2() -> Bmv2:
    """The one on PATH. Raises Bmv2Unusable if there is none, or it lacks an option that we need."""
    path = shutil.which(PROGRAM)
    if path is None:
        raise Bmv2Unusable(f"{PROGRAM} is not on PATH")
    usage = _ask(path, "--help")
    version = next(iter(_ask(path, "--version").split()), "unknown")
    if "--priority-queues" not in usage:
        raise Bmv2Unusable(
            f"{path} ({version}) is too old: it lacks --priority-queues; install a newer build"
        )
    if "--thrift-port" not in usage:
        raise Bmv2Unusable(
            f"{path} was built without Thrift, which sets port rates; configure it --with-thrift"
        )
    return Bmv2(path, version, "--notifications-addr" in usage)


def _ask(path: str, flag: str) -> str:
    try:
        done = subprocess.run(
            [path, flag],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_ANSWER_DEADLINE_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Bmv2Unusable(f"{path} does not run: {error}") from None
    if done.returncode:
        reason = done.stderr.strip() or f"exit status {done.returncode}"
        raise Bmv2Unusable(f"{path} does not run: {reason}")
    return done.stdout


def set_queues(thrift_port: int, queue: int, packets_per_second: Mapping[int, int]) -> None:
    """Limit one queue of each port, by Thrift's number for it. A rate of 0 is no limit."""
    from thriftpy2.thrift import TException

    # A starting BMv2 first refuses connections, then accepts them without knowing the service.
    deadline = time.monotonic() + START_DEADLINE_S
    while True:
        try:
            return _set_queues_once(thrift_port, queue, packets_per_second)
        except (TException, OSError) as error:
            if time.monotonic() > deadline:
                raise Bmv2Unusable(
                    f"cannot set BMv2's queues through Thrift on port {thrift_port}: {error}. "
                    f"Check that it runs, and that {PROGRAM} itself was configured --with-thrift"
                ) from None
            time.sleep(0.02)


def _set_queues_once(thrift_port: int, queue: int, packets_per_second: Mapping[int, int]) -> None:
    from thriftpy2.protocol.binary import TBinaryProtocol
    from thriftpy2.protocol.multiplex import TMultiplexedProtocol
    from thriftpy2.thrift import TClient
    from thriftpy2.transport import TSocket
    from thriftpy2.transport.buffered import TBufferedTransport

    socket = TSocket("127.0.0.1", thrift_port, socket_timeout=1000 * _ANSWER_DEADLINE_S)
    with closing(TBufferedTransport(socket)) as transport:
        transport.open()
        protocol = TMultiplexedProtocol(TBinaryProtocol(transport), "simple_switch")
        client = TClient(load_thrift(), protocol)
        client.set_all_egress_queue_depths(_QUEUE_DEPTH)
        for port, rate in packets_per_second.items():
            client.set_egress_priority_queue_rate(port, queue, rate)


@cache
def load_thrift() -> Any:
    """The switch's service. Call it before any thread does: two that import Thrift can deadlock."""
    import thriftpy2.protocol
    import thriftpy2.transport

    return thriftpy2.load_fp(io.StringIO(_THRIFT_IDL), "bmv2_queues_thrift").SimpleSwitch
