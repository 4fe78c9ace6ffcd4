"""Python runs this as a launched rank starts, and so does any Python process that the rank starts.

Such a process may be another installation's, so nothing of spraylab is imported before PyTorch is.
"""

import atexit
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType


class _PatchTorch:
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != "torch":
            return None
        sys.meta_path.remove(self)
        try:
            spec = find_spec(name)
        finally:
            sys.meta_path.insert(0, self)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                import_module("spraylab.launch.patches").install()

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _report_error() -> None:
    """Its output alone would not tell an exception that ended it from one that it caught."""
    if error := getattr(sys, "last_value", None):
        import_module("spraylab.launch.errors").report(error)


def _run_hidden_namesake() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    if (spec := PathFinder.find_spec(__name__, others)) and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.meta_path.insert(0, _PatchTorch())
if os.environ.get("SPRAYLAB_RANK_PID") == str(os.getpid()):
    atexit.register(_report_error)
_run_hidden_namesake()
