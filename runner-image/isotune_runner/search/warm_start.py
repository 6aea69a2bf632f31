"""What an earlier run says about this space.

Its trials are never taken for this run's. They train a model of their own, whose prediction is one
more feature, so this run's trials decide how much it is believed. Which parameters matter carries
over better than where the best lies, so this run's model also starts from that one's weights.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from isotune.schema.objective import Goal
from isotune.schema.trial import Parameters
from isotune.space.axis import Array, Axis
from isotune.space.points import Points
from isotune_runner.search.evidence import Evidence
from isotune_runner.search.features import Features
from isotune_runner.search.gaussian_process import GaussianProcess

History = Sequence[tuple[Parameters, float | None]]

_STEPS = 30
_FAVOURITES = 16


class EarlierRun:
    def __init__(self, evidence: Evidence, features: Features) -> None:
        points, scores = np.array(evidence.points), evidence.scores()
        self.favourites = _spread(points[np.argsort(-scores, kind="stable")])
        """Its best points, the best first. They may break this run's constraints."""
        self.process = GaussianProcess(features.aspects, features.owners)
        self.process.fit(features.of(points), scores, _STEPS)
        self.process.condition(features.of(points), scores)

    def predict(self, features: Array) -> Array:
        return self.process.mean(features)


def _spread(ranked: Array) -> Array:
    """The first few that are no neighbours of a better one. The search tries those anyway."""
    kept = ranked[:1]
    for point in ranked[1:]:
        if len(kept) < _FAVOURITES and ((kept != point).sum(axis=1) > 1).all():
            kept = np.vstack([kept, point])
    return kept


def translate(history: History, points: Points, goal: Goal, rng: np.random.Generator) -> Evidence:
    """Those trials that have a like in this space. It is empty if none of them worked."""
    evidence, worked = Evidence(goal, rng), False
    # Evidence favours its newest trials, which here should be a fair sample.
    for at in rng.permutation(len(history)):
        parameters, value = history[at]
        if (point := nearest_point(parameters, points)) is not None:
            evidence.add(point, value)
            worked |= value is not None
    return evidence if worked else Evidence(goal, rng)


def nearest_point(parameters: Parameters, points: Points) -> Array | None:
    """A parameter that they lack has its default."""
    shared = [column for column, axis in enumerate(points.axes) if axis.name in parameters]
    codes = [_nearest(points.axes[each], parameters[points.axes[each].name]) for each in shared]
    if not shared or None in codes:
        return None
    point: Array = points.wished[0].copy()
    point[shared] = codes
    return point


def _nearest(axis: Axis, value: Any) -> float | None:
    if axis.count == 1:
        # A constant that has changed, such as a problem's size, is the usual reason to tune again.
        return 0
    if (code := axis.encode(value)) is not None or not isinstance(value, int | float):
        return code
    if axis.is_range:
        value = min(max(value, axis.low), axis.high)
        return min(round((value - axis.low) / axis.step), axis.count - 1) if axis.count else value
    numbers = axis.values(np.arange(axis.count or 0))
    return None if numbers.dtype == object else int(np.abs(numbers - value).argmin())
