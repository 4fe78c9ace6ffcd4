"""The sandbox's first process. When it ends, the kernel ends the others and removes the network.

It reads one order on standard input, then any further line as a request to stop. It answers in
lines of JSON. If its input closes, the launcher is gone, and it exits at once.
"""

import asyncio
import json
import os
import signal
import sys
import threading
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from spraylab.base.errors import SpraylabError
from spraylab.base.open_files import allow_many_files
from spraylab.base.plugin_errors import blaming_plugins
from spraylab.engines.emulate.conductor import Conductor
from spraylab.experiment.experiment import Experiment
from spraylab.runs.facts import EngineFacts
from spraylab.runs.spool import Spool
from spraylab.scenario.schema import Scenario


def _say(**message: object) -> None:
    print(json.dumps(message), file=sys.__stdout__, flush=True)


def _leave(**last_words: object) -> NoReturn:
    try:
        _say(**last_words)
    finally:
        os._exit(0)


def _listen(stop: threading.Event) -> None:
    for _ in sys.stdin:
        stop.set()
    os._exit(1)


async def _conduct(order: dict[str, Any], stop: threading.Event) -> None:
    facts = EngineFacts(**order["facts"])
    try:
        experiment = Experiment(Scenario.model_validate(order["scenario"]), whole_fabric=True)
        with blaming_plugins(experiment.plugin_files):
            await Conductor(
                experiment,
                facts,
                Spool(Path(order["spool"])),
                lambda progress: _say(progress=progress),
                stop.is_set,
            ).run()
    except (SpraylabError, OSError) as error:
        _leave(error=str(error))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    _leave(facts=asdict(facts))


def main() -> None:
    """Never returns: the process exits with its last answer."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    allow_many_files()
    # Under sudo, the user must be able to read what is written here.
    os.umask(0o022)
    # What a plug-in prints must not mix with our answers.
    sys.stdout = sys.stderr
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_listen, args=(stop,), daemon=True).start()
    asyncio.run(_conduct(order, stop))


if __name__ == "__main__":
    main()
