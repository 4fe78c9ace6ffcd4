"""The command that runs one of our modules in a new process."""

import sys

# Unlike `python -m`, it leaves the current folder off the path: a user's `selectors.py` or
# `random.py` there would take the place of the standard library's.
_BOOT = (
    "import sys; sys.path[:] = {path!r}; import runpy; "
    "runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"
)


def module_command(module: str, *arguments: str) -> list[str]:
    path = [entry for entry in sys.path if entry]
    return [sys.executable, "-c", _BOOT.format(path=path, module=module), *arguments]
