"""Compiles the bundled P4 program with p4c. `make p4` runs this module."""

import hashlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from spraylab.values import bundle
from spraylab.values.errors import SpraylabError

COMPILER = "p4c-bm2-ss"
STAMP = bundle.P4_JSON.with_name("sha256")


def fingerprint(source: Path = bundle.P4_SOURCE) -> str:
    """A hash of the P4 source and its compiled output together, so that neither changes alone."""
    compiled = [source / "compiled" / path.name for path in (bundle.P4_JSON, bundle.P4_INFO)]
    digest = hashlib.sha256()
    for path in [*sorted(source.glob("*.p4")), *compiled]:
        digest.update(f"{path.name}\0{path.read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()


def compile_program(output: Path) -> None:
    """Write the BMv2 JSON and the P4Info into a folder. A warning is an error."""
    if shutil.which(COMPILER) is None:
        raise SpraylabError(f"{COMPILER} is not on PATH; install p4c to change the P4 program")
    json_path, info_path = (str(output / path.name) for path in (bundle.P4_JSON, bundle.P4_INFO))
    command = [COMPILER, "--Werror", "-o", json_path, "--p4runtime-files", info_path, "spraylab.p4"]
    # From the source folder, so that the output holds no path of this checkout.
    done = subprocess.run(command, cwd=bundle.P4_SOURCE, capture_output=True, text=True)
    if done.returncode:
        raise SpraylabError(f"{COMPILER} failed:\n{done.stderr}")
    _shorten_aliases(Path(info_path))


def _shorten_aliases(p4info: Path) -> None:
    """finsy cannot load an action whose alias has three parts, so keep the first and the last."""
    text = p4info.read_text(encoding="utf-8")
    p4info.write_text(re.sub(r'(alias: "\w+)(?:\.\w+)+(\.\w+")', r"\1\2", text), encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            compile_program(Path(scratch))
        except SpraylabError as error:
            sys.exit(str(error))
        for path in Path(scratch).iterdir():
            shutil.copyfile(path, bundle.P4_JSON.with_name(path.name))
    STAMP.write_text(fingerprint() + "\n")


if __name__ == "__main__":
    main()
