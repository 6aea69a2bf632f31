"""How likely a configuration is to work on a problem, by kernel logistic regression.

Most failures come from a limit on a product of sizes, such as shared memory. Among logarithms that
is nearly a plane, so the kernel has a linear part, whose slopes also say which parameters matter.
"""

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import expit

from isotune.space.axis import Array
from isotune_runner.search.features import FeatureKind, Features
from isotune_runner.search.joint_process import matern

_LINEAR, _SMOOTH = 6.0, 20.0
# A dimension matters less often than a parameter does, but one problem may be hopeless.
_OF_A_DIMENSION, _OF_THE_PROBLEM = 0.5, 1.0
_RELEVANCE = (0.2, 1.5)
_STEPS, _MOST_USED = 6, 160


class Failures:
    """Each array has a row for each trial. `sizes` and `places` lie between about -1 and 1."""

    def __init__(self, columns: int) -> None:
        self._relevance = self._next_relevance = np.ones(columns)

    def fit(self, sizes: Array, places: Array, worked: Array) -> None:
        """The most telling trials come first."""
        kept = np.argsort(np.arange(len(worked)) / np.where(worked, 1, 3))[:_MOST_USED]
        sizes, self._places, worked = sizes[kept], places[kept], worked[kept]
        self._relevance = self._next_relevance
        self._scaled, odds = sizes * self._relevance, np.zeros(len(worked))
        covariance = self._across(self._scaled, self._places)
        for _ in range(_STEPS):
            weights = (chance := expit(odds)) * (1 - chance) + 1e-6
            self._factor = cholesky(covariance + np.diag(1 / weights), True, check_finite=False)
            self._coefficients = cho_solve((self._factor, True), odds + (worked - chance) / weights)
            odds = covariance @ self._coefficients
        if (slopes := np.abs(sizes.T @ self._coefficients) * self._relevance).any():
            found = np.clip(slopes / slopes.mean(), *_RELEVANCE)
            self._next_relevance = (found + self._relevance) / 2

    def chance(self, sizes: Array, place: Array) -> Array:
        """Nearer to a half where little is known."""
        across = self._across(scaled := sizes * self._relevance, place[None])
        explained = solve_triangular(self._factor, across.T, lower=True, check_finite=False)
        variance = _LINEAR * (1 + (scaled**2).sum(axis=1)) + _SMOOTH - (explained**2).sum(axis=0)
        variance = np.maximum(variance + _OF_A_DIMENSION * place @ place + _OF_THE_PROBLEM, 0)
        chance: Array = expit(across @ self._coefficients / np.sqrt(1 + np.pi / 8 * variance))
        return chance

    def _across(self, scaled: Array, places: Array) -> Array:
        across: Array = _LINEAR * (scaled @ self._scaled.T + 1)
        across += _SMOOTH * matern(scaled / 2, self._scaled / 2)[0]
        across += _OF_A_DIMENSION * places @ self._places.T
        across += _OF_THE_PROBLEM * (places[:, None] == self._places).all(axis=2)
        return across


def size_columns(features: Features) -> list[int]:
    """A magnitude where a parameter has one, and otherwise its identity."""
    kinds = [features.aspects[each] for each in features.owners]
    following = [*features.aspects[1:], None]
    return [
        column
        for column, (kind, owner) in enumerate(zip(kinds, features.owners, strict=True))
        if kind in (FeatureKind.MAGNITUDE, FeatureKind.POSITION)
        or (kind is FeatureKind.IDENTITY and following[owner] is not FeatureKind.MAGNITUDE)
    ]
