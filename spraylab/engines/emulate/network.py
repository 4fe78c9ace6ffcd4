"""The Mininet network. Mininet's conventions stay inside this file.

Nothing here is ever torn down: the kernel does that when the sandbox ends.
"""

import ctypes
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

if sys.version_info >= (3, 12):
    import setuptools  # noqa: F401  (provides the distutils that Mininet imports)

from mininet.cli import CLI
from mininet.link import Intf
from mininet.link import Link as MininetLink
from mininet.net import Mininet
from mininet.node import Switch

from spraylab.base.errors import SpraylabError
from spraylab.engines.emulate.messages import LinkPlan
from spraylab.engines.emulate.sockets import set_up
from spraylab.fabric.topology import Link, Node, Role, host_name
from spraylab.fabric.wiring import Wiring

MTU = 9000
_CLONE_NEWNET = 0x40000000
_FIRST_INDEX = 100
# Of an interface, in Linux.
_LONGEST_NAME = 15
_NO_IPV6 = "/proc/sys/net/ipv6/conf/default/disable_ipv6"


class _BareInterface(Intf):  # type: ignore[misc]
    def config(self, **_params: object) -> dict[str, object]:
        """It has no address, and `Network` brings it up."""
        return {}


class _PreparedLink(MininetLink):  # type: ignore[misc]
    def makeIntfPair(self, *_args: object, **_kwargs: object) -> None:  # noqa: N802
        """`Network` makes all the pairs with one command."""


class Network:
    """A namespace for each host, and a veth pair for each link. Switches use the sandbox's.

    If it `is_relayed`, a link is two pairs, with a gap between them for the relay to bridge.
    """

    def __init__(self, wiring: Wiring, is_relayed: bool = False) -> None:
        self._wiring = wiring
        self.is_relayed = is_relayed
        directions = (own for link in wiring.links for own in (link, link[::-1]))
        # Both directions of every link, each with the peer of its sender's interface.
        self.links = {
            link: LinkPlan(
                link,
                f"relay{number}" if is_relayed else self._sender(link[::-1]),
                wiring.topology.rate(link),
                wiring.topology.delay(link) - wiring.topology.delay_range[0],
            )
            for number, link in enumerate(directions)
        }
        # Skips Mininet's set-up, which raises limits for the whole machine and never lowers them.
        Mininet.inited = True
        self.mininet = Mininet(
            controller=None, build=False, link=_PreparedLink, intf=_BareInterface
        )
        for host in wiring.hosts:
            self.mininet.addHost(host_name(host), ip=None)
        for number, switch in enumerate(wiring.switches, 1):
            self.mininet.addSwitch(str(switch), cls=Switch, dpid=f"{number:x}")
        self._make_interfaces()
        for lower, upper in wiring.links:
            ports = wiring.port(lower, upper), wiring.port(upper, lower)
            self.mininet.addLink(
                str(lower), str(upper), *ports, intf=_BareInterface,
                intfName1=interface_name(lower, ports[0]),
                intfName2=interface_name(upper, ports[1]),
            )  # fmt: skip
        # Starting `ip` for each change of carrier would make it milliseconds late.
        self._handles: dict[int, socket.socket] = {}
        for host in wiring.hosts:
            with self.on_host(host):
                self._handles[host] = socket.socket(socket.AF_UNIX)

    @contextmanager
    def on_host(self, host: int) -> Iterator[None]:
        """Sockets that this thread opens meanwhile stay in the host's namespace."""
        with (
            Path("/proc/thread-self/ns/net").open("rb") as home,
            Path(f"/proc/{self.mininet[host_name(host)].pid}/ns/net").open("rb") as away,
        ):
            _enter(away)
            try:
                yield
            finally:
                _enter(home)

    def _sender(self, link: Link) -> str:
        return interface_name(link[0], self._wiring.port(*link))

    def _make_interfaces(self) -> None:
        wiring = self._wiring
        # The kernel's own IPv6 would send neighbour discovery into the fabric.
        if Path(_NO_IPV6).exists():
            for host in (None, *wiring.hosts):
                self._run(host, ["tee", _NO_IPV6], "1")
        commands = ["link set lo up"]
        pairs = self.links if self.is_relayed else wiring.links
        for number, link in enumerate(pairs):
            near, far = self.links[link].interface, self._sender(link)
            is_host = link[0].role is Role.HOST
            # The kernel delays news of a carrier by up to a second if both ends have one index.
            index = _FIRST_INDEX + 2 * number
            commands.append(
                f"link add {near} index {index} mtu {MTU} type veth "
                f"peer name {far} index {index + 1} mtu {MTU}"
                + (f" netns {self.mininet[str(link[0])].pid}" if is_host else "")
            )
            commands += [f"link set {name} up" for name in ((near,) if is_host else (near, far))]
        self._run(None, ["ip", "-batch", "-"], "\n".join(commands))
        for host in wiring.hosts:
            ups = (f"link set {name} up" for name in self.host_interfaces(host))
            self._run(host, ["ip", "-batch", "-"], "\n".join(ups))

    def add_cable(self, one: str, other: str) -> None:
        """A veth pair beside the switches, which is no part of the fabric."""
        commands = [f"link add {one} type veth peer name {other}"]
        commands += [f"link set {name} up" for name in (one, other)]
        self._run(None, ["ip", "-batch", "-"], "\n".join(commands))

    def host_interfaces(self, host: int) -> list[str]:
        """Their names, in the order of the planes."""
        planes = range(self._wiring.topology.planes)
        return [interface_name(Node(Role.HOST, plane, host), plane) for plane in planes]

    def links_to_host(self, host: int) -> list[LinkPlan]:
        """As its agent reads them, in the order of the planes."""
        return [
            self.links[self._wiring.topology.host_link(host, plane)[::-1]]._replace(interface=name)
            for plane, name in enumerate(self.host_interfaces(host))
        ]

    def switch_interfaces(self, switch: Node) -> dict[int, str]:
        """Their names, by port number."""
        return {
            port: interface_name(switch, port) for port in self._wiring.switches[switch].values()
        }

    def start(
        self, host: int | None, command: list[str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process on a host, or with None, beside the switches."""
        if host is None:
            return subprocess.Popen(command, start_new_session=True, **options)
        process: subprocess.Popen[bytes] = self.mininet[host_name(host)].popen(command, **options)
        return process

    def set_carrier(self, port: Node, up: bool) -> None:
        """At the host's end. Taking down the switch's end would stall the whole of a BMv2."""
        name = interface_name(port, port.plane)
        try:
            set_up(self._handles[port.number], name, up)
        except OSError as error:
            raise SpraylabError(f"cannot change the carrier of {name}: {error.strerror}") from None

    def _run(self, host: int | None, command: list[str], text: str = "") -> None:
        pipe = subprocess.PIPE
        process = self.start(host, command, stdin=pipe, stdout=pipe, stderr=pipe)
        _, errors = process.communicate(f"{text}\n".encode())
        if process.returncode:
            raise SpraylabError(f"`{' '.join(command)}` failed: {errors.decode().strip()}")


def _enter(namespace: BinaryIO) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), f"cannot enter {namespace.name}")


class MininetPrompt(CLI):  # type: ignore[misc]
    """Mininet's own, less the commands that need IPv4, OpenFlow or an X server."""

    helpStr = "A line that starts with a node's name runs in its shell, as in: h0 ip link\n"  # noqa: N815
    _UNFIT = (
        "dpctl", "gterm", "iperf", "iperfudp", "pingallfull", "pingpair", "pingpairfull", "switch",
        "x", "xterm",
    )  # fmt: skip

    def __init__(self, network: Network) -> None:
        super().__init__(network.mininet)

    def get_names(self) -> list[str]:
        return [name for name in super().get_names() if name[3:] not in self._UNFIT]

    def onecmd(self, line: str) -> Any:
        is_unfit = self.parseline(line)[0] in self._UNFIT
        return self.default(line) if is_unfit else super().onecmd(line)

    def default(self, line: str) -> None:
        name, _, command = line.strip().partition(" ")
        node = self.mn[name]
        if self.isatty():
            node.sendCmd(command or "true")
            self.waitForNode(node)
        else:
            # Mininet would hand the rest of the script to the node's shell.
            print(node.cmd(command or "true").replace("\r\n", "\n"), end="", flush=True)


def interface_name(node: Node, port: int) -> str:
    """As Mininet would name it, such as `p0l0-eth1`. A host's port number is its plane."""
    name = f"{node}-eth{port}"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"p{node.plane}{node.role.value}{node.number}.eth{port}"
