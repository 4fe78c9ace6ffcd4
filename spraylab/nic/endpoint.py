"""Endpoint operations with one peer: port status, and the EV probes that test a reverse path."""

import random
from collections.abc import Callable
from typing import Final

from spraylab.nic.config import NicConfig
from spraylab.nic.paths import Path, Paths
from spraylab.values import records
from spraylab.values.time import NEVER
from spraylab.wire import mrc
from spraylab.wire.mrc import EndpointRequest, EndpointResponse

# Sends a request on a path: its kind in the log, its id and its body.
Request = Callable[[Path, int, int, bytes], None]

_ID_MASK: Final = 0xFFFF


class Endpoint:
    def __init__(
        self, paths: Paths, config: NicConfig, rng: random.Random, request: Request
    ) -> None:
        self._paths = paths
        self._config = config
        self._rng = rng
        self._request = request
        self.local_ports = self.peer_ports = paths.planes_up
        self.deadline = NEVER
        self._status_id = self._peer_status_id = 0
        self._retry_wait = 0
        self._probe_id = 0
        self._probed: dict[int, Path] = {}

    def announce(self, now: int) -> None:
        """Tell the peer which of our ports work, and keep telling it until it answers."""
        self._status_id = self._status_id + 1 & _ID_MASK
        self._retry_wait = 2 * self._config.ps.base_rtt
        self._send_status(now)

    def expire(self, now: int) -> None:
        if now >= self.deadline:
            self._retry_wait = min(2 * self._retry_wait, self._config.ps.timeout)
            self._send_status(now)

    def _send_status(self, now: int) -> None:
        body = self._body(mrc.OP_PORT_STATUS, self.local_ports, now)
        # Over every port of ours, even where the peer's is said to be dead: that news may be old.
        for plane in range(len(self._config.port_rates)):
            if self.local_ports >> plane & 1:
                paths = self._paths.active[plane] or [
                    path
                    for path in self._paths.by_ev.values()
                    if path.plane == plane and not path.denied
                ]
                if paths:
                    self._request(
                        self._rng.choice(paths), records.PORT_STATUS, self._status_id, body
                    )
        self.deadline = now + self._retry_wait

    def _body(self, op: int, ports: int, now: int) -> bytes:
        tick = self._config.ps.tick
        return EndpointRequest(op, ports, mrc.timestamp(now, tick)).pack(mrc.timestamp_format(tick))

    def on_status(self, request_id: int, ports: int) -> None:
        is_newer = 0 < request_id - self._peer_status_id & _ID_MASK <= _ID_MASK // 2
        if is_newer:
            self._peer_status_id = request_id
            self.peer_ports = ports & (1 << len(self._config.port_rates)) - 1

    def probe(self, path: Path, now: int) -> None:
        # Answers may take longer than the gap between probes, so a few stay open.
        self._probe_id = (self._probe_id + 1) % 16
        self._probed[self._probe_id] = path
        body = self._body(mrc.OP_EV_PROBE, 0, now)
        self._request(path, records.EV_PROBE, self._probe_id, body)

    def on_response(self, request_id: int, response: EndpointResponse) -> Path | None:
        """Returns the path that an answered probe has proven."""
        if response.op == mrc.OP_EV_PROBE:
            return self._probed.pop(request_id, None)
        if request_id == self._status_id:
            self.deadline = NEVER
        return None
