"""Compiles P4 with p4c: a user's program, or the bundled ones, for which `make p4` runs this."""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from spraylab.base import bundle
from spraylab.base.errors import SpraylabError
from spraylab.switch.build import BUNDLED
from spraylab.switch.p4.c.library import private_cache

COMPILER = "p4c-bm2-ss"
_MAIN = "program.p4"
STAMP = bundle.P4_JSON.with_name("sha256")


def fingerprint(source: Path = bundle.P4_SOURCE) -> str:
    """A hash of the P4 sources and their compiled output together, so that none changes alone."""
    compiled = [source / "compiled" / path.name for path in BUNDLED]
    digest = hashlib.sha256()
    folders = bundle.P4_EXAMPLES, bundle.P4_ECHO.parent
    others = [own for folder in folders for own in sorted(folder.iterdir())]
    others = [path for path in others if path.suffix in (".p4", ".json", ".txtpb")]
    for path in [*sorted(source.glob("*.p4")), *compiled, *others]:
        digest.update(f"{path.name}\0{path.read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()


def _p4c(source: Path, *options: str) -> str:
    """Returns what it prints."""
    if shutil.which(COMPILER) is None:
        raise SpraylabError(
            f"{source} is P4 source, and {COMPILER} is not on PATH; install p4c, or name the JSON "
            "that it made elsewhere"
        )
    # p4c puts its arguments in a shell's command line, so they are only names of our own.
    with tempfile.TemporaryDirectory(prefix="spraylab-") as scratch:
        links = {"own": source.parent.absolute(), "p4src": bundle.P4_SOURCE}
        for name, folder in links.items():
            Path(scratch, name).symlink_to(folder)
        shutil.copyfile(source, Path(scratch, _MAIN))
        command = [COMPILER, "-I", "own", "-I", "p4src", *options, _MAIN]
        done = subprocess.run(
            command, cwd=scratch, capture_output=True, encoding="utf-8", errors="replace"
        )
    # After preprocessing alone, p4c exits with 1 even if all went well.
    if done.returncode and ("-E" not in options or "error" in done.stderr):
        places = {f"{name}/": f"{folder}/" for name, folder in links.items()} | {_MAIN: str(source)}
        names = rf"(?<![\w/])({'|'.join(map(re.escape, places))})"
        message = re.sub(names, lambda name: places[name[0]], done.stderr).strip()
        raise SpraylabError(f"{COMPILER} failed:\n{message}")
    return done.stdout


def compile_program(
    output: Path, source: Path = bundle.P4_SOURCE / "spraylab.p4", *, strict: bool = True
) -> None:
    """Write the BMv2 JSON and the P4Info into a folder. If `strict`, a warning is an error."""
    paths = (output.absolute() / f"{source.stem}{end}" for end in (".json", ".p4info.txtpb"))
    json_path, info_path = paths
    with tempfile.TemporaryDirectory(prefix="spraylab-") as scratch:
        # p4c would split the P4Info's path at a comma.
        made = Path(scratch, "p4info.txtpb")
        _p4c(source, *["--Werror"] * strict, "-o", str(json_path), "--p4runtime-files", str(made))
        shutil.copyfile(made, info_path)
    _shorten_aliases(info_path)
    _compact(json_path)


def compile_cached(source: Path) -> Path:
    """The JSON of a user's program. Beside it is the source, with all that it includes."""
    whole = _p4c(source, "-E")
    compiler = Path(shutil.which(COMPILER) or COMPILER).stat()
    identity = f"{source.stem}\0{compiler.st_size}\0{compiler.st_mtime_ns}\0{whole}"
    cache = private_cache() or Path(tempfile.mkdtemp(prefix="spraylab-"))
    folder = cache / f"p4c-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(prefix=".building-", dir=cache) as scratch:
            made = Path(scratch, "program")
            made.mkdir()
            compile_program(made, source, strict=False)
            # Line markers would name the files of this machine.
            text = re.sub(r"(?m)^#.*\n", "", whole)
            (made / f"{source.stem}.p4").write_text(text, encoding="utf-8")
            # Another process may have been quicker.
            with suppress(OSError):
                made.rename(folder)
    return folder / f"{source.stem}.json"


def _compact(path: Path) -> None:
    """Without the quoted source, which is most of it."""
    program = json.loads(
        path.read_bytes(), object_hook=lambda n: {k: v for k, v in n.items() if k != "source_info"}
    )
    path.write_text(json.dumps(program, separators=(",", ":")) + "\n")


def _shorten_aliases(p4info: Path) -> None:
    """finsy cannot load an action whose alias has three parts, so keep the first and the last."""
    text = p4info.read_text(encoding="utf-8")
    taken = set(re.findall(r'alias: "(.*)"', text))

    def shortened(found: re.Match[str]) -> str:
        first, *rest = found[0].split(".")
        short = f"{first}.{rest[-1]}"
        taken.add(alias := f"{first}.{'_'.join(rest)}" if short in taken else short)
        return alias

    p4info.write_text(re.sub(r'(?<=alias: ")\w+(\.\w+){2,}', shortened, text), encoding="utf-8")


def main() -> None:
    """Compile every bundled program, and record their fingerprint."""
    try:
        compile_program(bundle.P4_JSON.parent)
        for source in (*bundle.P4_EXAMPLES.glob("*.p4"), bundle.P4_ECHO.with_suffix(".p4")):
            compile_program(source.parent, source)
    except SpraylabError as error:
        sys.exit(str(error))
    STAMP.write_text(fingerprint() + "\n")


if __name__ == "__main__":
    main()
