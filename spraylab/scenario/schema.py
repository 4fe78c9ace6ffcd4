"""The keys of a scenario file. A key left as None is derived from the fabric, in `defaults`."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    model_validator,
)

from spraylab.fabric.addresses import MAX_NUMBER, MAX_PLANES
from spraylab.fabric.names import find_link
from spraylab.fabric.topology import Role, Topology, lower_first
from spraylab.scenario import expectations
from spraylab.values import units
from spraylab.values.errors import suggest
from spraylab.wire.frames import ROCE_UDP_PORT
from spraylab.wire.mrc import MAX_MESSAGE_BYTES

MAX_BUFFER = 2**30


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _lower(value: object) -> object:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


Word = BeforeValidator(_lower)
Int = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Int, Field(ge=1)]
Number = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_not_boolean)]
Time = Annotated[
    float, Field(le=1e9), BeforeValidator(units.parse_time), PlainSerializer(units.format_time)
]
Interval = Annotated[Time, Field(ge=0.01)]
Size = Annotated[int, BeforeValidator(units.parse_size)]
Rate = Annotated[
    float,
    Field(ge=1e6, le=1e14),
    BeforeValidator(units.parse_rate),
    PlainSerializer(units.format_rate),
]
Share = Annotated[float, Field(le=1), BeforeValidator(units.parse_share)]


class UnknownKeyError(ValueError):
    def __init__(self, key: str, choices: list[str]) -> None:
        super().__init__(f"unknown key; {suggest(key, choices)}")
        self.key = key


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise UnknownKeyError(str(key), list(cls.model_fields))
        # A key written with no value means its default.
        return {key: value for key, value in data.items() if value is not None}


def _ratio(value: object) -> object:
    return str(value).removesuffix(":1")


Numbered = Annotated[Count, Field(le=MAX_NUMBER + 1)]


class TopologySpec(Section):
    planes: Annotated[Count, Field(le=MAX_PLANES)] = 1
    hosts: Annotated[Int, Field(ge=2)]
    hosts_per_leaf: Numbered | None = None
    spines: Annotated[Int, Field(ge=0, le=MAX_NUMBER + 1)] | None = None
    oversubscription: Annotated[Number, Field(gt=0), BeforeValidator(_ratio)] | None = None
    leaves_per_pod: Count | None = None
    cores: Numbered | None = None
    link_rate: Rate = 100e9
    link_delay: Time = 1.0
    link_rates: dict[Annotated[str, Word], Rate] = {}

    def build(self) -> Topology:
        per_leaf = self.hosts_per_leaf or self.hosts
        spines = self._spines(per_leaf)
        pod = self.leaves_per_pod or 0
        cores = self.cores or pod * spines
        shape = Topology(
            self.planes, self.hosts, per_leaf, spines, self.link_rate, self.link_delay, pod, cores
        )
        rates = {lower_first(find_link(shape, name)): r for name, r in self.link_rates.items()}
        return replace(shape, link_rates=rates)

    def _spines(self, per_leaf: int) -> int:
        if self.oversubscription is None:
            non_blocking = per_leaf if per_leaf < self.hosts else 0
            return non_blocking if self.spines is None else self.spines
        uplinks = per_leaf / self.oversubscription
        if not uplinks.is_integer():
            raise ValueError(f"that oversubscription gives each leaf {uplinks:g} uplinks")
        if self.spines not in (None, uplinks):
            raise ValueError(
                f"that oversubscription needs {uplinks:g} spines; give only one of them"
            )
        return int(uplinks)

    @model_validator(mode="after")
    def _buildable(self) -> "TopologySpec":
        if self.cores and not self.leaves_per_pod:
            raise ValueError("'cores' join pods, so give 'leaves_per_pod' too")
        topology = self.model_copy(update={"link_rates": {}}).build()
        if (topology.leaves > 1 or self.leaves_per_pod) and not topology.spines:
            raise ValueError(f"{topology.leaves} leaves need at least one spine to join them")
        if topology.cores % (topology.spines or 1):
            raise ValueError(f"'cores' must be a multiple of a pod's {topology.spines} spines")
        tiers = [topology.count(role) for role in Role if role is not Role.HOST]
        if max(topology.hosts_per_leaf, *tiers) > MAX_NUMBER + 1:
            raise ValueError(f"uSIDs can name {MAX_NUMBER + 1} switches a tier, and hosts a leaf")
        self.build()
        return self


def _only_with(section: Section, keys: dict[str, bool], needs: str) -> None:
    for key, allowed in keys.items():
        if not allowed and getattr(section, key) != type(section).model_fields[key].default:
            raise ValueError(f"{key!r} does not apply to {needs}")


class TrafficSpec(Section):
    pattern: (
        Annotated[Literal["permutation", "incast", "all-reduce", "all-to-all"], Word] | None
    ) = None
    size: Annotated[Size, Field(le=MAX_MESSAGE_BYTES)] | None = None
    senders: Count | None = None
    capture: str | None = None
    layers: Annotated[list[Int], Field(min_length=1)] | None = None
    tokens: Count | None = None
    element_bytes: Annotated[Count, Field(le=8)] | None = None
    repeat: Count = 1
    compute: Time = 0.0

    @model_validator(mode="after")
    def _one_kind(self) -> "TrafficSpec":
        if (self.pattern is None) == (self.capture is None):
            raise ValueError("give either a 'pattern' or a 'capture'")
        if self.pattern and self.size is None:
            raise ValueError(f"the pattern {self.pattern!r} needs a 'size', such as 2MB")
        captured = self.capture is not None
        keys = dict.fromkeys(("layers", "tokens", "element_bytes"), captured)
        keys |= {"size": not captured, "senders": self.pattern == "incast"}
        _only_with(self, keys, self.pattern or "a capture")
        return self


class DenialSpec(Section):
    target: Annotated[str, Word]
    at: Time = 0.0
    until: Time | None = None

    @model_validator(mode="after")
    def _in_order(self) -> "DenialSpec":
        if self.until is not None and self.until <= self.at:
            raise ValueError("'until' must be later than 'at'")
        return self


FaultKind = Literal[
    "link-down", "link-loss", "link-slow", "link-flap", "switch-down", "switch-reboot", "plane-down"
]
_FAULT_KEYS = {
    "link-loss": {"rate": "a 'rate', such as 0.01"},
    "link-slow": {"factor": "a 'factor', such as 4"},
    "link-flap": {"down": "'down', how long it stays down", "up": "'up', how long it stays up"},
}


class FaultSpec(DenialSpec):
    kind: Annotated[FaultKind, Word]
    one_way: bool = False
    rate: Share | None = None
    factor: Annotated[Number, Field(gt=1, le=1000)] | None = None
    down: Interval | None = None
    up: Interval | None = None

    @model_validator(mode="after")
    def _complete(self) -> "FaultSpec":
        needed = _FAULT_KEYS.get(self.kind, {})
        keys = {key: key in needed for own in _FAULT_KEYS.values() for key in own}
        _only_with(self, keys | {"one_way": self.kind.startswith("link-")}, self.kind)
        for key, description in needed.items():
            if getattr(self, key) is None:
                raise ValueError(f"{self.kind} needs {description}")
        if self.kind == "link-flap" and self.until is None:
            raise ValueError("link-flap needs 'until', when the flapping ends")
        return self


class SwitchSpec(Section):
    buffer: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    ecn_min: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    ecn_max: Annotated[Size, Field(le=MAX_BUFFER)] | None = None
    last_hop_ecn: bool = False
    trimming: bool = True


class NsccSpec(Section):
    target_delay: Interval | None = None
    max_window: Annotated[Number, Field(gt=0)] = 1.5
    gamma: Number = 0.8
    max_decrease: Share = 0.5
    fair_increase: Number = 5
    eta: Number = 0.15
    fast_increase: Number = 0.25
    quick_adapt_gate: Annotated[Int, Field(ge=0, le=16)] = 3


class NicSpec(Section):
    mtu: Annotated[Size, Field(ge=256, le=8192, multiple_of=4)] = 4096
    paths: Count = 128
    udp_port: Annotated[Count, Field(le=0xFFFF)] = ROCE_UDP_PORT
    start_psn: Annotated[Int, Field(ge=0, le=0xFFFFFF)] | None = None
    mpr: Annotated[Count, Field(le=128)] = 32
    max_immediates: Annotated[Count, Field(le=32)] = 32
    sack_bytes: Size = 16384
    sack_delay: Interval | None = None
    loss_delay: Interval | None = None
    timeout: Interval | None = None
    linear_retries: Annotated[Int, Field(ge=0, le=7)] = 4
    exponential_retries: Annotated[Int, Field(ge=0, le=24)] = 3
    probe_interval: Interval | None = None
    probe_successes: Count = 3
    port_status: bool = True
    carrier_delay: Interval = 1.0
    nscc: NsccSpec = NsccSpec()


def _flatten(value: object) -> object:
    return expectations.flatten(value) if isinstance(value, dict) else value


class Scenario(Section):
    description: str = ""
    topology: TopologySpec
    traffic: Annotated[list[TrafficSpec], Field(min_length=1)]
    ranks: Annotated[Int, Field(ge=2)] | None = None
    placement: Annotated[str, Word] | list[Annotated[str, Word]] = "packed"
    transport: Annotated[Literal["mrc"], Word] = "mrc"
    controller: Annotated[Literal["static-srv6"], Word] = "static-srv6"
    srv6: Annotated[Literal["usid", "srh"], Word] = "usid"
    faults: list[FaultSpec] = []
    deny: list[DenialSpec] = []
    expect: Annotated[dict[str, str], BeforeValidator(_flatten)] = {}
    switch: SwitchSpec = SwitchSpec()
    nic: NicSpec = NicSpec()
    seed: Annotated[Int, Field(ge=0, lt=2**63)] = 1
    time_limit: Interval | None = None
    sample_interval: Interval | None = None
    packet_log: bool = True
