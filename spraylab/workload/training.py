"""One training step of a model, from its degrees of parallelism.

Ranks are numbered as Megatron does: tensor index first, then replica, then pipeline stage. An
expert group is the same tensor index in `expert` consecutive replicas.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from spraylab.workload.experts import in_blocks
from spraylab.workload.job import Phase, Workload
from spraylab.workload.models import BF16_BYTES, Model, fp8_bytes
from spraylab.workload.work import MAX_JOB_MESSAGES, Call, Kind, PhaseEntry, check_messages

# A backward pass computes about twice as much as a forward one.
_BACKWARD_COST = 2


@dataclass(frozen=True)
class Training:
    """A model and its degrees of parallelism. `layer_compute` is a forward pass, in µs."""

    model: Model
    data: int
    tensor: int
    pipeline: int
    expert: int
    microbatches: int
    # In one microbatch of one replica.
    tokens: int
    gradient_bytes: int
    layer_compute: float
    deepep: bool = False

    @property
    def ranks(self) -> int:
        """One for each GPU. Expert parallelism adds none, since it divides the replicas."""
        return self.data * self.tensor * self.pipeline

    def rank(self, stage: int, replica: int, index: int) -> int:
        """The GPU at this place in a tensor group, of one replica's pipeline stage."""
        return (stage * self.data + replica) * self.tensor + index

    def layers(self, stage: int) -> range:
        """Those that a pipeline stage holds, as an even share of the model's."""
        total = self.model.layers
        return range(stage * total // self.pipeline, (stage + 1) * total // self.pipeline)

    def tensor_groups(self, stage: int) -> list[range]:
        """The ranks of each replica at this stage."""
        firsts = (self.rank(stage, replica, 0) for replica in range(self.data))
        return [range(first, first + self.tensor) for first in firsts]

    def replica_groups(self, stage: int, size: int, stride: int = 1) -> list[list[int]]:
        """The same tensor index in `size` replicas, `stride` apart."""
        firsts = [replica for replica in range(self.data) if replica // stride % size == 0]
        return [
            [self.rank(stage, first + member * stride, index) for member in range(size)]
            for first, index in product(firsts, range(self.tensor))
        ]


def training_step(job: Training, rng: random.Random) -> Workload:
    """Raises ValueError, before building any, if there would be too many phases."""
    layers = job.model.layers
    check_messages(job.microbatches * layers)
    # What the ranks of one pipeline send for a microbatch, at the least, under any algorithm.
    routed = sum(map(job.model.has_experts, range(layers)))
    pipelines, sends = job.microbatches * job.data * job.tensor, 2 * (job.pipeline - 1)
    summing, routing = 4 * layers * (job.tensor > 1), 4 * routed * (job.expert > 1)
    check_messages(pipelines * (2 * summing + routing * (job.expert - 1) + sends), MAX_JOB_MESSAGES)
    # Each rank's part in a phase is made ahead, and takes as much memory as a message.
    check_messages(pipelines * (summing + routing + sends))
    # Tensor groups, ordered so that expert groups come together, and then pipelines.
    groups = [job.tensor_groups(stage) for stage in range(job.pipeline)]
    blocks = [
        groups[stage][first + member]
        for first in range(0, job.data, job.expert)
        for stage in range(job.pipeline)
        for member in range(job.expert)
    ]
    assumed = ["one random choice of experts serves every layer and microbatch"] * job.deepep
    return Workload(job.ranks, _StepBuilder(job, rng).phases, assumed, blocks=blocks, is_step=True)


def _deepep_calls(job: Training, rng: random.Random) -> tuple[Call, Call]:
    # Imported here because they need NumPy, which is slow to load.
    from spraylab.workload.deepep import deepep_calls
    from spraylab.workload.routing import draw_choices

    model, tokens = job.model, max(1, job.tokens // job.tensor) * job.expert
    top_k = model.top_k or model.copies
    choices = draw_choices(tokens, model.experts, top_k, rng, model.expert_groups, model.copies)
    out = fp8_bytes(model.hidden_size) if model.fp8_dispatch else model.combine_bytes
    batches = [choices[rank :: job.expert] for rank in range(job.expert)]
    owners = in_blocks(model.experts, job.expert)
    return deepep_calls("normal", batches, owners, out, model.combine_bytes)


def _passes(job: Training, stage: int) -> Iterator[tuple[int, bool]]:
    """The 1F1B schedule: each microbatch, and whether the pass is forward."""
    ahead = min(job.pipeline - 1 - stage, job.microbatches)
    for turn in range(job.microbatches + ahead):
        if turn < job.microbatches:
            yield turn, True
        if turn >= ahead:
            yield turn - ahead, False


class _StepBuilder:
    def __init__(self, job: Training, rng: random.Random) -> None:
        self._job = job
        self._deepep = _deepep_calls(job, rng) if job.deepep and job.expert > 1 else None
        self.phases: list[Phase] = []
        self._entries: list[dict[int, PhaseEntry]] = []
        # For each stage: its latest phase, and what it has computed since.
        self._next = [PhaseEntry()] * job.pipeline
        self._sent: dict[tuple[int, int, bool], int] = {}
        waiting = [list(_passes(job, stage))[::-1] for stage in range(job.pipeline)]
        while any(waiting):
            for stage, passes in enumerate(waiting):
                if passes and self._try_pass(stage, *passes[-1]):
                    passes.pop()
                    if not passes:
                        self._sum_gradients(stage)

    def _try_pass(self, stage: int, microbatch: int, forward: bool) -> bool:
        """False if the neighbouring stage has not yet sent what this pass needs."""
        job, way = self._job, 1 if forward else -1
        if 0 <= stage - way < job.pipeline:
            if (stage, microbatch, forward) not in self._sent:
                return False
            self._enter(stage, self._sent[stage, microbatch, forward])
        name = f"microbatch {microbatch} {'forward' if forward else 'backward'}"
        activations = job.tokens * job.model.hidden_size * BF16_BYTES
        for layer in job.layers(stage)[::way]:
            blocks = [("attention", False), ("mlp", job.model.has_experts(layer))]
            for block, routed in blocks[::way]:
                where = f"{name} layer {layer}"
                if routed:
                    self._exchange(stage, where, is_combine=False)
                self._compute(stage, job.layer_compute / 2 * (1 if forward else _BACKWARD_COST))
                if routed:
                    self._exchange(stage, where, is_combine=True)
                if job.tensor > 1:
                    label, groups = f"{where} {block} all-reduce", job.tensor_groups(stage)
                    self._add(stage, label, "all_reduce", groups, activations)
        if 0 <= stage + way < job.pipeline:
            self._sent[stage + way, microbatch, forward] = len(self.phases)
            pairs = list(zip(self._ranks(stage), self._ranks(stage + way), strict=True))
            size = activations // job.tensor
            self._add(stage, f"{name} send to stage {stage + way}", "send", pairs, size)
        return True

    def _exchange(self, stage: int, where: str, is_combine: bool) -> None:
        job, name = self._job, f"{where} {'combine' if is_combine else 'dispatch'}"
        groups = job.replica_groups(stage, job.expert)
        if self._deepep:
            self._open(stage, name, [replace(self._deepep[is_combine], group=g) for g in groups])
        else:
            each = job.model.combine_bytes if is_combine else job.model.dispatch_bytes
            size = job.tokens * job.model.copies * each // job.tensor
            self._add(stage, name, "all_to_all", groups, size)

    def _sum_gradients(self, stage: int) -> None:
        job, layers = self._job, self._job.layers(stage)
        for name, parameters, shards in (
            ("dense", job.model.dense_parameters(layers), 1),
            ("expert", job.model.expert_parameters(layers), job.expert),
        ):
            if parameters:
                size = parameters * job.gradient_bytes // (job.tensor * shards)
                groups = job.replica_groups(stage, job.data // shards, shards)
                self._add(stage, f"stage {stage} {name} gradients", "all_reduce", groups, size)
        if self._next[stage].compute:
            # No message follows its last backward pass, but the next step must.
            self._open(stage, f"stage {stage} done", [])

    def _ranks(self, stage: int) -> range:
        return range(self._job.rank(stage, 0, 0), self._job.rank(stage + 1, 0, 0))

    def _compute(self, stage: int, time: float) -> None:
        self._next[stage] = PhaseEntry(self._next[stage].after, self._next[stage].compute + time)

    def _add(
        self, stage: int, name: str, kind: Kind, groups: Sequence[Sequence[int]], size: int
    ) -> None:
        if len(groups[0]) > 1:
            self._open(stage, name, [Call(kind, group, size) for group in groups])

    def _open(self, stage: int, name: str, calls: Sequence[Call]) -> None:
        self._entries.append({})
        self.phases.append(Phase(name, calls, entries=self._entries[-1]))
        self._enter(stage, len(self.phases) - 1)

    def _enter(self, stage: int, position: int) -> None:
        self._entries[position] |= dict.fromkeys(self._ranks(stage), self._next[stage])
        self._next[stage] = PhaseEntry((position,))
