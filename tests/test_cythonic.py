"""What the build makes of annotations. The pinned traces show that the result behaves the same."""

import textwrap

import pytest
from cythonic.declarations import Declarations
from cythonic.respelling import Respelling
from cythonic.symbols import Project

UNITS = '''\
"""Units."""

from typing import Final

STEP: Final = 3
HUGE: Final = STEP << 40


class Clock:
    now: int = 0
'''


@pytest.fixture
def module(tmp_path):
    def make(body):
        (tmp_path / "units.py").write_text(UNITS)
        text = '"""A module."""\n\nfrom units import HUGE, Clock\n\n\n' + textwrap.dedent(body)
        (tmp_path / "own.py").write_text(text)
        return Project(tmp_path, {n: tmp_path / f"{n}.py" for n in ("units", "own")}).module("own")

    return make


TIMER = """\
    class Timer:
        def __init__(self, clock: Clock, share: float) -> None:
            self.clock = clock
            self._due = clock.now + HUGE
            self.limit: float | None = None
            self.half = share / 2
            self.clock.now = 0

        def _left(self) -> int:
            left = self._due - self.clock.now
            return left

        def is_due(self, HUGE: int) -> bool:
            return self._left() < HUGE

        def snooze(self, *, by: int) -> None:
            self._due += by
    """


def test_attributes_and_signatures_get_c_types(module):
    assert Declarations(module(TIMER)).text().splitlines()[1:] == [
        "from units cimport Clock as units_Clock",
        "@cython.final",
        "cdef class Timer:",
        "    cdef public units_Clock clock",
        "    cdef long _due",
        "    cdef public object limit",
        "    cdef public double half",
        "    cdef long _left(self) except? -1",
        "    cpdef bint is_due(self, long HUGE) except -1",
    ]


def test_constants_are_inlined_unless_shadowed_and_lines_keep_their_numbers(module):
    own = module(TIMER)
    before, after = own.source.decode().splitlines(), Respelling(own).text().decode().splitlines()
    assert len(after) == len(before)
    changed = dict(zip(map(str.strip, before), map(str.strip, after), strict=True))
    assert changed["self._due = clock.now + HUGE"].endswith(f"(cython.long, {3 << 40})")
    assert changed["return self._left() < HUGE"] == "return self._left() < HUGE"
    assert "    @cython.locals(left=cython.long)" in after


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("class A:\n    def f(self) -> None:\n        self.late = 1\n", "assign self.late"),
        ("class A:\n    size: int = 5\n", "must start at zero"),
    ],
)
def test_what_would_behave_differently_in_c_is_refused(module, body, message):
    with pytest.raises(SyntaxError, match=message):
        Respelling(module(body)).text()
