"""The one process that hosts every embedded switch, each behind its own P4Runtime server."""

import gc
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from spraylab.engines.emulate import messages
from spraylab.engines.emulate.forwarding import Forwarder
from spraylab.engines.sampling import SAMPLED_COUNTERS
from spraylab.switch.errors import RequestError
from spraylab.switch.lossless import LosslessSwitch
from spraylab.switch.p4runtime.server import serve

# Python's default of 5 ms would let one P4Runtime call hold up forwarding for that long.
_THREAD_SLICE_SECONDS = 0.0005


class SwitchProcess:
    """Forwards, and between frames obeys the conductor."""

    def __init__(self, order: messages.StartSwitches, conductor: Connection) -> None:
        self._conductor = conductor
        self._last_ports = {plan.name: max(plan.interfaces) for plan in order.switches}
        forwarder = self._forwarder = Forwarder(order, conductor.fileno())
        self._servers = [
            serve(forwarder.switches[plan.name], plan.address, plan.device_id, forwarder.lock)
            for plan in order.switches
        ]

    def run(self) -> None:
        """Until the process is killed."""
        while True:
            self._forwarder.forward()
            order = self._conductor.recv()
            with self._forwarder.lock:
                reply = self._handle_order(order)
            self._conductor.send(reply)

    def _handle_order(self, order: object) -> object:
        forwarder = self._forwarder
        if isinstance(order, messages.ReadQueues):
            return self._queue_counters()
        if isinstance(order, messages.ReadPauses):
            return self._pauses()
        if isinstance(order, messages.Finish):
            return messages.SwitchReport(forwarder.lags.take(1e12))
        if isinstance(order, messages.Pace):
            forwarder.links.set_pace(order)
        elif isinstance(order, messages.LinkRate):
            forwarder.links.set_rate(order)
        elif isinstance(order, messages.SetRates):
            self._set_rates(order)
        return messages.Ready()

    def _set_rates(self, order: messages.SetRates) -> None:
        forwarder = self._forwarder
        for name, rates in order.rates.items():
            for port, rate in rates.items():
                forwarder.switches[name].add_port(port, rate)
            # A switch gets its rates again after a reboot, which emptied its queues.
            forwarder.switches[name].resume_drained(forwarder.switch_time())
        # Rates come last in setting a switch up. A full collection of all that it has made by
        # then would stop forwarding for tens of milliseconds.
        gc.freeze()

    def _pauses(self) -> messages.Pauses:
        at = self._forwarder.monotonic_ns_at
        return messages.Pauses(
            {
                name: [(port, at(start) / 1e9, at(end) / 1e9) for port, start, end in own.pauses]
                for name, own in self._forwarder.switches.items()
                if isinstance(own, LosslessSwitch)
            }
        )

    def _queue_counters(self) -> messages.QueueCounters:
        cells = {}
        for name, last in self._last_ports.items():
            # A program that lacks these counters is reported when its totals are read.
            with suppress(RequestError):
                pipeline = self._forwarder.switches[name].pipeline
                for counter in SAMPLED_COUNTERS:
                    pipeline.check_cell(counter, last)
                cells[name] = [
                    pipeline.counter_cells(counter)[: 2 * last + 2].tobytes()
                    for counter in SAMPLED_COUNTERS
                ]
        return messages.QueueCounters(time.monotonic(), cells)


def main() -> None:
    """Orders come on standard input."""
    sys.setswitchinterval(_THREAD_SLICE_SECONDS)
    conductor = Connection(0)
    process = SwitchProcess(conductor.recv(), conductor)
    conductor.send(messages.Ready())
    process.run()


if __name__ == "__main__":
    main()
