"""The REPS selector's freeze, which follows htsim's."""

import random
from types import SimpleNamespace

import pytest

from spraylab.base import bundle
from spraylab.base.plugins import Plugin
from spraylab.nic.selector import Selector

OLD, NEW = (SimpleNamespace(plane=0, denied=False, name=name) for name in ("old", "new"))


def frozen_reps(**parameters):
    paths = SimpleNamespace(planes=1, active=[[OLD, NEW]], rng=random.Random(1), log=lambda *_: 0)
    file = bundle.SELECTORS / "reps.py"
    reps = Plugin(str(file), file.read_bytes(), parameters).make(Selector, paths)
    reps.on_timeout(NEW, True, 0.0)
    return reps


def test_a_freeze_keeps_to_the_cached_paths_for_ten_milliseconds():
    reps = frozen_reps()
    reps.on_ack(OLD, None, False, 1, 9_999.0)
    assert [reps.recycled(0) for _ in range(3)] == [OLD] * 3
    reps.on_ack(OLD, None, True, 1, 10_000.0)
    assert [reps.recycled(0) for _ in range(20)] == [None] * 20


@pytest.mark.parametrize(("forget", "recycled"), [(True, [NEW, None]), (False, [OLD, NEW])])
def test_a_thaw_explores_and_empties_the_cache(forget, recycled):
    reps = frozen_reps(freeze=200, explore=2, forget=forget)
    reps.on_ack(OLD, None, False, 1, 100.0)
    reps.on_ack(NEW, None, False, 1, 200.0)
    assert [reps.recycled(0) for _ in range(4)] == [None, None, *recycled]
