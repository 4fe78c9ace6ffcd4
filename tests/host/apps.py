"""Runs a few lines as an application."""

import itertools
import textwrap

_numbers = itertools.count()


def write_app(folder, body, init=""):
    """`body` is that of `run`, and begins on line 6."""
    path = folder / f"app_{next(_numbers)}.py"
    lines = textwrap.indent(textwrap.dedent(body).strip(), " " * 8)
    path.write_text(
        "import asyncio\nimport numpy as np\nfrom spraylab.plugin import *\n"
        f"class Mine(Application):\n    async def run(self, rank):\n{lines}\n    {init}\n"
    )
    return str(path)


def logged(run, name):
    return run.table("values").filter(name=name)["value"].to_list()
