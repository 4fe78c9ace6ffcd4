"""A training step that is worked out from a model's shape, by `workload.training`."""

from dataclasses import MISSING, fields, replace
from typing import Annotated, Literal

from pydantic import Field, model_validator

from spraylab.captures.model import MAX_RANKS
from spraylab.scenario.fields import Count, Degree, Index, Section, Time, Width, Word
from spraylab.scenario.traffic.item import Foldable, Reducing, Setting
from spraylab.workload.job import Workload
from spraylab.workload.models import PRESETS, Model
from spraylab.workload.training import Training, training_step


class TrainingSpec(Section):
    """A model's shape, and how it is divided among ranks."""

    preset: Annotated[Literal["deepseek-v3", "mixtral"], Word] | None = None
    """A published model's shape. Any key of the shape that is given replaces the preset's."""
    data: Degree = 1
    """The data-parallel degree: how many replicas of the model there are."""
    tensor: Degree = 1
    """The tensor-parallel degree: how many ranks share each layer."""
    pipeline: Degree = 1
    """The pipeline-parallel degree: how many stages the layers are divided into."""
    expert: Degree = 1
    """The expert-parallel degree. It must divide `data` and the number of experts."""
    microbatches: Count = 1
    """How many microbatches make a step."""
    tokens: Width = 4096
    """The tokens in one replica's microbatch."""
    gradient_bytes: Annotated[Count, Field(le=8)] = 2
    """The bytes of gradient for each parameter."""
    layer_compute: Time = 0.0
    """One layer's forward time for a microbatch. The backward pass takes twice that."""
    hidden_size: Width | None = None
    """The elements in a token's vector."""
    layers: Annotated[Count, Field(le=1000)] | None = None
    """How many layers the model has."""
    vocabulary: Width | None = None
    """How many different tokens the model knows."""
    attention_parameters: Width | None = None
    """The parameters of one layer's attention."""
    ffn_size: Width | None = None
    """The inner width of a dense layer's feed-forward network."""
    experts: Annotated[Index, Field(le=MAX_RANKS)] | None = None
    """The routed experts in each mixture-of-experts layer."""
    expert_ffn_size: Width | None = None
    """The inner width of one expert."""
    shared_experts: Annotated[Index, Field(le=MAX_RANKS)] | None = None
    """The experts that every token uses, which need no dispatch."""
    dense_layers: Index | None = None
    """How many of the first layers have no experts."""
    copies: Degree | None = None
    """How many copies of a token are dispatched."""
    fp8_dispatch: bool | None = None
    """Whether dispatched tokens travel as 8-bit numbers, with their scale factors."""
    deepep: bool = False
    """Whether tokens go to random experts as DeepEP's normal mode sends them. Otherwise a dispatch
    is an even AllToAll."""
    top_k: Degree | None = None
    """With `deepep`, how many experts a token chooses, if that is not `copies`."""
    expert_groups: Degree | None = None
    """With `deepep`, how many groups the experts fall into. A token uses at most `copies`."""

    def build(self) -> Training:
        """The job, with the preset's shape wherever no key replaces it."""
        given = self.model_dump(include={f.name for f in fields(Model)}, exclude_none=True)
        needed = [f.name for f in fields(Model) if f.default is MISSING]
        if self.experts and not self.preset:
            needed += ["expert_ffn_size", "copies"]
        missing = [name for name in needed if name not in given]
        if missing and not self.preset:
            raise ValueError(f"give a 'preset', or the model's {', '.join(missing)}")
        model = replace(PRESETS[self.preset], **given) if self.preset else Model(**given)
        return Training(
            model, **{f.name: getattr(self, f.name) for f in fields(Training) if f.name != "model"}
        )

    @model_validator(mode="after")
    def _divides(self) -> "TrainingSpec":
        self.only_with(dict.fromkeys(("top_k", "expert_groups"), self.deepep), "an even AllToAll")
        job = self.build()
        if job.ranks < 2:
            raise ValueError("one rank sends nothing; raise 'data', 'tensor' or 'pipeline'")
        if job.pipeline > job.model.layers:
            raise ValueError(f"{job.model.layers} layers do not fill {job.pipeline} stages")
        if job.data % job.expert or (job.model.experts or 1) % job.expert:
            raise ValueError(
                f"'expert' must divide both 'data', {job.data}, and the model's "
                f"{job.model.experts} experts"
            )
        return self


class TrainingJob(Foldable, Reducing):
    """One step of training a large model, on `data` × `tensor` × `pipeline` ranks."""

    KEY = NAME = "training"

    training: TrainingSpec
    """The model and its parallelism."""

    def draws_from_seed(self) -> bool:
        return self.training.deepep

    def own_ranks(self) -> int:
        return self.training.build().ranks

    def plan(self, setting: Setting) -> Workload:
        return training_step(self.training.build(), setting.new_rng())
