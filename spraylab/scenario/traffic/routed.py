"""Mixture-of-experts traffic whose routing is drawn at random, as DeepEP's benchmarks draw it."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from spraylab.captures.model import Routing
from spraylab.scenario.fields import Count, Degree, Number, Word
from spraylab.scenario.traffic.item import Setting
from spraylab.scenario.traffic.moe import DispatchSpec, RoutingKeys, replay_experts
from spraylab.workload.job import Workload
from spraylab.workload.models import PRESETS

_MODEL = PRESETS["deepseek-v3"]
_USUAL_BATCH = 128
_MOST_SCORES = 2**32


class DrawnMoe(RoutingKeys):
    """Tokens choose their experts at random, and are sent as those of a routing capture are. The
    defaults are DeepSeek-V3's 256 `experts`, `top_k` of 8 and `hidden_size` of 7,168, and one
    layer."""

    KEY, NAME = "pattern", "moe"

    pattern: Annotated[str, Word]
    """The name of the pattern."""
    batch: Count | None = None
    """The tokens on each rank, by default 128, or the `batch` of a `dispatch`."""
    expert_groups: Degree | None = None
    """Puts consecutive experts in so many equal groups, usually one for each node."""
    groups_per_token: Degree | None = None
    """How many of those groups one token may use, by default 4."""
    skew: Annotated[Number, Field(le=10)] | None = None
    """How unequal the experts' popularity is, as the standard deviation of its logarithm. By
    default all are equally popular."""

    def draws_from_seed(self) -> bool:
        return True

    def plan(self, setting: Setting) -> Workload:
        # Imported here because it needs NumPy, which is slow to load.
        from spraylab.workload.routing import draw_choices

        self.only_with({"tokens": False}, "the pattern moe, whose 'batch' sets that")
        self.only_with({"groups_per_token": bool(self.expert_groups)}, "experts without groups")
        if (
            self.batch
            and self.dispatch
            and self.dispatch.batch not in (self.batch, DispatchSpec().batch)
        ):
            raise ValueError("give 'batch' once, either to the pattern or to its 'dispatch'")
        batch = self.batch or (self.dispatch.batch if self.dispatch else _USUAL_BATCH)
        dispatch = self.dispatch and self.dispatch.model_copy(update={"batch": batch})
        experts, top_k = self.experts or _MODEL.experts, self.top_k or _MODEL.top_k
        numbers, tokens, rng = self.layers or [1], batch * setting.ranks, setting.new_rng()
        if len(numbers) * tokens * experts > _MOST_SCORES:
            raise ValueError("that is too many tokens to draw; use fewer layers or a smaller batch")
        limits = self.expert_groups or 1, self.groups_per_token or _MODEL.copies, self.skew or 0.0
        layers: dict[int, Any] = {}
        for number in numbers:
            choices = draw_choices(tokens, experts, top_k, rng, *limits)
            layers[number] = choices if self.deepep else choices.tolist()
        routing = Routing(
            experts=experts, top_k=top_k, hidden_size=_MODEL.hidden_size, layers=layers
        )
        workload = replay_experts(self.model_copy(update={"dispatch": dispatch}), routing, setting)
        return replace(workload, changes=[])
