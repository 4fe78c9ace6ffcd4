"""The one process that runs the `relay` for all the links of a BMv2 fabric."""

import gc
from multiprocessing.connection import Connection

from spraylab.engines.emulate import messages
from spraylab.engines.emulate.relay import Relay


def main() -> None:
    """Orders come on standard input, and each is answered."""
    conductor = Connection(0)
    relay = Relay(conductor.recv(), conductor.fileno())
    # It makes no reference cycles, and a collection would hold up every link.
    gc.disable()
    conductor.send(messages.Ready())
    while True:
        relay.forward()
        order = conductor.recv()
        if isinstance(order, messages.Pace):
            relay.links.set_pace(order)
        elif isinstance(order, messages.LinkRate):
            relay.links.set_rate(order)
        conductor.send(relay.report() if isinstance(order, messages.Finish) else messages.Ready())


if __name__ == "__main__":
    main()
