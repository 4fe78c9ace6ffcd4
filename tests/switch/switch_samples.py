"""Runs p4c's own v1model samples, with their packet tests, through both back ends.

python tests/switch/switch_samples.py P4C/testdata/p4_16_samples [FOLDER_FOR_JSON]
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from switch_bench import Bench

from spraylab.base.entries import Prefix, TableEntry, Ternary, Update
from spraylab.switch.compiler import COMPILER
from spraylab.switch.errors import UnsupportedFeatureError
from spraylab.switch.program import load_program


def _full_name(short, names):
    """A test may leave out the start of a name, and writes an index as `$0`."""
    short = re.sub(r"\$(\d+)", r"[\1]", short)
    found = [name for name in names if f".{name}".endswith(f".{short}")]
    return (found or [name for name in names if name.endswith(short.split(".")[-1])])[0]


def _match(text, key):
    if "/" in text:
        value, length = text.split("/")
        return Prefix(int(value, 0), int(length))
    if "*" not in text:
        return int(text, 0)
    mask = int(re.sub(r"[^*]", "f", text[2:]).replace("*", "0"), 16)
    value = int(text.replace("*", "0"), 16)
    return Prefix(value, mask.bit_count()) if key.kind == "lpm" else Ternary(value, mask)


def _write(pipeline, verb, rest):
    name, *words, action, arguments = re.fullmatch(r"(\S+)(.*?)(\S+)\s*\((.*)\).*", rest).groups()
    table, words = pipeline.tables[_full_name(name, pipeline.tables)], words[0].split()
    schema = table.schema
    action = _full_name(action, schema.actions)
    params = {n: int(value, 0) for n, value in re.findall(r"(\w+)\s*:\s*(\w+)", arguments)}
    if verb == "setdefault":
        table.set_default(schema.call(action, params))
        return
    priority = int(words.pop(0)) if words and words[0].isdigit() else 0
    given = {_full_name(w.split(":")[0], schema.keys): w.split(":")[1] for w in words}
    match = {key: _match(text, schema.keys[key]) for key, text in given.items()}
    entry = TableEntry(schema.name, match, action, params, (priority + 1) * schema.has_priorities)
    pipeline.apply(Update("insert", entry))


def _replicate(pipeline, nodes, verb, first, *others):
    if verb == "mc_node_create":
        nodes.append([(port, first) for port in others])
    elif verb == "mc_node_associate":
        pipeline.groups.setdefault(first, []).extend(nodes[others[0]])
    elif verb == "mirroring_add":
        pipeline.sessions[first] = [(others[0], 0)]
    elif verb == "mirroring_add_mc":
        pipeline.sessions[first] = pipeline.groups.setdefault(others[0], [])


def passes(program, script):
    """Whether each port sends what the `.stf` script expects, and nothing else."""
    bench = Bench(program)
    for port in range(511):
        bench.switch.add_port(port, 1.0)
    pipeline, nodes = bench.switch.pipeline, []
    sent, expected = defaultdict(list), defaultdict(list)
    for line in script.splitlines():
        verb, _, rest = " ".join(line.split("#")[0].split()).partition(" ")
        port, _, digits = rest.partition(" ")
        digits = digits.replace(" ", "").lower()
        if verb in ("add", "setdefault"):
            _write(pipeline, verb, rest)
        elif verb == "expect":
            expected[int(port)].append(digits.replace("*", "."))
        elif verb == "packet":
            for left in bench.burst([bytes.fromhex(digits)], int(port)):
                sent[left.port].append(left.frame.hex())
        elif verb.startswith(("mc_", "mirroring_")):
            _replicate(pipeline, nodes, verb, *map(int, rest.split()))
    return all(
        expected[port] == [""]  # anything may leave
        or (
            len(sent[port]) == len(expected[port])
            and all(map(re.match, expected[port], sent[port]))
        )
        for port in {*sent, *expected}
    )


def run_samples(samples, output):
    """For each back end, each sample's outcome."""
    outcomes = {"c": {}, "python": {}}
    for script in sorted(samples.glob("*.stf")):
        source, compiled = script.with_suffix(".p4"), output / f"{script.stem}.json"
        if not source.exists() or "v1model" not in source.read_text():
            continue
        if not compiled.exists():
            subprocess.run([COMPILER, "-o", compiled, source], capture_output=True, check=False)
        for backend, results in outcomes.items():
            try:
                program = load_program(compiled.read_bytes(), backend)
                results[script.stem] = "right" if passes(program, script.read_text()) else "wrong"
            except FileNotFoundError:
                results[script.stem] = "not compiled by p4c"
            except UnsupportedFeatureError as error:
                results[script.stem] = "refused: " + re.search(r"support ([^(;]*)", str(error))[1]
    return outcomes


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folders = [*sys.argv[1:], scratch]
        for backend, results in run_samples(Path(folders[0]), Path(folders[1])).items():
            print(backend, dict(Counter(results.values())))
            print(*(f"  wrong: {name}\n" for name in results if results[name] == "wrong"), end="")
