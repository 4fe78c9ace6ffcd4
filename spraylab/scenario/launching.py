"""Puts a PyTorch program into a scenario, as `spraylab launch` does."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from spraylab.base.errors import SpraylabError
from spraylab.formats.yaml_document import Document
from spraylab.scenario.overrides import Override, listed
from spraylab.scenario.reading import Settings, Written, change, read_file, size_fabric, validate
from spraylab.scenario.schema import Scenario
from spraylab.scenario.traffic.live import Launch
from spraylab.workload.job import MAIN_JOB

# What the program takes over from the traffic that it replaces.
_KEPT = ("algorithm", "nccl", "chunk", "hosts")
_RUNNERS = re.compile(r"python[\d.]*|torchrun|-\w")


def read_launch(
    command: Sequence[str], name: str | Path | None, settings: Settings, ranks: int | None
) -> Written:
    """The command takes the place of the scenario's first launch, or else of its main job."""
    if not command:
        raise SpraylabError("a launch needs a script")
    document, folder = Document(), Path()
    fabric = document.read_text("planes: 4", "the default fabric", ())
    data: dict[str, Any] = {"topology": fabric}
    if name is not None:
        data, path, _ = read_file(name, document)
        folder = path.parent
    change(data, document, folder, ())
    place = _make_room(data)
    script, *arguments = map(str, command)
    if _RUNNERS.fullmatch(Path(script).name) and not script.endswith(".py"):
        raise SpraylabError(f"name the script's file itself after --, without {script}")
    source = f"-- {script}"
    if ranks is not None and "hosts" in data["traffic"][place]:
        raise SpraylabError("--ranks does not apply, since the scenario names the job's hosts")
    data["traffic"][place]["arguments"] = arguments
    own = [
        Override(f"traffic.{place}.launch={json.dumps(script, ensure_ascii=False)}", source, Path())
    ]
    own += [Override(f"ranks={ranks}", f"--ranks {ranks}", Path())] * (ranks is not None)
    change(data, document, folder, [*own, *listed(settings)])
    if data["topology"] is fabric:
        count = validate(Scenario, data | {"topology": {"hosts": 2}}, document).ranks or 0
        size_fabric(fabric, count, count)
    return Written(validate(Scenario, data, document), document)


def _make_room(data: dict[str, Any]) -> int:
    """Returns the place in `traffic` of the launch."""
    given = data.get("traffic")
    items = [item for item in given if isinstance(item, dict)] if isinstance(given, list) else []
    data["traffic"] = items
    for place, item in enumerate(items):
        if Launch.KEY in item:
            return place
    main = [item for item in items if (item.get("job") or MAIN_JOB) == MAIN_JOB]
    if main:
        # They were about the traffic that is gone.
        data.pop("expect", None)
        data.pop("description", None)
    kept = {key: item[key] for item in reversed(main) for key in _KEPT if key in item}
    data["traffic"] = [kept, *(item for item in items if item not in main)]
    return 0
