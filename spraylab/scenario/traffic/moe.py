"""Replays mixture-of-experts (MoE) captures. It says what it chose where they are silent."""

import random
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field, model_validator
from typing_extensions import Self

from spraylab.captures.model import ExpertLoad, Routing
from spraylab.scenario.fields import Count, Degree, Int, Numbers, Section, Share, Time, Width, Word
from spraylab.scenario.traffic.item import Calling, Setting, Timed
from spraylab.workload import experts, moe
from spraylab.workload.dispatch import Dispatch, DispatchKernel, Flag
from spraylab.workload.job import Phase, Workload
from spraylab.workload.models import BF16_BYTES, fp8_bytes
from spraylab.workload.program import BLOCK_BYTES
from spraylab.workload.work import MAX_JOB_MESSAGES, DeepEpMode, PhaseEntry, check_messages

_TOKENS_FOR_SHARES = 4096
_EXPERTS_ARE = {
    "blocks": "dealt to ranks in consecutive blocks",
    "random": "dealt to ranks at random",
    "balanced": "spread over ranks and leaves by their load",
}


class DispatchSpec(Section):
    """The kernel that sends tokens to their experts: its techniques and its costs."""

    batch: Count = 32
    """The tokens on each rank."""
    combine: bool = False
    """Whether the experts' results are sent back too, with the same techniques."""
    overlap: bool = False
    """Whether some cores count tokens while the rest send, with no second barrier."""
    flag: Annotated[Flag, Word] = "separate"
    """How a receiver learns that data has arrived: from a `separate` write, from a flag in each
    `block` of 512 bytes, or by watching a `sentinel` in each block change from zero."""
    even_loads: bool = False
    """Whether copies are dealt to cores singly, so that a small batch leaves none idle."""
    hop_aware: bool = False
    """Whether copies are dealt singly and the farthest first, so that each core has a like mix of
    distances."""
    cores: Annotated[Int, Field(ge=2, le=1024)] = 24
    """How many cores send."""
    outstanding: Count = 4
    """How many unacknowledged writes a core may have."""
    token_cost: Time = 0.3
    """A core's time to send one copy."""
    count_cost: Time = 0.1
    """The time to count one expert's tokens, and again to find its offset."""
    pack_cost: Time = 0.3
    """A core's time to pack one copy."""
    reset_cost: Time = 0.05
    """The time to clear one token's sentinels."""
    barrier_cost: Time = 3.0
    """The time that a barrier takes."""

    def build(self) -> DispatchKernel:
        """All but the keys that are the traffic's and not the kernel's."""
        return DispatchKernel(**{k: value for k, value in self if k not in ("batch", "combine")})


class MoeKeys(Timed, Calling):
    """The keys of any MoE capture."""

    layers: Numbers | None = None
    """For MoE, the layers to replay, as `5`, `[5, 7]` or `5-7`. By default all are."""
    tokens: Width | None = None
    """For MoE, replays only the first so many tokens. For a table of experts' shares it is how many
    tokens each layer routes, by default 4,096."""
    hidden_size: Width | None = None
    """For MoE, the elements in a token's vector. By default it is what the file says."""
    element_bytes: Annotated[Count, Field(le=8)] | None = None
    """For MoE, the bytes in one element, by default 2. A token's size is this times
    `hidden_size`."""
    fp8_dispatch: bool | None = None
    """For MoE, whether a token goes to its experts as 8-bit numbers, with their scale factors. By
    default it does only under `deepep`."""
    layer_compute: Time = 0.0
    """For MoE, each rank's computing in one layer: half before the dispatch, and half after it."""
    model_layers: Count | None = None
    """For MoE, how many such layers the model has. The summary then gives the time for one
    generated token, as `token_us`."""
    top_k: Degree | None = None
    """For MoE, how many experts a token chooses, where the data does not show it."""
    expert_placement: Annotated[Literal["blocks", "random", "balanced"], Word] | None = None
    """For MoE, how experts are dealt to ranks. By default it follows from the scenario's
    `placement`."""


class RoutingKeys(MoeKeys):
    """The keys of an MoE capture that has each token's choice of experts."""

    experts: Degree | None = None
    """For routing, how many experts a layer has, where the data does not show it."""
    token_placement: Annotated[Literal["round-robin", "blocks"], Word] | None = None
    """For routing, which rank has each token. By default (`round-robin`) token i is on rank i mod
    n. `blocks` keeps a sequence together."""
    copies: Annotated[Literal["per-expert", "per-rank"], Word] | None = None
    """For routing, how many copies of a token are sent. By default (`per-expert`) one goes to each
    of its experts. With `per-rank`, one goes to each rank that has any of them."""
    fit: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """For routing, the leading share of the tokens that a `balanced` placement learns from. They
    are not replayed."""
    dispatch: DispatchSpec | None = None
    """For routing, replays the dispatch token by token, as a kernel with these settings sends
    it."""
    deepep: Annotated[DeepEpMode, Word] | None = None
    """For routing, sends tokens as the library DeepEP does, in its `normal` mode for training or
    its `low-latency` mode for decoding."""

    @model_validator(mode="after")
    def _suit_the_dispatch(self) -> Self:
        keys = (
            "tokens",
            "token_placement",
            "copies",
            "fit",
            "scale",
            "deepep",
            "algorithm",
            "nccl",
        )
        self.only_with(dict.fromkeys(keys, not self.dispatch), "a dispatch")
        self.only_with(dict.fromkeys(("copies", "algorithm", "nccl"), not self.deepep), "deepep")
        is_one_way = bool(self.dispatch and not self.dispatch.combine)
        self.only_with({"model_layers": not is_one_way}, "a dispatch without its combine")
        return self

    def draws_from_seed(self) -> bool:
        return bool(self.fit)

    def check_mtu(self, mtu: int) -> None:
        if self.dispatch and mtu % BLOCK_BYTES:
            raise ValueError(
                f"a dispatch needs a multiple of {BLOCK_BYTES}, so that no packet splits a block"
            )


def _owners(setting: Setting, layer: int, loads: Sequence[float]) -> list[int]:
    """The rank of each of a layer's experts."""
    if setting.expert_placement == "balanced":
        return experts.balanced(loads, setting.leaves)
    if setting.expert_placement == "random":
        rng = random.Random(f"{setting.seed} experts {layer}")
        return experts.at_random(len(loads), setting.ranks, rng)
    return experts.in_blocks(len(loads), setting.ranks)


def only_replayed(noun: str, numbers: Collection[int]) -> str:
    """How the summary says that some steps or layers were picked out."""
    listed = ", ".join(map(str, numbers))
    plural, verb = ("s", "were") if len(numbers) > 1 else ("", "was")
    return f"only {noun}{plural} {listed} {verb} replayed"


def replay_experts(spec: RoutingKeys, capture: Routing | ExpertLoad, setting: Setting) -> Workload:
    """For each layer, a dispatch and usually a combine."""
    setting = replace(setting, expert_placement=spec.expert_placement or setting.expert_placement)
    layers = _layers(spec, capture)
    assumed = [f"experts are {_EXPERTS_ARE[setting.expert_placement]}"]
    changes = [only_replayed("layer", layers)] if spec.layers else []
    if setting.expert_placement == "balanced" and not spec.fit:
        assumed.append("that spread was fitted on the very load replayed, which flatters it")
    hidden_size, width = _hidden_size(spec, capture), spec.element_bytes or BF16_BYTES
    is_fp8 = bool(spec.deepep) if spec.fp8_dispatch is None else spec.fp8_dispatch
    sizes = fp8_bytes(hidden_size) if is_fp8 else hidden_size * width, hidden_size * width
    ways = " on its way back, and of 1 byte on its way out" if is_fp8 else ", each way"
    assumed.insert(0, f"a token is {hidden_size} elements of {width} bytes{ways}")
    # Each pair's count is held for all the layers, though their messages need not be.
    check_messages(2 * setting.ranks * (setting.ranks - 1) * len(layers), MAX_JOB_MESSAGES)
    if not isinstance(capture, Routing):
        matrices = _spread(spec, capture, layers, setting, assumed)
        phases = [moe.layer_phases(n, own, *sizes) for n, own in zip(layers, matrices, strict=True)]
    elif spec.dispatch:
        phases = _dispatches(spec, capture, setting, sizes, assumed, changes)
    else:
        phases = _routed(spec, capture, setting, sizes, assumed, changes)
    return Workload(
        setting.ranks,
        _with_compute(phases, spec.layer_compute, setting.ranks),
        assumed,
        changes,
        is_step=bool(spec.layer_compute or spec.model_layers),
        rounds_a_token=spec.model_layers and spec.model_layers / len(layers),
    )


def _with_compute(layers: Sequence[Sequence[Phase]], compute: float, ranks: int) -> list[Phase]:
    phases: list[Phase] = []
    for layer in layers:
        for phase in layer:
            entry = PhaseEntry((len(phases) - 1,) if phases else (), compute / len(layer))
            entries = dict.fromkeys(range(ranks), entry) if compute else {}
            phases.append(replace(phase, entries=entries))
    return phases


def _dispatches(
    spec: RoutingKeys,
    routing: Routing,
    setting: Setting,
    sizes: tuple[int, int],
    assumed: list[str],
    changes: list[str],
) -> list[list[Phase]]:
    assert spec.dispatch
    ranks, batch, layers = setting.ranks, spec.dispatch.batch, _layers(spec, routing)
    if ranks * batch > routing.tokens:
        raise ValueError(
            f"{ranks} ranks need {ranks * batch} tokens for a batch of {batch}, and the capture "
            f"has {routing.tokens}"
        )
    ways = ["dispatch", "combine"][: 1 + spec.dispatch.combine]
    check_messages(len(ways) * len(layers) * ranks * (3 * batch * routing.top_k + 2 * ranks))
    kernel, phases = spec.dispatch.build(), []
    for layer in layers:
        choices = routing.layers[layer][: ranks * batch]
        owners = _owners(setting, layer, moe.expert_loads(choices, routing.experts))
        batches = moe.deal(choices, ranks, in_blocks=False)
        made = (
            Dispatch(kernel, batches, owners, size, setting.hops, is_combine=way == "combine")
            for way, size in zip(ways, sizes, strict=False)
        )
        phases.append([own.phase(f"layer {layer} {w}") for w, own in zip(ways, made, strict=True)])
    assumed.append("the kernel's costs are inputs, not measurements")
    verb = "were" if spec.dispatch.combine else "was"
    changes.append(
        f"only the {' and '.join(ways)} of the first {ranks * batch} tokens {verb} replayed"
    )
    return phases


def _layers(spec: RoutingKeys, capture: Routing | ExpertLoad) -> Sequence[int]:
    for layer in spec.layers or ():
        if layer not in capture.layers:
            known = f"{min(capture.layers)} to {max(capture.layers)}"
            raise ValueError(f"the capture has no layer {layer}; its layers run from {known}")
    return spec.layers or sorted(capture.layers)


def _hidden_size(spec: RoutingKeys, capture: Routing | ExpertLoad) -> int:
    size = spec.hidden_size or (capture.hidden_size if isinstance(capture, Routing) else None)
    wanted = {}
    if size is None:
        wanted["hidden_size"] = "the model's hidden size"
    if isinstance(capture, ExpertLoad) and not spec.top_k and (spec.tokens or not capture.counted):
        wanted["top_k"] = "how many experts a token chooses"
    if size is None or wanted:
        options = " ".join(f"--set traffic.{key}=N" for key in wanted)
        raise ValueError(f"the capture lacks {' and '.join(wanted.values())}; give {options}")
    return size


def _routed(
    spec: RoutingKeys,
    routing: Routing,
    setting: Setting,
    sizes: tuple[int, int],
    assumed: list[str],
    changes: list[str],
) -> list[list[Phase]]:
    first = max(1, round(routing.tokens * spec.fit)) if spec.fit else 0
    end = first + spec.tokens if spec.tokens else routing.tokens
    if end > routing.tokens or first == end:
        left = " left after 'fit'" if spec.fit else ""
        raise ValueError(
            f"the capture has {routing.tokens - first} tokens{left}, not {spec.tokens or 1}"
        )
    if end - first < routing.tokens:
        changes.append(f"only tokens {first} to {end - 1} of {routing.tokens} were replayed")
    if first and setting.expert_placement == "balanced":
        assumed.append(f"that spread was fitted on the first {first} tokens")
    in_blocks, once = spec.token_placement == "blocks", spec.copies == "per-rank"
    order = "in consecutive blocks" if in_blocks else "in turn"
    sent = f", and sent once to each {'rank that has any ' * once}of their experts"
    assumed.append(f"tokens are dealt to ranks {order}{'' if spec.deepep else sent}")
    phases = []
    for layer in _layers(spec, routing):
        choices = routing.layers[layer]
        fitted = choices[: first or end] if setting.expert_placement == "balanced" else []
        owners = _owners(setting, layer, moe.expert_loads(fitted, routing.experts))
        batches = moe.deal(choices[first:end], setting.ranks, in_blocks)
        if spec.deepep:
            phases.append(moe.deepep_phases(layer, spec.deepep, batches, owners, *sizes))
        else:
            phases.append(moe.layer_phases(layer, moe.routed_copies(batches, owners, once), *sizes))
    return phases


def _spread(
    spec: RoutingKeys,
    table: ExpertLoad,
    layers: Sequence[int],
    setting: Setting,
    assumed: list[str],
) -> list[moe.Matrix]:
    assumed.append("every rank sends an equal part of each expert's load")
    copies = None
    if spec.tokens or not table.counted:
        tokens = spec.tokens or _TOKENS_FOR_SHARES
        copies = tokens * (spec.top_k or 1)
        assumed.append(f"each layer routes {tokens} tokens, which 'tokens' can change")
    return [
        moe.spread_copies(
            table.layers[layer],
            copies or round(sum(table.layers[layer])),
            _owners(setting, layer, table.layers[layer]),
            setting.ranks,
        )
        for layer in layers
    ]
