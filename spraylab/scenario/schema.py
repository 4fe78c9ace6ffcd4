"""The keys of a scenario file. `experiment.defaults` derives those left as None from the fabric.

In the descriptions, the base RTT is the round-trip time of a full frame and its acknowledgement
over the longest path, with nothing queued.
"""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError, WithJsonSchema

from spraylab.control.app import Forwarding
from spraylab.nic.config import UNLIMITED_RETRIES
from spraylab.nic.transports import TRANSPORTS
from spraylab.scenario import expectations
from spraylab.scenario.costs import CostsSpec
from spraylab.scenario.faults.fault import DenialSpec, Fault
from spraylab.scenario.fields import (
    BY_NAME,
    Count,
    Factor,
    Int,
    Interval,
    Named,
    Number,
    Rate,
    Section,
    Share,
    Size,
    Time,
    Word,
    also,
    if_text,
    normal_word,
    one_of,
)
from spraylab.scenario.json_schema import AsWritten
from spraylab.scenario.kind import WithOwnKeys
from spraylab.scenario.noise import NoiseSpec
from spraylab.scenario.overrides import listed
from spraylab.scenario.topology import TopologySpec
from spraylab.scenario.traffic.item import TrafficItem
from spraylab.wire.extension import MOST_FIELDS
from spraylab.wire.frames import PSN_MASK, ROCE_UDP_PORT
from spraylab.wire.tag import SIGNALS

MAX_BUFFER = 2**30


class SwitchSpec(Section):
    """The queues of every switch."""

    buffer: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    """The capacity of each port's data queue. By default it is a port's rate × the base RTT, or
    five times that without trimming. With PFC it is `pfc_pause` plus headroom for every port of the
    switch, so that no queue overflows. With `shared_buffer` it is as much as one queue could take
    of that."""
    shared_buffer: Annotated[Size, Field(ge=1, le=MAX_BUFFER)] | None = None
    """One pool for all the data queues of a switch. A queue then grows only while it is shorter
    than `alpha` times what is free of the pool. With PFC the same rule says when a neighbour is
    paused."""
    alpha: Annotated[Factor, Field(ge=1 / 1024, le=1024)] = 1
    """That factor, the dynamic threshold's. With n full queues, each settles at `alpha` ×
    `shared_buffer` / (1 + n × `alpha`)."""
    ecn_min: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    """The queue length at which the switch begins to mark packets as congested (ECN). By default it
    is 0.2 of a port's rate × the base RTT for MRC, and 1 times that for RoCE. If the buffer is too
    small for the default `ecn_max`, both shrink in proportion."""
    ecn_max: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    """The queue length from which every packet is marked. By default it is 0.8 of a port's rate ×
    the base RTT for MRC, and 10 times that product for RoCE."""
    ecn_probability: Annotated[Share, Field(ge=0.001)] | None = None
    """The chance of a mark just below `ecn_max`. By default it is 1 for MRC and 0.2 for RoCE."""
    last_hop_ecn: bool | None = None
    """Whether a leaf also marks on its links to hosts. By default it does for RoCE only."""
    trimming: bool | None = None
    """Whether a full queue cuts a packet down to its headers and forwards those, where it would
    otherwise drop it. It is on by default for MRC without PFC; RoCE cannot have it."""
    pfc: bool | None = None
    """Whether a switch pauses a neighbour before a queue overflows (priority flow control). By
    default it does for RoCE only."""
    pfc_pause: Annotated[Size, Field(ge=1, le=MAX_BUFFER)] | None = None
    """A neighbour is paused once so many of its bytes wait in the switch. By default that is 4 × a
    port's rate × the base RTT."""
    pfc_resume: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    """A neighbour may send again once so few of its bytes wait. By default that is two frames fewer
    than `pfc_pause`."""
    flowlet_gap: Interval | None = None
    """Where switches choose for each flowlet, how long a flow must be idle before it may change its
    path. By default it is half the base RTT, or ten base RTTs with PFC. `simulate` rounds it to
    whole microseconds."""
    adaptive: Annotated[Literal["packet", "flowlet"], Word] = "packet"
    """With `forwarding: adaptive`, whether a switch chooses for each packet or each flowlet."""
    staleness: Time = 0.0
    """With `forwarding: adaptive`, how long a switch goes by one look at its queues. `simulate`
    rounds it to whole microseconds."""


class NsccSpec(Section):
    """The constants of NSCC, MRC's congestion control, which sets a window from delay and ECN. The
    three increases are stated for a NIC of 100 Gb/s and an RTT of 12 µs, and grow in proportion to
    rate × RTT."""

    target_delay: Interval | None = None
    """The queueing delay to aim at. The window shrinks when packets are both marked and delayed by
    this much or more. By default it is 0.75 of the base RTT, or all of it without trimming."""
    max_window: Annotated[Number, Field(gt=0)] = 1.5
    """The largest window, which is also the first, in units of the NIC's total rate × the least RTT
    seen."""
    gamma: Number = 0.8
    """How hard the window is cut, at most once an RTT. It loses this share of the part by which the
    average delay exceeds the target: gamma × (delay - target) / delay."""
    max_decrease: Share = 0.5
    """The largest share of the window that one such cut may take."""
    fair_increase: Number = 5
    """How many packets the window gains in an RTT while delay is above the target but packets are
    unmarked. That suggests one slow path, and not congestion."""
    eta: Number = 0.15
    """How many packets the window gains in each base RTT whatever the signals, so that small
    windows catch up with large ones."""
    fast_increase: Number = 0.25
    """How many bytes the window gains for each byte acknowledged, once a whole window of packets
    has met almost no queueing."""
    latch: bool = True
    """Whether fast increase, once begun, lasts until a packet meets some queueing below the target,
    or is both marked and above it, as in htsim. Otherwise it also ends at any delay above the
    target, and whenever the window outgrows the bytes that met no queueing."""
    quick_adapt_gate: Annotated[Int, Field(ge=0, le=16)] = 3
    """Quick adapt answers heavy congestion by cutting the window at once to what was just
    delivered. It acts after a trim, or without trimming after a delay of four targets, if less than
    1/2^gate of the largest window got through in one base RTT plus the target."""


class NicSpec(Section):
    """The network card of every host."""

    mtu: Annotated[Size, Field(ge=256, le=8192, multiple_of=4)] = 4096
    """The payload bytes in a full packet."""
    paths: Count = 128
    """The most paths that one connection uses. The planes share them equally, and each has at least
    one."""
    udp_port: Annotated[Count, Field(le=0xFFFF)] = ROCE_UDP_PORT
    """The UDP port that packets are sent to."""
    start_psn: Annotated[Int, Field(ge=0, le=PSN_MASK)] | None = None
    """The first packet sequence number (PSN) of every connection. By default it is drawn from the
    seed."""
    mpr: Annotated[Count, Field(le=128)] = 32
    """MRC's maximum PSN range: how far a sender may run ahead of its oldest unacknowledged packet,
    in units of 128 packets."""
    mpr_pool: Annotated[Count, Field(le=1_000_000)] | None = None
    """How many such units an MRC NIC can track for all its senders together. It shares them among
    the queue pairs that are receiving, and tells each its range (dynamic MPR). By default there is
    no such limit."""
    memory_rate: Rate | None = None
    """How fast a host's memory takes payload from its MRC NIC. What waits fills `receive_buffer`,
    and the NIC then asks its senders for smaller windows. By default memory is never behind."""
    receive_buffer: Annotated[Size, Field(ge=8192, le=2**30)] = 2**20
    """How much payload can wait in a NIC for `memory_rate`. A packet that does not fit is refused,
    and sent again."""
    max_immediates: Annotated[Count, Field(le=32)] = 32
    """How many messages that notify their receiver (WRITEs with immediate) may be in flight on one
    MRC queue pair."""
    sack_bytes: Size = 16384
    """How much payload may arrive before the receiver acknowledges it. MRC's acknowledgements are
    selective (SACKs)."""
    sack_delay: Interval | None = None
    """The longest that an arrival goes unacknowledged. By default it is half the base RTT."""
    loss_delay: Interval | None = None
    """How long after it was sent a missing packet is taken as lost, if later ones have arrived.
    Sprayed packets overtake each other, so by default it is the longest that a healthy packet can
    go unacknowledged: the base RTT, plus `sack_delay`, plus the wait in a full queue at every
    switch on the longest path. It is at most `timeout`."""
    timeout: Interval | None = None
    """How long a sender that hears nothing waits before it sends a packet again. MRC's timer can
    only be 1.024 µs times a power of two. The default is the least such time that is at least 1.25
    times both `loss_delay` and that key's own default."""
    linear_retries: Annotated[Int, Field(ge=0, le=7)] = 4
    """How many times a packet is sent again with the same timeout."""
    exponential_retries: Annotated[Int, Field(ge=0, le=UNLIMITED_RETRIES)] = 3
    """How many more times it is sent again, with a timeout that doubles each time, up to 17.18 s.
    After that the queue pair fails. As in MRC, 25 means that it never gives up."""
    probe_interval: Interval | None = None
    """The least time between a port's probes of the paths that MRC has stopped using. By default it
    is four times the base RTT."""
    queue_pairs: Annotated[Count, Field(le=1024)] = 1
    """How many queue pairs a connection has. Under MRC each sprays over all the paths, and a short
    message can pass a long one on another. Under RoCE each port has so many, and each keeps to one
    path."""
    striping: bool = True
    """Whether RoCE cuts each message into a stripe for every queue pair. Otherwise whole messages
    go to the queue pairs in turn, as is NCCL's default."""
    cnp_interval: Time = 4.0
    """The least time between a RoCE receiver's congestion notification packets (CNPs)."""
    port_status: bool = True
    """Whether an MRC NIC tells its peers when one of its ports is dead."""
    carrier_delay: Interval = 1.0
    """How long a NIC takes to act when a link's carrier, its signal, is lost or comes back."""
    data_fields: Annotated[Int, Field(ge=0, le=MOST_FIELDS)] | None = None
    """How many fields of the congestion plug-in's own each data packet carries. A run records here
    what the plug-in declares, so there is no need to set it."""
    nscc: NsccSpec = NsccSpec.model_construct()
    """The constants of MRC's congestion control."""


def _flatten(value: object) -> object:
    return expectations.flatten(value) if isinstance(value, dict) else value


def _flag_or_auto(value: object) -> object:
    if isinstance(value, str) and normal_word(value) == "auto":
        return "auto"
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError(f"should be auto, true or false, not {repr(value)[:60]}") from None


_Items = list[Annotated[TrafficItem, WithOwnKeys]]
_Signals = list[Annotated[str, one_of(SIGNALS), Word]]
# Conditions may be nested, and need not be text.
_Conditions = Annotated[dict[str, str], WithJsonSchema({"type": "object"})]


class Scenario(Section):
    """One experiment: a fabric, its traffic and faults, and the policies that are on trial."""

    description: str = ""
    """Free text, which the report shows."""
    topology: Annotated[TopologySpec, also(BY_NAME)]
    """The fabric. In place of its keys, give the name of a bundled topology or a file's path. That
    may also be a `.topo` file of htsim's, or a topology file of an ns-3 simulator."""
    traffic: Annotated[_Items, Field(min_length=1), also(BY_NAME, single=True)]
    """What the hosts send: one item or a list of them. In their place, give a file's path or the
    name of bundled traffic."""
    ranks: Annotated[Int, Field(ge=2)] | None = None
    """How many ranks, the processes of a job, there are. By default it is what the traffic has, or
    one on every host for patterns and MoE captures."""
    placement: Annotated[str, Word] | list[Annotated[str, Word]] = "packed"
    """Which hosts the ranks run on: `packed`, `spread`, `random`, `topology-aware`, or a list such
    as `[h0, h4-h9]`."""
    rail_forwarding: bool = False
    """Whether a message for another node first goes to the GPU in its own node that has the
    receiver's index, as a whole. `algorithm: nccl` does the same by itself, chunk by chunk."""
    costs: Annotated[CostsSpec, also(BY_NAME)] | None = None
    """What hosts add to each call: keys, the name of a bundled set such as `none`, or a file from
    `spraylab calibrate`. Without this key, NCCL and DeepEP pay the default costs, and other
    algorithms none."""
    noise: NoiseSpec = NoiseSpec()
    """Random delays in computing, and clocks that differ."""
    transport: Annotated[str, one_of(TRANSPORTS), Word] = "mrc"
    """The protocol that the NICs speak."""
    selector: Named | None = None
    """The plug-in that picks each packet's path: a bundled name, a Python file, or `name` with
    parameters. By default it is `health-aware` for MRC and `single-path` for RoCE."""
    congestion: Named | None = None
    """The congestion control, given as `selector` is. By default it is `nscc` for MRC and `dcqcn`
    for RoCE."""
    loss_detector: Named | None = None
    """The plug-in that tells MRC which packets are lost, given as `selector` is. By default it is
    `path-order`; `timer` and `sleek` are bundled too."""
    controller: Named | None = None
    """The app that programs the switches, given as `selector` is. By default it is `static-srv6` or
    `static-ecmp`, to suit `forwarding`."""
    forwarding: Annotated[Forwarding, Word] | None = None
    """Who chooses a packet's path. With `srv6` the NIC does. Otherwise each switch does, for each
    flow (`ecmp`), burst (`flowlet`) or packet (`spray`), or by which port is least loaded
    (`adaptive`). By default it is `srv6`, or the first that a named controller serves."""
    telemetry: Annotated[_Signals, if_text(listed), also(single=True)] = []
    """The signals that switches write into MRC's data packets, one in each: `bandwidth`, `delay`,
    `queue`, `load` or `custom`. Those that the selector and the congestion control ask for are
    added."""
    convergence: Time = 200.0
    """How long after a port fails or recovers, or a program sends a digest, a controller that
    reacts hears of it."""
    p4: str | None = None
    """Your own switch program: its `.p4` source if p4c is on `PATH`, or else the JSON file that p4c
    made of it. By default the bundled program runs."""
    srv6: Annotated[Literal["usid", "srh"], Word] = "usid"
    """How a path is written in a packet: as micro-segments in the destination address (`usid`), or
    in a segment routing header (`srh`)."""
    faults: Annotated[list[Annotated[Fault, WithOwnKeys]], also(single=True)] = []
    """What breaks, and when."""
    deny: Annotated[list[DenialSpec], also(single=True)] = []
    """Links, switches or planes that NICs are told to avoid, as before maintenance."""
    expect: Annotated[_Conditions, BeforeValidator(_flatten)] = {}
    """Conditions on figures of the run's summary, such as `packets.lost: 0`. A run that misses one
    exits with code 1."""
    switch: SwitchSpec = SwitchSpec.model_construct()
    """The queues of every switch."""
    nic: NicSpec = NicSpec.model_construct()
    """The network card of every host."""
    seed: Annotated[Int, Field(ge=0, lt=2**63)] = 1
    """Decides all that is random: payload, the order of paths, first sequence numbers, random
    traffic and placement, and the embedded switch's draws."""
    time_limit: Interval | None = None
    """Stops the run at this fabric time. By default nothing does."""
    sample_interval: Interval | None = None
    """How often the queues are read. By default it is a quarter of the base RTT."""
    widen_samples: bool | None = None
    """Whether that interval doubles as a long simulation goes on. By default it does, unless
    `sample_interval` is given."""
    packet_log: Annotated[bool | Literal["auto"], BeforeValidator(_flag_or_auto)] = "auto"
    """With `true` the run keeps a row for every frame. `auto` does so in a small run, and in a
    large one keeps what failover figures and diagnosis need. With `false` the `packets` and
    `losses` tables are empty, and faults have no timeline."""
    payload: bool | None = None
    """Whether simulated data frames carry their payload, so that every byte is checked. It changes
    no time. By default they do with `pcap` or `pcap_links`; under `emulate` they always do."""
    pcap: bool = False
    """Whether to capture the packets of every NIC port, in `capture.pcapng`."""
    pcap_links: Annotated[list[Annotated[str, Word]], if_text(listed), also(single=True)] = []
    """Links to capture, such as `p0l0-p0s1`, each in a file of its own."""
    # It stays last, so that a stored scenario without it is known to be cut short.
    pcap_snap: Annotated[Size, Field(ge=64, le=0xFFFF)] = 0xFFFF
    """How many bytes of each frame a capture keeps."""

    _warnings: tuple[str, ...] = ()

    @classmethod
    def model_json_schema(cls, *args: Any, **options: Any) -> dict[str, Any]:
        """The JSON Schema of a scenario's file, as people write one."""
        options.setdefault("schema_generator", AsWritten)
        return {"$schema": AsWritten.schema_dialect} | super().model_json_schema(*args, **options)

    @property
    def warnings(self) -> tuple[str, ...]:
        """What loading it noticed. A run repeats these in its summary."""
        return self._warnings

    def with_warnings(self, *warnings: str) -> "Scenario":
        """A copy that has these."""
        copy = self.model_copy()
        copy._warnings = warnings
        return copy
