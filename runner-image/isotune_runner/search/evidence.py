"""The trials that the model learns from, and their scores."""

import math

import numpy as np

from isotune.schema.objective import Goal
from isotune.space.axis import Array

# A fit costs the cube of this. The best and the newest trials are always among them.
_KEPT = 256
_BEST, _NEWEST = 96, 64
# Results at this quantile score half as much as the best.
_HALF = 0.25
# A failure scores as this quantile of the results. The best often lie just short of a limit, and
# a score of nothing would put the model off that whole edge.
_FAILED = 0.25


class Evidence:
    def __init__(self, goal: Goal, rng: np.random.Generator) -> None:
        self._sign, self._rng = 1 if goal == "minimize" else -1, rng
        self.points: list[Array] = []
        self._losses: list[float] = []
        self.since_best = 0
        """How many trials have followed the best."""

    def add(self, point: Array, value: float | None) -> None:
        failed = value is None or not math.isfinite(value)
        loss = math.inf if failed else self._sign * (value or 0.0)
        self.since_best = 0 if loss < min(self._losses, default=math.inf) else self.since_best + 1
        self.points.append(point)
        self._losses.append(loss)
        if len(self.points) > _KEPT:
            spare = np.argsort(self._losses, kind="stable")[_BEST:]
            dropped = self._rng.choice(spare[spare < _KEPT - _NEWEST])
            del self.points[dropped], self._losses[dropped]

    def worked(self) -> Array:
        return np.isfinite(self._losses)

    def scores(self) -> Array:
        """Standardized, higher being better. Neither the objective's unit nor its zero matters.

        As with a speed, the bad results lie close together, and the model is spent on the good.
        """
        losses = np.array(self._losses)
        worked = np.isfinite(losses)
        scores = np.zeros(len(losses))
        if worked.any():
            gaps = losses[worked] - losses[worked].min()
            half = np.quantile(gaps[gaps > 0], _HALF) if gaps.any() else 1.0
            scores[worked] = half / (half + gaps)
            scores[~worked] = min(np.quantile(scores[worked], _FAILED), 0.5)
        standardized: Array = (scores - scores.mean()) / (scores.std() or 1)
        return standardized
