"""Endpoint operations with one peer: port status, and the EV probes that test a reverse path."""

from typing import Final

from spraylab.base import records
from spraylab.base.time import NEVER
from spraylab.nic.connection import Services
from spraylab.nic.mrc.control import ControlSender
from spraylab.nic.parameters import Parameters
from spraylab.nic.paths import Path
from spraylab.wire import frames, mrc
from spraylab.wire.mrc import EndpointRequest, EndpointResponse

_ID_MASK: Final = 0xFFFF
_OPEN_PROBES: Final = 256


class Endpoint:
    """Knows which ports work at each end, as the masks `local_ports` and `peer_ports`.

    MRC 7.3 makes these operations best-effort. Repeating a port status until it is answered is our
    own rule.
    """

    # It has no paths of its own, and borrows those of the queue pair that was last answered.
    control: ControlSender

    def __init__(self, nic: Services, parameters: Parameters) -> None:
        self._parameters = parameters
        self._rng = nic.rng
        self.local_ports = self.peer_ports = (1 << nic.parameters.planes) - 1
        self.deadline = NEVER
        self._status_id = self._peer_status_id = 0
        self._retry_wait = 0
        self._probe_id = 0
        self._probed: dict[int, tuple[Path, ControlSender]] = {}

    def announce(self, now: int) -> None:
        """Tell the peer which of our ports work (MRC 7.4.8), and keep on until it answers."""
        self._status_id = self._status_id + 1 & _ID_MASK
        self._retry_wait = 2 * self._parameters.base_rtt
        self._send_status(now)

    def expire(self, now: int) -> None:
        """Repeat an unanswered port status, at doubling intervals."""
        if now >= self.deadline:
            self._retry_wait = min(2 * self._retry_wait, self._parameters.timeout)
            self._send_status(now)

    def _send_status(self, now: int) -> None:
        # Over every port of ours, even where the peer's is said to be dead: that news may be old.
        for plane in range(self._parameters.planes):
            if self.local_ports >> plane & 1:
                paths = self.control.paths.active[plane] or [
                    path
                    for path in self.control.paths.by_ev.values()
                    if path.plane == plane and not path.denied
                ]
                if paths:
                    self._request(self._rng.choice(paths), mrc.OP_PORT_STATUS, self._status_id, now)
        self.deadline = now + self._retry_wait

    def _request(self, path: Path, op: int, request_id: int, now: int) -> None:
        request, is_status = EndpointRequest(), op == mrc.OP_PORT_STATUS
        request.op, request.ports = op, self.local_ports if is_status else 0
        request.timestamp = mrc.timestamp(now, self._parameters.tick)
        request.timestamp_format = mrc.timestamp_format(self._parameters.tick)
        kind = records.PORT_STATUS if is_status else records.EV_PROBE
        self.control.send(
            path, kind, frames.DSCP_CONTROL, mrc.ENDPOINT_REQUEST, 0, request_id, request
        )

    def on_status(self, request_id: int, ports: int) -> None:
        """Adopt the peer's port mask, unless a newer one has overtaken it."""
        is_newer = 0 < request_id - self._peer_status_id & _ID_MASK <= _ID_MASK // 2
        if is_newer:
            self._peer_status_id = request_id
            self.peer_ports = ports & (1 << self._parameters.planes) - 1

    def answer(self, request_id: int, request: EndpointRequest) -> None:
        """Respond to a request of either kind, echoing its id (MRC 7.4.7, 7.4.8)."""
        response = EndpointResponse()
        response.op, response.timestamp = request.op, request.timestamp
        self.control.reply(
            records.ENDPOINT_RESPONSE, mrc.ENDPOINT_RESPONSE, 0, request_id, response
        )

    def probe(self, path: Path, asker: ControlSender, now: int) -> None:
        """Send an EV probe (MRC 7.4.7), to learn whether a queue pair's feedback could go there."""
        # Answers may take longer than the gap between probes, so many stay open.
        most = _OPEN_PROBES * self._parameters.queue_pairs
        self._probe_id = (self._probe_id + 1) % most & _ID_MASK
        self._probed[self._probe_id] = path, asker
        self._request(path, mrc.OP_EV_PROBE, self._probe_id, now)

    def on_response(self, request_id: int, response: EndpointResponse, now: int) -> None:
        """An answered probe proves its path, and an answered port status need not be repeated."""
        if response.op != mrc.OP_EV_PROBE:
            if request_id == self._status_id:
                self.deadline = NEVER
        elif request_id in self._probed:
            path, self.control = self._probed.pop(request_id)
            self.control.reverse.prove(path, now)
