"""The manual's commands, programs and scenarios work as written, and its links lead somewhere."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from spraylab import api, plugin
from spraylab.runs.tables import TABLES
from spraylab.teaching.catalogue import LABS, start

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
EVERY_PAGE = [*PAGES, ROOT / "traffic" / "README.md", *sorted(ROOT.glob("labs/**/*.md"))]
# These need another machine, a display, a tool or minutes, or have a test of their own.
NOT_RUN = re.compile(
    r"^(make|pip|dask|wireshark|p4c|\.)|--scheduler|mine\.json|tests/|^spraylab emulate"
    r"|-- train\.py +#"
)
# The labs' starters fail, and the hang does not finish.
EXITS_WITH_1 = re.compile("lab check|hung-rank|kind: switch-down, target: p0s0, at: 20us")
# Every figure that these pages state is one that their commands print.
WORKED_EXAMPLES = {"first-experiment.md", "failover.md"}
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
FIRST_LINE_NAMES_A_FILE = re.compile(r"# (\w[\w.-]*\.(?:yaml|py))\n")
# What a run measures has a decimal point, or is a count of packets.
FIGURE = re.compile(r"\d[\d,]*(?:\.\d+|(?= (?:data )?packets))")


def blocks(text):
    """Each block of code, as its language and its text."""
    return [
        (language, re.sub(rf"(?m)^{indent}", "", body))
        for indent, language, body in BLOCK.findall(text)
    ]


def commands_in(language, block):
    if language == "python" and "from spraylab" in block:
        return [["python", "-c", block]]
    lines = block.replace("\\\n", "").splitlines() if language == "sh" else []
    return [shlex.split(line, comments=True) for line in lines if not NOT_RUN.search(line)]


def run_command(words, folder):
    name, *arguments = words
    own = {"python": [sys.executable], "spraylab": [sys.executable, "-m", "spraylab"]}
    if name not in own and not shutil.which(name):
        pytest.skip(f"{name} is not on PATH")
    command = [*own.get(name, [name]), *arguments]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    expected = 1 if EXITS_WITH_1.search(" ".join(command)) else 0
    assert done.returncode == expected, (command, done.stderr)
    assert "Traceback" not in done.stderr
    return done.stdout


def check_quotation(quotation, printed):
    """Lines may be wrapped anew, and `…` stands for what is left out."""
    pieces = [re.escape(" ".join(piece.split())) for piece in quotation.split("…")]
    pattern = ".*".join(rf"(?<!\S){piece}(?!\S)" for piece in pieces if piece)
    assert re.search(pattern, " ".join(printed.split())), f"{quotation}\nis not in\n{printed}"


def run_page(text, folder):
    """Works through a page as its reader would. Returns what each block of commands printed.

    A block whose first line is a comment that names a file is saved as that file. An `output`
    block must quote the commands before it.
    """
    printed = []
    for language, block in blocks(text):
        if named := FIRST_LINE_NAMES_A_FILE.match(block):
            (folder / named[1]).write_text(block, encoding="utf-8")
        if commands := commands_in(language, block):
            printed.append("".join(run_command(words, folder) for words in commands))
        if language == "output":
            check_quotation(block, printed[-1])
        for line in re.findall(r"(?m)^spraylab emulate(.*)", block if language == "sh" else ""):
            words = shlex.split(line, comments=True)
            api.load_scenario("default" if words[0].startswith("-") else words[0], words[2::2])
    return printed


def unfounded_figures(page, printed):
    """The figures in a page's prose, and in its diagrams, that its commands did not print."""
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for diagram in re.findall(r"\]\(([^)]+\.svg)\)", prose):
        prose += re.sub(r"<[^>]*>", " ", (page.parent / diagram).read_text(encoding="utf-8"))
    return set(FIGURE.findall(prose)) - set(re.findall(r"\d[\d,.]*\d|\d", " ".join(printed)))


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.torch] * (page.name == "launch.md")) for page in PAGES],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_page(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    shutil.copytree(ROOT / "traffic" / "ddp-8-ranks", tmp_path / "traces")
    printed = run_page(text, tmp_path)
    assert bool(printed) >= ("```sh\nspraylab s" in text)
    if page.name in WORKED_EXAMPLES:
        assert unfounded_figures(page, printed) == set()
    for block in [block for language, block in blocks(text) if language == "yaml"]:
        (tmp_path / "block.yaml").write_text(block)
        if block.startswith("scenario:"):
            grid = api.load_sweep(tmp_path / "block.yaml")
            assert all(map(grid.load, grid.points()))
        elif block.startswith(("topology:", "traffic:")):
            settings = [] if block.startswith("topology:") else ["topology={hosts: 96}"]
            api.load_scenario(tmp_path / "block.yaml", settings)


def broken_links(page):
    """Within the project. Code is left out, since brackets there are no links."""

    def prose(path):
        return re.sub(r"(?ms)^ *```.*?^ *```", "", path.read_text(encoding="utf-8"))

    def anchors(path):
        headings = re.findall(r"(?m)^#+ (.*)", prose(path))
        return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

    broken = []
    for target in re.findall(r"\]\((?!https:)([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(target)
    return broken


@pytest.mark.parametrize("page", EVERY_PAGE, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_checks_of_a_page_can_fail(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A title\n[a](#a-title) [b](#other) ![c](gone.png) [d](page.md#a-title)")
    assert broken_links(page) == ["#other", "gone.png"]
    with pytest.raises(AssertionError, match="hung-rank"):
        run_page(
            "```sh\nspraylab simulate hung-rank --set faults=[] --set expect={}\n```", tmp_path
        )


def test_output_and_figures_that_were_not_printed_are_found(tmp_path):
    text = "```python\nfrom spraylab import api\nprint('lost 12 packets in 3.5 us')\n```\n"
    printed = run_page(text + "```output\nlost 12\n…\n3.5 us\n```", tmp_path)
    for misquoted in ["lost 1", "2 packets", "3.5 us\n…\nlost 12"]:
        with pytest.raises(AssertionError, match="is not in"):
            check_quotation(misquoted, printed[0])
    (tmp_path / "a.svg").write_text('<text x="0.5">3.5 us, then 7.5 us</text>')
    (tmp_path / "page.md").write_text("12 packets, 13 packets, 3.5 us, 3.6 us ![a](a.svg)")
    assert unfounded_figures(tmp_path / "page.md", printed) == {"13", "3.6", "7.5"}


def defined_in(path):
    """A module's own name, its functions and classes, and each `Class.method`."""
    names = {path.parent.name if path.stem == "__init__" else path.stem}
    for node in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            methods = [member for member in node.body if isinstance(member, ast.FunctionDef)]
            names |= {node.name, *(f"{node.name}.{method.name}" for method in methods)}
    return names


def test_code_that_a_link_names_is_in_the_file_that_it_leads_to():
    links = [
        (name, page.parent / target)
        for page in ROOT.glob("docs/concepts/*.md")
        for name, target in re.findall(
            r"\[`([\w.]+)`\]\(([^)]+\.py)\)", page.read_text(encoding="utf-8")
        )
    ]
    assert links
    assert [(name, path.name) for name, path in links if name not in defined_in(path)] == []


def test_the_architecture_lists_the_packages_in_their_order():
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    layers = ast.literal_eval(re.search(r"(?s)\nlayers = (\[.*?\])", project)[1])
    page = (ROOT / "docs" / "concepts" / "architecture.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^\| \[`(\w+)`\]", page) == layers


@pytest.mark.parametrize("lab", LABS, ids=lambda lab: lab.name)
def test_a_labs_steps(lab, tmp_path):
    start(lab, tmp_path, "s1")
    assert run_page((tmp_path / "README.md").read_text(encoding="utf-8"), tmp_path)


@pytest.mark.parametrize(
    ("module", "page"), [(api, "reference/api.md"), (plugin, "reference/plugins.md")]
)
def test_everything_public_is_documented(module, page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    assert [name for name in module.__all__ if not re.search(rf"`{name}\b", text)] == []


def test_every_column_and_figure_is_documented(default_simulation):
    def keys(value):
        if isinstance(value, dict):
            return {*value, *keys(list(value.values()))}
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    run = default_simulation
    names = keys(run.summary) | {name for t in TABLES for name in run.scan(t).collect_schema()}
    spans = re.findall(r"`([^`\n]+)`", "".join(page.read_text(encoding="utf-8") for page in PAGES))
    assert names - set(re.findall(r"\w+", " ".join(spans))) == set()
