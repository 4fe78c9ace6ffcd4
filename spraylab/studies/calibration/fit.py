"""Finds the costs under which a replay's times are nearest to the recorded ones.

A time is nearly a sum of the costs, each counted some number of times. So a few replays give a
straight-line estimate, whose best point is found at once, and then checked by a real replay.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from spraylab.formats.units import format_rate, format_time
from spraylab.scenario.costs import CostsSpec

Keys = dict[str, Any]
_Vector = NDArray[np.float64]

_TIMES = ("launch", "step", "message", "post", "flush")
_RATES = ("reduce_rate", "ll_rate")
_SHARE = "scale_up_share"
_DEFAULTS = CostsSpec()
# The keys that are choices, and what is tried in place of each one's default.
_OTHERS = {"ll128": False, "channel_factor": 2}
# A point says how many times longer than by default each cost takes.
_LEAST = np.array([0.01] * (len(_TIMES) + len(_RATES)) + [_DEFAULTS.scale_up_share])
_MOST = np.array([100.0] * (len(_TIMES) + len(_RATES)) + [20.0])
# Slopes are taken over this much, which is well above the replays' own jitter.
_NUDGE = 0.2
# A cost that no row shows is drawn to its default. This is too weak to move one that some row does.
_PULL = 0.01
# Real curves have bumps, so an error beyond this counts for less and less.
_NOISE = 0.1
_ROUNDS = 2
# About how many replays it takes.
REPLAYS = (len(_OTHERS) + 2) * _ROUNDS * (len(_LEAST) + 1)


@dataclass(frozen=True)
class _Trial:
    point: _Vector
    choices: Keys
    times: _Vector
    badness: float


def fit(replay: Callable[[Keys], Sequence[float]], recorded: Sequence[float]) -> Keys:
    """The keys of `costs`. `replay` gives each row's time under some."""
    search = _Search(replay, np.array(recorded))
    choices = {key: getattr(_DEFAULTS, key) for key in _OTHERS}
    best = search.improved(search.trial(np.ones(len(_LEAST)), choices))
    for key, other in _OTHERS.items():
        rival = search.trial(best.point, best.choices | {key: other})
        if (rival.times != best.times).any():
            best = min(best, search.improved(rival), key=lambda trial: trial.badness)
    best = search.improved(best)
    return _keys(best.point) | best.choices


def _keys(point: _Vector) -> Keys:
    keys: Keys = {}
    for key, factor in zip((*_TIMES, *_RATES, _SHARE), point, strict=True):
        value = float(f"{getattr(_DEFAULTS, key) * (factor if key in _TIMES else 1 / factor):.3g}")
        keys[key] = format_time(value) if key in _TIMES else value
    return keys | {key: format_rate(keys[key]) for key in _RATES}


class _Search:
    def __init__(self, replay: Callable[[Keys], Sequence[float]], recorded: _Vector) -> None:
        self._replay, self._recorded = replay, recorded

    def _errors(self, point: _Vector, times: _Vector) -> _Vector:
        ratios = np.maximum(times / self._recorded, 0.01)
        return np.concatenate([np.log(ratios), _PULL * np.log(point)])

    def trial(self, point: _Vector, choices: Keys) -> _Trial:
        times = np.array(self._replay(_keys(point) | choices))
        badness = np.log1p((self._errors(point, times) / _NOISE) ** 2).sum()
        return _Trial(point, choices, times, float(badness))

    def improved(self, best: _Trial) -> _Trial:
        for _ in range(_ROUNDS):
            step = self._estimate(best) - best.point
            trials = (
                self.trial(best.point + step * share, best.choices) for share in (1, 0.5, 0.2)
            )
            better = next((own for own in trials if own.badness < best.badness), None)
            if better is None:
                break
            best = better
        return best

    def _estimate(self, here: _Trial) -> _Vector:
        nudges = _NUDGE * np.maximum(here.point, 1)
        times = [self.trial(here.point + own, here.choices).times for own in np.diag(nudges)]
        slopes = (np.array(times) - here.times).T / nudges

        def errors(point: _Vector) -> _Vector:
            return self._errors(point, here.times + slopes @ (point - here.point))

        point = np.clip(here.point, _LEAST, _MOST)
        # The second loss all but ignores rows that no costs could explain, so it must start near.
        for loss in ("soft_l1", "cauchy"):
            point = least_squares(
                errors, point, bounds=(_LEAST, _MOST), loss=loss, f_scale=_NOISE
            ).x
        return point
