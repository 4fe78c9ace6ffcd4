"""Traffic that reacts to the network: a user's own application, or a PyTorch program."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, field_validator
from typing_extensions import Self

from spraylab.base.errors import reported_as
from spraylab.scenario.fields import Factor, Named, Number, Time
from spraylab.scenario.traffic.item import Reducing, Setting, input_path
from spraylab.workload.job import Phase, Workload
from spraylab.workload.live import MOST_LIVE_RANKS, Live
from spraylab.workload.work import PhaseEntry


class LiveItem(Reducing):
    """Its ranks each run a program, and so nothing of its traffic is known beforehand."""

    # The keys of every kind that mean nothing for this one.
    UNUSED: ClassVar[tuple[str, ...]] = ("scale", "align")

    def label(self) -> tuple[str, str | None]:
        return Path(str(self.file())).name, None

    def draws_from_seed(self) -> bool:
        return True

    def _workload_of(self, program: Callable[[Any], Any], setting: Setting) -> Workload:
        self.only_with(dict.fromkeys(self.UNUSED, False), self.NAME)
        if setting.ranks > MOST_LIVE_RANKS:
            raise ValueError(
                f"it would have {setting.ranks:,} ranks, and the limit is {MOST_LIVE_RANKS}; set "
                "'ranks' or its 'hosts'"
            )
        entries = dict.fromkeys(range(setting.ranks), PhaseEntry())
        live = Live(program, self.forced_tuning())
        return Workload(setting.ranks, [Phase(self.label()[0], entries=entries, live=live)])


class App(LiveItem):
    """Runs your own `Application` on every rank. It sends, receives and computes as it goes."""

    KEY = NAME = FILE_KEY = "app"

    app: Named
    """A Python file with one `Application`, or `name` with that file and its parameters.
    `kv_cache.py` and `parameter_server.py` are bundled."""

    @field_validator("app")
    @classmethod
    def _has_file(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not given.get("name"):
            raise ValueError("give its file as 'name'")
        return given

    def file(self) -> str:
        return str(self.app["name"])

    def with_file(self, name: str) -> Self:
        return self.model_copy(update={"app": self.app | {"name": name}})

    def plan(self, setting: Setting) -> Workload:
        # Imported here because it needs asyncio, which is slow to load.
        from spraylab.host.live.rank_api import ApplicationProgram

        assert setting.application
        return self._workload_of(partial(ApplicationProgram, setting.application), setting)


def _as_text(value: object) -> object:
    """`[--steps, 3]` has a number, to YAML."""
    return str(value) if type(value) in (int, float) else value


class Launch(LiveItem):
    """Starts a PyTorch program once for each rank, as `torchrun` does, and carries its
    `torch.distributed` calls. `spraylab launch` writes this item for you."""

    KEY = NAME = FILE_KEY = "launch"
    UNUSED = (*LiveItem.UNUSED, "repeat")

    launch: str
    """The program's file. `moe_training.py` is bundled."""
    arguments: list[Annotated[str, BeforeValidator(_as_text)]] = []
    """Its command line."""
    directory: str | None = None
    """The folder that it runs in, by default the current one."""
    compute: Time = 10.0
    """How long a rank computes before each call, and after its last."""
    cpu_factor: Annotated[Factor, Field(gt=0)] | None = None
    """In place of `compute`, a rank computes for the CPU time that it really took, times this.
    Runs then no longer repeat exactly."""
    timeout_s: Annotated[Number, Field(gt=0)] = 300.0
    """A rank that makes no call for so many seconds of wall time has hung."""
    any_torch: bool = False
    """Whether to try a release of PyTorch that spraylab has not been tested with."""

    def check_machine(self) -> list[str]:
        from spraylab.launch.releases import check_torch

        return check_torch(self.any_torch)

    def plan(self, setting: Setting) -> Workload:
        from spraylab.launch.driver import Driver
        from spraylab.launch.process import Script

        self.only_with({"compute": not self.cpu_factor}, "a launch that has a 'cpu_factor'")
        path, directory = input_path(self.launch), Path(self.directory or "").absolute()
        with reported_as(f"{path}: cannot read it: ", OSError):
            path.open("rb").close()
        if not directory.is_dir():
            raise ValueError(f"there is no folder {directory} for it to run in")
        script = Script(
            path, self.arguments, directory, setting.index, self.compute, self.cpu_factor,
            self.timeout_s,
        )  # fmt: skip
        return self._workload_of(partial(Driver, script), setting)

    def workload(self, setting: Setting) -> Workload:
        return replace(super().workload(setting), compute=0.0)
