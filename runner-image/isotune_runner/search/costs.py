"""How long a candidate's trial will take, by ridge regression on the logarithms of earlier ones."""

from collections.abc import Callable

import numpy as np

from isotune.space.axis import Array

_FEWEST, _KEPT = 6, 256
_RIDGE = 0.3
# A budget counts trials too, so a candidate that costs four times as much need promise only twice.
_THRIFT = 0.5


class Costs:
    def __init__(self, describe: Callable[[Array], Array] = np.asarray) -> None:
        """`describe` gives the features of points."""
        self._describe = describe
        self._points: list[Array] = []
        self._logs: list[float] = []

    def add(self, point: Array, seconds: float | None) -> None:
        if seconds:
            self._points = [*self._points[1 - _KEPT :], point]
            self._logs = [*self._logs[1 - _KEPT :], np.log(seconds)]

    def worth(self, pool: Array) -> Array:
        """What to multiply the gain by, for each row of features."""
        if len(self._logs) < _FEWEST:
            return np.ones(len(pool))
        known = self._describe(np.array(self._points))
        centre, logs = known.mean(axis=0), np.array(self._logs) - np.mean(self._logs)
        spread = (known - centre).T @ (known - centre) + _RIDGE * np.eye(len(centre))
        expected = (pool - centre) @ np.linalg.solve(spread, (known - centre).T @ logs)
        # Favouring candidates that are cheaper than usual saves few seconds, and raises the regret.
        worth: Array = np.exp(-_THRIFT * np.maximum(expected, 0))
        return worth
