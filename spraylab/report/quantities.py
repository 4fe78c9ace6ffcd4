"""The numbers of a summary and the keys of a scenario, in words and with their units."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from spraylab.studies.aspects import without_indexes

# Each is written as it would be inside a sentence. `{}` stands for a fault, phase, job or item.
# A key that reads well with its dots and underscores as spaces needs no entry.
_METRICS = {
    "format": "format of the results",
    "dilation": "time dilation",
    "wall_s": "wall-clock time",
    "completed": "share of runs that finished",
    "completion_us": "completion time",
    "trusted": "share of runs with trusted timing",
    "base_rtt_us": "base round-trip time",
    "sample_interval_us": "interval between queue samples",
    "flow_completion_us": "message completion time",
    "reordering": "reordering depth",
    "bytes.offered": "payload offered",
    "bytes.delivered": "payload delivered",
    "bytes.checked": "payload checked",
    "bytes.corrupt": "corrupt payload",
    "bytes.placed_twice": "payload placed twice",
    "bytes.scale_up": "payload carried inside nodes",
    "bytes.flags": "bytes of flags delivered",
    "packets.data": "data packets sent",
    "packets.retransmitted": "packets resent",
    "packets.discarded": "packets discarded by receivers",
    "packets.marked": "ECN marks",
    "packets.through_spines": "frames sent to spines",
    "packets.garbage": "frames refused by a NIC",
    "packets.unaccounted": "frames unaccounted for",
    "drops.fault_in": "frames dropped by a fault at ingress",
    "drops.fault_out": "frames dropped by a fault at egress",
    "drops.malformed": "frames dropped as malformed",
    "drops.hop_limit": "frames dropped at their hop limit",
    "drops.bad_segment": "frames dropped for a bad segment",
    "drops.no_route": "frames dropped for lack of a route",
    "drops.queue_full": "frames dropped by full queues",
    "drops.reboot": "frames lost in a rebooted switch",
    "pauses.count": "PFC pauses",
    "pauses.ports": "ports paused by PFC",
    "pauses.total_us": "total time paused by PFC",
    "faults.at_us": "start of {}",
    "faults.until_us": "end of {}",
    "faults.failover_us": "failover time after {}",
    "faults.connection_failover_us": "connection failover time after {}",
    "faults.slowest_repair_us": "slowest repair of a packet lost to {}",
    "faults.packets_lost": "packets lost to {}",
    "faults.packets_unrepaired": "packets never repaired after {}",
    "faults.connections_hit": "connections hit by {}",
    "faults.first_loss_us": "time of the first loss to {}",
    "faults.last_loss_us": "time of the last loss to {}",
    "faults.detected_us": "time at which {} was detected",
    "faults.peers_told_us": "time at which peers were told of {}",
    "faults.repaired_us": "time at which losses to {} were repaired",
    "faults.restored_us": "time at which traffic returned after {}",
    "faults.paths_restored_us": "time at which all paths returned after {}",
    "faults.goodput_gbps.before": "connection goodput before {}",
    "faults.goodput_gbps.during": "connection goodput during {}",
    "faults.goodput_gbps.after": "connection goodput after {}",
    "traffic.samples": "samples trained by {}",
    "traffic.gpus": "GPUs provisioned for {}",
    "traffic.samples_per_gpu_s": "training rate of {}",
    "traffic.recorded_us": "recorded time of {}",
    "traffic.step_us": "step time of {}",
    "traffic.compute_us": "compute time of {}",
    "traffic.exposed_us": "exposed communication of {}",
    "traffic.token_us": "time for each generated token of {}",
    "traffic.rounds_a_token": "rounds for each token of {}",
    "jobs.bytes": "payload of {}",
    "jobs.goodput_gbps": "goodput of {}",
    "jobs.flow_completion_us": "message completion time in {}",
    "jobs.slowdown": "message slowdown in {}",
    "jobs.slowdown.up_to_bytes": "largest message size in {}",
    "phases.bytes": "payload of {}",
    "phases.scale_up_bytes": "payload inside nodes of {}",
    "phases.control_bytes": "control traffic of {}",
    "phases.flag_bytes": "flags of {}",
    "phases.recorded_us": "recorded time of {}",
    "phases.replayed_us": "time of {}",
    "phases.size": "array size of {}",
    "phases.flow_completion_us": "message completion time in {}",
    "phases.algbw_gbytes_s": "algorithm bandwidth of {}",
    "phases.busbw_gbytes_s": "bus bandwidth of {}",
    "phases.bound_us": "wire-time bound of {}",
    "phases.over_bound": "duration of {}",
    "phases.peak_queue": "peak queue in {}",
    "phases.fan_in": "ranks sending through the hot port in {}",
    "diagnosis.ranks": "blamed rank, {}",
    "diagnosis.hosts": "blamed host, {}",
    "crossovers.bytes": "array size at {}",
    "dispatch.latency_us": "dispatch latency",
    "dispatch.combine_latency_us": "combine latency",
    "dispatch.issued_us": "time until a dispatch's tokens are issued",
    "dispatch.counted_us": "time until a dispatch's counts are in",
    "dispatch.offsets_us": "time until a dispatch's offsets are known",
    "dispatch.packed_us": "time until a dispatch's tokens are packed",
    "dispatch.control_bytes": "control traffic of dispatches",
}
_STATISTICS = {
    "min": "least", "p50": "median", "p90": "90th-percentile", "p99": "99th-percentile",
    "max": "greatest", "mean": "mean", "count": "number of measurements of",
}  # fmt: skip
# By how a part of the key ends. The first match counts, and anything else is a plain count.
_UNITS = {
    "count": "", "_us": "µs", "_gbps": "Gb/s", "_gbytes_s": "GB/s", "_gpu_s": "samples/s per GPU",
    "wall_s": "s", "bytes": "bytes", "size": "bytes", "peak_queue": "bytes",
    "reordering": "packets", "slowdown": "× time alone", "over_bound": "× wire-time bound",
    "fairness": "Jain's index",
}  # fmt: skip
_ITEMS = {
    "faults": "fault", "phases": "phase", "jobs": "job", "traffic": "traffic item",
    "crossovers": "crossover", "outages": "outage", "slowdown": "size class",
}  # fmt: skip

_SETTINGS = {
    "selector": "path selector",
    "loss_detector": "loss detector",
    "congestion": "congestion control",
    "convergence": "controller convergence time",
    "srv6": "SRv6 encoding",
    "topology.spines": "spines per plane",
    "traffic.load": "offered load",
    "traffic.repeat": "repetitions",
    "traffic.compute": "compute time",
    "traffic.dispatch.batch": "tokens per rank in a dispatch",
    "traffic.batch": "tokens per rank",
    "faults.at": "fault start",
    "faults.until": "fault end",
    "faults.rate": "loss rate",
    "faults.factor": "slowdown factor",
    "faults.down": "time down in each flap",
    "faults.up": "time up in each flap",
    "switch.ecn_min": "queue at which ECN marking starts",
    "switch.ecn_max": "queue at which ECN marking is certain",
    "nic.paths": "paths per connection",
    "nic.queue_pairs": "queue pairs per connection",
    "nic.timeout": "retransmission timeout",
    "nic.sack_bytes": "payload per SACK",
}
_CAPITALS = ("nic", "nscc", "ecn", "pfc", "mtu", "mpr", "psn", "sack", "cnp", "udp", "ntp", "p4")
_WORDS = {word: word.upper() for word in _CAPITALS} | {"faults": "fault", "gpus": "GPUs"}


class Quantity(NamedTuple):
    """A name as it would be written inside a sentence, and a unit, which a count lacks."""

    name: str
    unit: str = ""

    def __str__(self) -> str:
        return capitalised(self.name) + f" ({self.unit})" * bool(self.unit)


def capitalised(text: str) -> str:
    """With a capital first, and the rest as it was."""
    return text[:1].upper() + text[1:]


def metric(key: str, summaries: Iterable[Mapping[str, Any]] = ()) -> Quantity:
    """A fault, phase or job goes by its name if that is the same in all of `summaries`."""
    parts, plain = key.split("."), without_indexes(key)
    items = [
        f"{_ITEMS.get(parts[n - 1], 'item')} {p}" for n, p in enumerate(parts) if p.isdecimal()
    ]
    if len(names := item_names(key, summaries)) == 1:
        items[0] = names[0]
    plain = plain.replace(".outages.", ".")
    stem, _, last = plain.rpartition(".")
    if plain in _METRICS:
        name = _METRICS[plain]
    elif stem in _METRICS and last in _STATISTICS:
        name = f"{_STATISTICS[last]} {_METRICS[stem]}"
    else:
        words = plain.removesuffix("_us").split(".")[bool(items) :]
        name = _spaced(words) + " of {}" * bool(items)
    unit = next((u for end, u in _UNITS.items() if any(p.endswith(end) for p in parts)), "")
    return Quantity(name.format(", ".join(items)), unit)


def item_names(key: str, summaries: Iterable[Mapping[str, Any]]) -> list[str]:
    """What the item that a key such as `faults.0.failover_us` names is called in these runs."""
    kind, index, *_ = *key.split("."), ""
    if kind not in ("faults", "phases", "jobs", "traffic") or not index.isdecimal():
        return []
    items = (item for own in summaries for item in own[kind][int(index) : int(index) + 1])
    form = {"faults": "{kind} {target}", "jobs": "job {name}"}.get(kind, "{name}")
    return list(dict.fromkeys(form.format_map(item) for item in items))


def settings(keys: Iterable[str]) -> dict[str, str]:
    """Each key of a scenario, or name of an axis, in words. No two read the same."""
    names = {key: _setting(key) for key in keys}
    taken = list(names.values())
    return {k: name if taken.count(name) == 1 else f"{name}, {k}" for k, name in names.items()}


def _setting(key: str) -> str:
    plain = without_indexes(key.replace("[", ".").replace("]", "")) or key
    parts = plain.split(".")
    # These sections' names add nothing to those of their keys.
    obvious = (parts[0] == "topology" and len(parts) > 1) or len(parts) > 2
    return _SETTINGS.get(plain) or _spaced(parts[obvious:])


def _spaced(parts: list[str]) -> str:
    words = "_".join(parts).split("_")
    return words[0] if words == ["faults"] else " ".join(_WORDS.get(word, word) for word in words)
