"""Listens on the links between switches, beside the switches themselves."""

import asyncio
from collections.abc import Callable, Iterable

from spraylab.engines.emulate.network import Network
from spraylab.engines.emulate.sockets import RawPort
from spraylab.fabric.topology import Link

# The direction of a link, a frame on it, and when its first bit left, on the monotonic clock.
OnFrame = Callable[[Link, bytes, float], None]


class Taps:
    """Made inside a running event loop. Each link's second end must be a switch."""

    def __init__(self, network: Network, links: Iterable[Link], on_frame: OnFrame) -> None:
        self._on_frame = on_frame
        self._ports = {link: RawPort(network.links[link].interface) for link in links}
        for link, port in self._ports.items():
            asyncio.get_running_loop().add_reader(port.fileno(), self._read, link)

    def _read(self, link: Link) -> None:
        for frame, time in self._ports[link].read():
            self._on_frame(link, frame, time)

    async def close(self) -> None:
        """Hand over the frames that still wait, and stop listening."""
        for link, port in self._ports.items():
            asyncio.get_running_loop().remove_reader(port.fileno())
            self._read(link)
        # The kernel takes some milliseconds over each.
        await asyncio.gather(*(asyncio.to_thread(port.close) for port in self._ports.values()))
