"""The NIC's side of a congestion plug-in's two halves, and of telemetry.

A queue pair has these only if its plug-ins use them, so they are left as Python.
"""

import operator
from collections import deque
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, Protocol

from spraylab.base.plugin_errors import hook_error
from spraylab.base.plugins import Plugin
from spraylab.base.time import NEVER, microseconds
from spraylab.nic.congestion import WindowController
from spraylab.nic.paths import Path, Paths
from spraylab.nic.receiver import Downlink, Receiver, Sender
from spraylab.nic.selector import Selector
from spraylab.nic.timer import PluginTimer, overridden
from spraylab.wire import tag
from spraylab.wire.extension import MOST_ECHOES, MOST_FIELDS, Extension, unpack
from spraylab.wire.frames import Packet

# A controller with none of these, and no receiving half, needs no `SendingHalf`.
_HOOKS = ("on_packet_sent", "on_backlog", "write_fields", "on_tag", "on_notice", "expire")


def as_fields(given: Any) -> tuple[int, ...]:
    """Raises TypeError for what a packet cannot carry."""
    fields = tuple(map(operator.index, given))
    if len(fields) > MOST_FIELDS:
        raise TypeError(f"a packet carries at most {MOST_FIELDS} fields, not {len(fields)}")
    return fields


def _written(half: object, given: object, count: int | None) -> tuple[int, ...]:
    try:
        fields = as_fields(given)
        if count in (None, len(fields)):
            return fields
    except TypeError:
        pass
    wanted = f"up to {MOST_FIELDS}" if count is None else f"`data_fields`, here {count},"
    raise hook_error(half, "write_fields", f"gave {given!r:.60}; return {wanted} whole numbers")


def needs_half(controller: WindowController) -> bool:
    """Whether it has any hook that only a `SendingHalf` calls."""
    return any(overridden(controller, WindowController, name) for name in _HOOKS)


class SendingHalf:
    """For one queue pair. `controller` is None under NSCC, where only the selector hears tags."""

    def __init__(
        self,
        controller: WindowController | None,
        selector: Selector,
        paths: Paths,
        signals: Sequence[str],
        fields: int | None,
        backlog: Callable[[], int],
    ) -> None:
        self._controller = controller
        self._selector = selector
        self._paths = paths
        self._fields = fields
        self._backlog = backlog
        self._known_backlog = 0
        # Each plane takes the signals in turn, or planes that take turns would each get only one.
        self._tags = [cycle(map(tag.blank, signals)) for _ in range(self._paths.planes)]
        has_timer = controller and overridden(controller, WindowController, "expire")
        self._timer = PluginTimer(controller) if has_timer else None

    def deadline(self) -> int:
        """When to call `expire`, as the controller's hooks have left it."""
        if self._timer is None:
            return NEVER
        self._timer.read_deadline()
        return self._timer.deadline

    def expire(self, now: int) -> None:
        """Calls the controller if its deadline has come."""
        if self._timer is not None:
            self._timer.expire(now)

    def check_backlog(self, now: int) -> None:
        """Call after anything that may have added to it."""
        before, self._known_backlog = self._known_backlog, self._backlog()
        if self._controller and self._known_backlog > before:
            self._controller.on_backlog(now=microseconds(now))

    def on_sent(self, size: int, now: int) -> bytes:
        """Returns the data packet's extension header, which may be empty."""
        controller, now_us = self._controller, microseconds(now)
        if controller is None:
            return b""
        self._known_backlog = self._backlog()
        controller.on_packet_sent(size=size, now=now_us)
        if self._fields is None:
            return b""
        fields = _written(controller, controller.write_fields(now=now_us), self._fields)
        return Extension(fields, (), self._known_backlog).pack()

    def next_tag(self, plane: int) -> int:
        """The bits of the tag for a data packet in this plane."""
        return next(self._tags[plane])

    def on_extension(self, packet: Packet, at: int, is_control: bool, now: int) -> None:
        """Of a SACK, or of the receiving half's control packet."""
        controller, now_us = self._controller, microseconds(now)
        extension = unpack(packet.frame.data, at)
        for ev, bits in extension.echoes:
            path, own = self._paths.find(ev), tag.read_tag(bits)
            if path and own:
                self._selector.on_tag(path, own, now_us)
                if controller:
                    controller.on_tag(path=path, tag=own, now=now_us)
        if controller and is_control:
            controller.on_control(fields=extension.fields, now=now_us)
        elif controller and extension.fields:
            controller.on_sack_fields(fields=extension.fields, now=now_us)

    def on_notice(self, path: Path, own: tag.Tag | None, now: int) -> None:
        """A switch has sent back the headers of a packet that took this path."""
        if self._controller:
            self._controller.on_notice(path=path, tag=own, now=microseconds(now))


class _Services(Protocol):
    receiver_at: int
    bytes_received: int

    def live_rate(self) -> float: ...


class ReceivingHalf:
    """A NIC's one `Receiver`."""

    def __init__(self, plugin: Plugin, services: _Services, *known: Any) -> None:
        """`known` are the first fields of its `Downlink`."""
        self._services = services
        self.data_bytes = 0
        host, shared, base_rtt, packet, log = known
        self.receiver = plugin.make(Receiver, Downlink(host, shared, base_rtt, packet, log, self))
        self._timer = PluginTimer(self.receiver)
        self.read_deadline()

    def rate(self) -> float:
        """As `Downlink.rate`."""
        return self._services.live_rate()

    def other_bytes(self) -> int:
        """As `Downlink.other_bytes`."""
        return self._services.bytes_received - self.data_bytes

    def read_deadline(self) -> None:
        """Call after any hook."""
        self._timer.read_deadline()
        self._services.receiver_at = self._timer.deadline

    def expire(self, now: int) -> None:
        """Calls the receiver if its deadline has come."""
        self._timer.expire(now)
        self._services.receiver_at = self._timer.deadline


class Inflow:
    """What one queue pair's responder passes to the receiving half, and echoes to the sender."""

    def __init__(self, half: ReceivingHalf | None, sender: Sender) -> None:
        self._half = half
        self._sender = sender
        self._echoes: deque[tuple[int, int]] = deque(maxlen=MOST_ECHOES)

    def _fields(self, packet: Packet, at: int) -> tuple[int, ...]:
        if not at:
            return ()
        extension = unpack(packet.frame.data, at)
        self._sender.backlog = extension.backlog
        return extension.fields

    def on_data(self, packet: Packet, at: int, now: int) -> None:
        """`at` is where its extension header is, or 0."""
        if packet.is_tagged:
            self._echoes.append((packet.ev, packet.tag))
        if half := self._half:
            half.data_bytes += packet.wire_bytes()
            half.receiver.on_data(
                sender=self._sender,
                size=packet.nominal,
                fields=self._fields(packet, at),
                marked=packet.congested,
                now=microseconds(now),
            )
            half.read_deadline()

    def on_trim(self, packet: Packet, at: int, last_hop: bool, now: int) -> None:
        """As `on_data`."""
        if half := self._half:
            half.receiver.on_trim(
                sender=self._sender,
                size=packet.nominal,
                fields=self._fields(packet, at),
                last_hop=last_hop,
                now=microseconds(now),
            )
            half.read_deadline()

    def on_control(self, packet: Packet, at: int, now: int) -> None:
        """Of the sending half's control packet."""
        if half := self._half:
            fields = self._fields(packet, at)
            half.receiver.on_control(sender=self._sender, fields=fields, now=microseconds(now))
            half.read_deadline()

    def for_sack(self, now: int) -> bytes:
        """The extension header of a SACK that is leaving, which may be empty."""
        fields: tuple[int, ...] = ()
        if half := self._half:
            given = half.receiver.write_fields(sender=self._sender, now=microseconds(now))
            fields = _written(half.receiver, given, None)
            half.read_deadline()
        echoes = list(self._echoes)
        self._echoes.clear()
        return Extension(fields, echoes).pack() if fields or echoes else b""
