"""Compiles the core into `spraylab/_compiled`, redoing only what has changed."""

import argparse
import compileall
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cythonic.declarations import Declarations
from cythonic.respelling import Respelling
from cythonic.symbols import Module, Project

ROOT = Path(__file__).resolve().parents[1]
CORE = """
    spraylab/base/time.py spraylab/base/host_log.py spraylab/base/primitives/ring.py
    spraylab/base/primitives/heap.py spraylab/base/primitives/int_map.py
    spraylab/base/primitives/randomness.py spraylab/base/primitives/extension.py
    spraylab/wire/buffer.py spraylab/wire/frames.py spraylab/wire/mrc.py spraylab/wire/roce.py
    spraylab/wire/pause.py
    spraylab/nic/checked_selector.py spraylab/nic/connection.py spraylab/nic/nic.py
    spraylab/nic/parameters.py spraylab/nic/paths.py spraylab/nic/port.py spraylab/nic/timer.py
    spraylab/nic/verbs.py spraylab/nic/mrc/[a-z]*.py spraylab/nic/roce/[a-z]*.py
    spraylab/switch/datapath.py spraylab/switch/device.py spraylab/switch/lossless.py
    spraylab/host/host.py spraylab/host/memory.py spraylab/host/probe.py spraylab/host/rank.py
    spraylab/host/waiting.py
    spraylab/engines/sampling.py spraylab/engines/simulate/scheduler.py
    spraylab/runs/packet_log/condenser.py spraylab/runs/packet_log/r*.py
    spraylab/engines/simulate/nodes.py spraylab/engines/simulate/footprint.py
    plugins/selectors/health_aware.py plugins/selectors/single_path.py plugins/congestion/dcqcn.py
    plugins/loss_detectors/path_order.py
""".split()  # noqa: SIM905
# Emulation makes system calls that only Linux has.
if sys.platform == "linux":
    CORE += """
        spraylab/engines/emulate/forwarding.py spraylab/engines/emulate/host_driver.py
        spraylab/engines/emulate/marks.py spraylab/engines/emulate/sockets.py
        spraylab/engines/emulate/link_ends.py spraylab/engines/emulate/lag_log.py
        spraylab/engines/emulate/relay.py
    """.split()  # noqa: SIM905
# A plug-in may pass None, which mypy rules out elsewhere, and may copy or pickle a path.
_FOR_PLUGINS = {
    "spraylab.nic.paths": "nonecheck=True,auto_pickle=True",
    "spraylab.nic.mrc.scoreboard": "nonecheck=True",
    "spraylab.wire.frames": "auto_pickle=True",
}
# Bounds and overflow are checked.
DIRECTIVES = "language_level=3,infer_types=True,overflowcheck=True,binding=False,auto_pickle=False"
# Fused multiply-adds would round differently from Python.
FLAGS = ("-O2", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-DNDEBUG", "-w")
_PROBE = b'#include <Python.h>\n_Static_assert(sizeof(long) == 8, "");'
SUFFIX: str = sysconfig.get_config_var("EXT_SUFFIX")
_LINK = ("-bundle", "-undefined", "dynamic_lookup") if sys.platform == "darwin" else ("-shared",)


class Build:
    """One build of the core. It is staged and compiled in `work`, and its libraries go to `out`."""

    def __init__(self, out: Path, work: Path, flags: list[str]) -> None:
        self._out, self._work = out, work
        self._manifest = out / f"manifest{SUFFIX}.json"
        self._cc = [*shlex.split(os.environ.get("CC", "cc")), *FLAGS, *flags]
        self._cc += [f"-I{sysconfig.get_path('include')}", f"-I{work}"]
        paths = [path for pattern in CORE for path in sorted(ROOT.glob(pattern))]
        self._project = Project(ROOT, {_module_name(path): path for path in paths})

    def has_compiler(self) -> bool:
        """Whether there is a C compiler that finds Python.h and has a 64-bit `long`."""
        command = [*self._cc, "-fsyntax-only", "-x", "c", "-"]
        return bool(shutil.which(self._cc[0])) and not (
            subprocess.run(command, input=_PROBE, capture_output=True).returncode
        )

    def run(self) -> None:
        """Compile what is stale, then write the manifest that `spraylab.base.core` checks."""
        modules = self._project.compiled_modules()
        seams = sorted([*ROOT.glob("spraylab/**/*.pxd"), *ROOT.glob("spraylab/**/*.h")])
        for seam in seams:
            self._stage(seam.relative_to(ROOT), seam.read_bytes())
        for module in modules:
            self._stage(_staged(module), Respelling(module).text())
            self._stage(_staged(module, ".pxd"), Declarations(module).text().encode())
        self._out.mkdir(parents=True, exist_ok=True)
        for library in self._out.glob(f"*{SUFFIX}"):
            if library.name.removesuffix(SUFFIX) not in self._project.compiled:
                library.unlink()
        if stale := [module for module in modules if not self._is_fresh(module)]:
            print(f"Compiling {len(stale)} of the core's {len(modules)} modules", flush=True)
            self._manifest.unlink(missing_ok=True)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                outcomes = [pool.submit(self._compile, module) for module in stale]
            for outcome in outcomes:
                outcome.result()
        for module in modules:
            built = (self._work / _staged(module, ".so")).read_bytes()
            _write(self._out / f"{module.name}{SUFFIX}", built)
        sources = {*self._project.compiled.values(), *self._project.inlined, *seams}
        manifest = {
            "modules": {one.name: hashlib.sha256(one.source).hexdigest() for one in modules},
            "sources": {
                path.relative_to(ROOT).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
                for path in sorted(sources)
            },
        }
        _write(self._manifest, json.dumps(manifest, indent=1).encode())

    def _stage(self, path: Path, content: bytes) -> None:
        _write(self._work / path, content)
        for package in path.parents[:-1]:
            _write(self._work / package / "__init__.py", b"")

    def _inputs(self, module: Module) -> str:
        """A hash of all that the module's library is made from."""
        from Cython import __version__

        files, unread = {_staged(module)}, [_staged(module), _staged(module, ".pxd")]
        hashed = hashlib.sha256(
            repr((__version__, DIRECTIVES, self._cc[:-2], _FOR_PLUGINS.get(module.name))).encode()
        )
        while unread:
            text = (self._work / unread.pop()).read_text(encoding="utf-8")
            hashed.update(text.encode())
            for found in sorted(_included(text) - files):
                if (self._work / found).exists():
                    files.add(found)
                    unread.append(found)
        return hashed.hexdigest()

    def _is_fresh(self, module: Module) -> bool:
        stamp = self._work / _staged(module, ".done")
        return stamp.exists() and stamp.read_text() == self._inputs(module)

    def _compile(self, module: Module) -> None:
        source, code, library = (str(_staged(module, end)) for end in (".py", ".c", ".so"))
        directives = f"{DIRECTIVES},{_FOR_PLUGINS.get(module.name, '')}"
        cython = [sys.executable, "-m", "cython", "-X", directives, source]
        (self._work / _staged(module, ".done")).unlink(missing_ok=True)
        for command in (cython, [*self._cc, *_LINK, code, "-o", library]):
            subprocess.run(command, cwd=self._work, check=True)
        _write(self._work / _staged(module, ".done"), self._inputs(module).encode())


def _module_name(path: Path) -> str:
    """A bundled plug-in is named for its place in a wheel."""
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts if parts[0] == "spraylab" else ("spraylab", *parts))


def _staged(module: Module, suffix: str = ".py") -> Path:
    return Path(module.name.replace(".", "/") + suffix)


def _included(text: str) -> set[Path]:
    modules = re.findall(
        r"from (?:cython\.cimports\.)?(spraylab[\w.]+) (?:cimport|import \w+ as)", text
    )
    headers = re.findall(r'extern from "(.+)"', text)
    return {*(Path(name.replace(".", "/") + ".pxd") for name in modules), *map(Path, headers)}


def _write(path: Path, content: bytes) -> None:
    """By renaming, since a running process may have the old file mapped."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        fresh = path.with_name(f"{path.name}.{os.getpid()}")
        fresh.write_bytes(content)
        fresh.replace(path)


def compile_core(out: Path, flags: str) -> None:
    """On a machine that cannot compile, this only says so."""
    variant = hashlib.sha256(f"{SUFFIX} {flags}".encode()).hexdigest()[:8]
    build = Build(out, ROOT / "build" / variant, shlex.split(flags))
    if not build.has_compiler():
        print("No C compiler, or no Python.h: the core will run as plain Python", file=sys.stderr)
        return
    build.run()
    # In another process, which can import the package from this checkout.
    prebuild = ["-m", "spraylab.switch.p4.prebuild", "spraylab/switch/p4/prebuilt"]
    subprocess.run([sys.executable, *prebuild], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "spraylab" / "_compiled")
    parser.add_argument("--flags", default="", help="more options for the C compiler")
    options = parser.parse_args()
    # Where Python is not allowed to cache bytecode, every run would otherwise make it afresh.
    compileall.compile_dir(ROOT / "spraylab", quiet=1)
    try:
        compile_core(options.out.resolve(), options.flags)
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)
