"""How likely a configuration is to work on a problem, by kernel logistic regression.

Most failures come from a limit on a product of sizes, such as shared memory. Among logarithms that
is a plane, so the kernel is mostly linear.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from isotune.space.axis import Array
from isotune_runner.search.joint_process import matern

_LINEAR, _SMOOTH = 3.0, 1.0
# A dimension matters less often than a parameter does, but one problem may be hopeless.
_OF_A_DIMENSION, _OF_THE_PROBLEM = 0.3, 0.5
_STEPS = 5


class Failures:
    def __init__(self, sizes: Array, places: Array, worked: Array) -> None:
        """Each has a row for each trial. `sizes` and `places` lie between about -1 and 1."""
        self._sizes, self._places = sizes, places
        covariance, odds = self._across(sizes, places), np.zeros(len(worked))
        for _ in range(_STEPS):
            weights = (chance := expit(odds)) * (1 - chance) + 1e-6
            factor = cho_factor(covariance + np.diag(1 / weights), check_finite=False)
            self._coefficients = cho_solve(factor, odds + (worked - chance) / weights)
            odds = covariance @ self._coefficients

    def chance(self, sizes: Array, place: Array) -> Array:
        chance: Array = expit(self._across(sizes, place[None]) @ self._coefficients)
        return chance

    def _across(self, sizes: Array, places: Array) -> Array:
        across: Array = _LINEAR * (sizes @ self._sizes.T + 1)
        across += _SMOOTH * matern(sizes / 2, self._sizes / 2)[0]
        across += _OF_A_DIMENSION * places @ self._places.T
        across += _OF_THE_PROBLEM * (places[:, None] == self._places).all(axis=2)
        return across
