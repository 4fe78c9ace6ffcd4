"""The switches' buffers and thresholds, where a scenario does not state them."""

import math

from spraylab.control.app import QueuePolicy
from spraylab.fabric.design import describe
from spraylab.fabric.topology import Topology
from spraylab.formats.units import bytes_per_us
from spraylab.nic.transports import TRANSPORTS
from spraylab.scenario.schema import MAX_BUFFER, Scenario, SwitchSpec
from spraylab.switch.lossless import Pfc
from spraylab.wire.extension import extension_bytes

# In one port's bandwidth-delay products.
_UNTRIMMED_BUFFER = 5
_PAUSE = 4


def queue_settings(
    scenario: Scenario, topology: Topology, bdp: float, longest_frame: int
) -> tuple[QueuePolicy, Pfc | None]:
    """`bdp` is one port's rate times the base RTT. Raises ValueError."""
    spec, transport = scenario.switch, TRANSPORTS[scenario.transport]
    lossless = transport.lossless if spec.pfc is None else spec.pfc
    trimming = transport.takes_trims and not lossless if spec.trimming is None else spec.trimming
    if trimming and not transport.takes_trims:
        able = " or ".join(name for name, other in TRANSPORTS.items() if other.takes_trims)
        raise ValueError(
            f"switch.trimming needs transport: {able}; {transport.name} cannot use a trimmed packet"
        )
    pfc = _pfc(spec, bdp, longest_frame) if lossless else None
    if pfc and spec.shared_buffer:
        pfc = _shared(pfc, spec, topology, longest_frame)
    buffer = spec.buffer
    if buffer is None:
        usual = round(bdp * (1 if trimming else _UNTRIMMED_BUFFER))
        buffer = _default_buffer(spec, topology, pfc, longest_frame) or usual
    if (spec.shared_buffer or longest_frame) < longest_frame:
        raise ValueError(
            f"switch.shared_buffer must hold at least one frame, {longest_frame} bytes"
        )
    if buffer < longest_frame:
        raise ValueError(f"switch.buffer must hold at least one frame, {longest_frame} bytes")
    if buffer > MAX_BUFFER:
        raise ValueError(
            "at this link rate and delay a queue would hold over 1 GiB; set switch.buffer"
        )
    low, high = transport.ecn_range
    scale = min(bdp, buffer / max(1, high))
    ecn_min = round(low * scale) if spec.ecn_min is None else spec.ecn_min
    ecn_max = max(ecn_min, round(high * scale)) if spec.ecn_max is None else spec.ecn_max
    if ecn_max < ecn_min:
        raise ValueError(f"switch.ecn_max is below switch.ecn_min, {ecn_min} bytes")
    last_hop_ecn = transport.last_hop_ecn if spec.last_hop_ecn is None else spec.last_hop_ecn
    chance = spec.ecn_probability or transport.ecn_probability
    # With PFC the threshold pauses, and a queue may take whatever is free.
    pool = spec.shared_buffer, math.inf if pfc else spec.alpha
    kept = extension_bytes(scenario.nic.data_fields) * trimming
    return QueuePolicy(buffer, ecn_min, ecn_max, chance, last_hop_ecn, trimming, *pool, kept), pfc


def _default_buffer(
    spec: SwitchSpec, topology: Topology, pfc: Pfc | None, frame: int
) -> int | None:
    if spec.shared_buffer:
        most = spec.shared_buffer * spec.alpha / (1 + spec.alpha) + frame
        return spec.shared_buffer if pfc else min(spec.shared_buffer, math.ceil(most))
    if pfc:
        return round(describe(topology).radix * (pfc.pause + _headroom(topology, frame)))
    return None


def _headroom(topology: Topology, frame: int) -> float:
    """A port goes on receiving until its pause has been heard."""
    fastest = bytes_per_us(max([topology.link_rate, *topology.link_rates.values()]))
    return 2 * fastest * topology.delay_range[1] + 4 * frame


def _shared(pfc: Pfc, spec: SwitchSpec, topology: Topology, frame: int) -> Pfc:
    assert spec.shared_buffer
    reserved = round(describe(topology).radix * _headroom(topology, frame))
    if spec.shared_buffer < reserved + frame:
        raise ValueError(
            f"with PFC, switch.shared_buffer must be over {reserved + frame:,} bytes, since every "
            "port keeps headroom in it for what arrives after a pause"
        )
    pool = spec.shared_buffer - reserved
    if spec.pfc_pause is None and spec.pfc_resume is None:
        pfc = Pfc(pool, max(0, pool - (pfc.pause - pfc.resume)))
    return pfc._replace(pool=pool, alpha=spec.alpha)


def _pfc(spec: SwitchSpec, bdp: float, longest_frame: int) -> Pfc:
    pause = spec.pfc_pause or round(_PAUSE * bdp)
    resume = max(0, pause - 2 * longest_frame) if spec.pfc_resume is None else spec.pfc_resume
    if resume >= pause:
        raise ValueError(f"switch.pfc_resume must be below switch.pfc_pause, {pause} bytes")
    return Pfc(pause, resume)
