"""`spraylab doctor`: what this machine has, and how to get what it lacks."""

import platform
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from typing import NamedTuple

from rich.console import Console

from spraylab.base import core
from spraylab.base.errors import SpraylabError
from spraylab.engines.emulate import sandbox
from spraylab.engines.emulate.bmv2 import Bmv2Unusable, find_bmv2
from spraylab.report.text import plain
from spraylab.switch import compiler
from spraylab.switch.program import bundled_program

_P4LANG = "p4lang's package is described at https://github.com/p4lang"
_EXTRAS = {
    "record": (("torch", "transformers"), "`spraylab record`"),
    "launch": (("torch", "ml_dtypes"), "`spraylab launch`"),
    "cluster": (("distributed",), "`sweep --scheduler`"),
}


class Check(NamedTuple):
    """One line of the findings. `emulate` cannot run unless all the `required` ones are good."""

    subject: str
    good: bool
    detail: str
    required: bool = False


def check_machine() -> bool:
    """Print the findings, and return whether `emulate` can run."""
    console = Console()
    findings = list(_findings())
    for subject, good, detail, required in findings:
        mark, style = (
            ("ok", "green") if good else ("MISSING", "red") if required else ("absent", "")
        )
        console.print(plain(f"{mark:8}", style) + plain(f"{subject}: {detail}"), soft_wrap=True)
    usable = all(finding.good for finding in findings if finding.required)
    console.print("Ready to emulate." if usable else "`emulate` cannot run yet; `simulate` can.")
    return usable


def _findings() -> Iterator[Check]:
    yield Check("spraylab", True, f"{version('spraylab')} on Python {platform.python_version()}")
    yield _core()
    missing = sandbox.missing_tools()
    for tool in sandbox.TOOLS:
        detail = sandbox.install_advice([tool]) if tool in missing else "found"
        yield Check(tool, tool not in missing, detail, required=True)
    if not missing:
        try:
            way = sandbox.choose_sandbox()
            yield Check("sandbox", True, way.description, required=True)
        except SpraylabError as error:
            yield Check("sandbox", False, str(error), required=True)
    yield _bmv2()
    yield from _p4()
    tshark = shutil.which("tshark")
    yield Check("tshark", bool(tshark), tshark or "only for reading captures; install Wireshark")
    for extra, (modules, use) in _EXTRAS.items():
        found = all(map(find_spec, modules))
        advice = f"only for {use}; `pip install {' '.join(modules)}`"
        yield Check(f"{extra} extra", found, "found" if found else advice)


def _core() -> Check:
    if core.WHY_NOT_COMPILED:
        return Check("core", False, f"python, which is far slower: {core.WHY_NOT_COMPILED}")
    if bundled_program().backend != "c":
        return Check("core", False, "compiled, but P4 runs as Python: install a C compiler")
    return Check("core", True, "compiled")


def _bmv2() -> Check:
    try:
        found = find_bmv2()
    except Bmv2Unusable as reason:
        advice = f"`emulate` will use the embedded switch; {_P4LANG}/behavioral-model"
        return Check("BMv2", False, f"{reason}. {advice}")
    return Check("BMv2", True, f"{found.version} at {found.path}")


def _p4() -> Iterator[Check]:
    path = shutil.which(compiler.COMPILER)
    yield Check("p4c", bool(path), path or f"only for changing the P4 program; {_P4LANG}/p4c")
    fresh = compiler.STAMP.read_text().strip() == compiler.fingerprint()
    detail = "matches its source" if fresh else "older than its source; run `make p4`"
    yield Check("compiled P4", fresh, detail)
