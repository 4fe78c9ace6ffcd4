"""The names of the files in a run folder, beside its tables."""

from pathlib import PurePath

SCENARIO = "scenario.yaml"
FACTS = "run.json"
SUMMARY = "summary.json"
CHECKSUMS = "checksums.json"
PLUGINS = "plugins"
# The spool, which is there only until the run has finished.
SPOOL = "partial"
# Where runs and sweeps go when no folder is named.
DEFAULT_PARENT = "runs"
# A sweep's folder has this instead.
MANIFEST = "sweep.json"
# The folders of a launch: what each rank printed, and its calls as a capture.
OUTPUT = "output"
CALLS = "calls"
# The spool has no folders, since those of an emulation could be root's. This stands for a slash.
IN_FOLDER = "--"


def plugin_copy(key: str) -> str:
    """Where a run folder keeps the plug-in that a scenario key such as `selector` named."""
    return f"{PLUGINS}/{key}.py"


def traffic_key(item: int, file: str) -> str:
    """The key for the program of an item of `traffic`. Its copy keeps the name that reports use."""
    return f"traffic-{item}/{PurePath(file).stem}"


def launch_file(folder: str, item: int, rank: int) -> str:
    """The name in the spool of one rank's file. `item` is the launch's place in `traffic`."""
    suffix = ".log" if folder == OUTPUT else ".jsonl"
    return f"{folder}{f'-{item}' * bool(item)}{IN_FOLDER}rank-{rank}{suffix}"
