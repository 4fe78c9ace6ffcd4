"""Passes on what launched programs print, from the files that their ranks write."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from spraylab.base import run_files
from spraylab.engines.progress import OnProgress, Progress
from spraylab.engines.running import Engine
from spraylab.runs.facts import EngineFacts
from spraylab.runs.folder import RunWriter

_SECONDS = 0.2


def with_output(engine: Engine, on_progress: OnProgress) -> Engine:
    """The same engine, with a report for each line."""

    def run(writer: RunWriter, interrupted: Callable[[], bool]) -> EngineFacts:
        with _following(writer.spool.folder, on_progress):
            return engine(writer, interrupted)

    return run


@contextmanager
def _following(folder: Path, on_progress: OnProgress) -> Iterator[None]:
    """A thread does it, since a simulation stands still while its ranks compute."""
    done, read = threading.Event(), Counter[Path]()

    def pass_on(is_last: bool) -> None:
        for path in sorted(folder.glob(f"{run_files.OUTPUT}*{run_files.IN_FOLDER}*")):
            with path.open("rb") as file:
                file.seek(read[path])
                data = file.read()
            whole = data if is_last else data[: data.rfind(b"\n") + 1]
            read[path] += len(whole)
            for line in whole.decode(errors="replace").splitlines():
                on_progress(Progress("running", output=line))

    def follow() -> None:
        while not done.wait(_SECONDS):
            pass_on(False)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        pass_on(True)
