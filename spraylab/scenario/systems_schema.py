"""The keys of a traffic item's `dispatch` and `ntp`."""

from typing import Annotated, Any

from pydantic import Field, model_validator

from spraylab.scenario.fields import Count, Int, Interval, Number, Section, Size, Time, Word
from spraylab.workload.dispatch import Flag, Kernel
from spraylab.workload.nonuniform import Iteration, Policy


class DispatchSpec(Section):
    batch: Count = 32
    overlap: bool = False
    flag: Annotated[Flag, Word] = "separate"
    even_loads: bool = False
    hop_aware: bool = False
    cores: Annotated[Int, Field(ge=2, le=1024)] = 24
    outstanding: Count = 4
    token_cost: Time = 0.3
    count_cost: Time = 0.1
    pack_cost: Time = 0.3
    reset_cost: Time = 0.05
    barrier_cost: Time = 3.0

    def build(self) -> Kernel:
        return Kernel(**{key: value for key, value in self if key != "batch"})


class IterationSpec(Section):
    policy: Annotated[Policy, Word] = "ntp"
    replicas: Annotated[Int, Field(ge=2, le=1024)]
    degree: Annotated[Int, Field(ge=2, le=256)]
    reduced: Count | None = None
    gradient: Size
    compute: Interval
    batch: Count = 8
    boost: Annotated[Number, Field(ge=1, le=10)] = 1.15
    units: Annotated[Count, Field(le=100_000)] = 3360
    buckets: Annotated[Count, Field(le=256)] = 4

    def build(self) -> Iteration:
        keys: dict[str, Any] = dict(self) | {"reduced": self.reduced or self.degree - 1}
        return Iteration(**keys)

    @model_validator(mode="after")
    def _fits(self) -> "IterationSpec":
        job = self.build()
        if not job.reduced < job.degree <= job.units:
            raise ValueError("'reduced' must be below 'degree', and that at most 'units'")
        if not job.unit_bytes:
            raise ValueError("'gradient' must have a byte for each unit of each bucket")
        if job.running < 2:
            raise ValueError("one replica left has nobody to synchronise with; raise 'replicas'")
        return self
