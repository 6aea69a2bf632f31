"""A Gaussian process whose settings follow the data a few steps at a time.

Fitting afresh for each trial would take a hundred factorizations. One more trial barely moves the
best settings, so each fit goes on from the last.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

from isotune.space.axis import Array
from isotune_runner.search.features import FeatureKind

# Each setting has a log-normal prior, with these medians and this deviation.
_WEIGHTS = {
    FeatureKind.MAGNITUDE: 1.0,
    FeatureKind.POWER_OF_TWO: 0.15,
    FeatureKind.IDENTITY: 0.15,
    FeatureKind.POSITION: 12.0,
    FeatureKind.RARE_POWER: 0.02,
    FeatureKind.EARLIER_RUN: 0.05,
}
_SIGNAL, _NOISE = 1.0, 0.01
_DEVIATION = 1.0
# The weights' medians are for this many aspects. With more, each must count for less.
_ASPECTS = 16
_LEAST_NOISE = 1e-4
_RATE = 0.15
# The prior variance of the constant term, and of the slope on each earlier run's prediction.
_TREND = 1.0


class Settings:
    """A process's settings, as logarithms, each with a normal prior."""

    def __init__(self, medians: Sequence[float]) -> None:
        self.prior = np.log(medians)
        self.logs = self.prior.copy()
        self._momentum, self._energy = np.zeros_like(self.prior), np.ones_like(self.prior)

    def step(self, gradient: Array) -> None:
        """Moves them up the posterior, given the gradient of the log likelihood."""
        gradient = gradient - (self.logs - self.prior) / _DEVIATION**2
        self._momentum += 0.5 * (gradient - self._momentum)
        self._energy += 0.1 * (gradient**2 - self._energy)
        self.logs += _RATE * self._momentum / np.sqrt(self._energy + 0.01)
        self.logs = np.clip(self.logs, self.prior - 8, self.prior + 6)


class GaussianProcess:
    def __init__(
        self, aspects: Sequence[FeatureKind], owners: Sequence[int], slope: float = 0
    ) -> None:
        """`slope` is the prior variance of a linear trend in each feature."""
        self._owners = np.array(owners, dtype=np.intp)
        slopes = [_TREND if aspects[each] is FeatureKind.EARLIER_RUN else slope for each in owners]
        self._slopes = np.array(slopes, np.float32)
        share = min(1.0, _ASPECTS / max(len(aspects), 1))
        self._settings = Settings([*(_WEIGHTS[each] * share for each in aspects), _SIGNAL, _NOISE])

    def inherit(self, others: Sequence["GaussianProcess"]) -> None:
        """Centres the priors on the weights that `others` have learnt for our first aspects."""
        weights = np.mean([other._settings.logs[:-2] for other in others], axis=0)
        self._settings.prior[: len(weights)] = self._settings.logs[: len(weights)] = weights

    def fit(self, features: Array, scores: Array, steps: int) -> None:
        """Moves the settings up the posterior's gradient. `scores` are standardized."""
        for _ in range(steps):
            self._settings.step(self._gradient(features, scores))

    def condition(self, features: Array, scores: Array) -> None:
        self._known = features
        whitener = whitener_of(self._covariance(features, features)[0], self._noise())
        self._coefficients = whitener.T @ (whitener @ scores)
        self._whitener = whitener.astype(np.float32)

    def mean(self, features: Array) -> Array:
        mean: Array = self._across(features) @ self._coefficients.astype(np.float32)
        return mean

    def predict(self, features: Array) -> tuple[Array, Array]:
        """The mean and the deviation."""
        across = self._across(features)
        explained = across @ self._whitener.T
        variance = self._signal() + _TREND + features**2 @ self._slopes
        variance -= np.einsum("ij,ij->i", explained, explained)
        return across @ self._coefficients.astype(np.float32), np.sqrt(np.maximum(variance, 1e-6))

    def _across(self, features: Array) -> Array:
        # Single precision halves the cost of the largest arrays, and is ample for ranking.
        return self._covariance(features.astype(np.float32), self._known.astype(np.float32))[0]

    def _signal(self) -> float:
        return float(np.exp(self._settings.logs[-2]))

    def _noise(self) -> float:
        return float(np.exp(self._settings.logs[-1])) + _LEAST_NOISE

    def _scaled(self, features: Array) -> Array:
        scaled: Array = features * np.exp(self._settings.logs[self._owners] / 2).astype(
            features.dtype
        )
        return scaled

    def _covariance(self, these: Array, those: Array) -> tuple[Array, Array, Array]:
        """Matérn 3/2 plus the trends. Also the distances and their decay, for the gradient."""
        one, other = self._scaled(these), self._scaled(those)
        distance = one @ (-2 * other.T)
        distance += np.einsum("ij,ij->i", one, one)[:, None]
        distance += np.einsum("ij,ij->i", other, other)
        np.sqrt(np.abs(distance, out=distance), out=distance)
        decay = np.exp(float(self._settings.logs[-2]) - distance)
        covariance = decay * distance
        covariance += decay
        covariance += _TREND
        if self._slopes.any():
            covariance += (these * self._slopes) @ those.T
        return covariance, distance, decay

    def _gradient(self, features: Array, scores: Array) -> Array:
        """Of the log likelihood, with respect to the settings' logarithms."""
        covariance, distance, decay = self._covariance(features, features)
        whitener = whitener_of(covariance, self._noise())
        inverse = whitener.T @ whitener
        coefficients = inverse @ scores
        surprise = np.outer(coefficients, coefficients) - inverse
        pull = surprise * decay
        scaled = self._scaled(features)
        by_column = (scaled * (pull @ scaled)).sum(axis=0) - pull.sum(axis=1) @ scaled**2
        weights = np.bincount(self._owners, by_column, len(self._settings.logs) - 2)
        signal = pull.sum() + np.vdot(pull, distance)
        noise = np.trace(surprise) * np.exp(self._settings.logs[-1])
        return np.append(weights / 2, [signal / 2, noise / 2])


def expected_gain(mean: Array, deviation: Array, best: float) -> Array:
    lead = (mean - best) / deviation
    gains: Array = deviation * (lead * ndtr(lead) + np.exp(-(lead**2) / 2) / np.sqrt(2 * np.pi))
    return gains


def whitener_of(covariance: Array, noise: float) -> Array:
    """The inverse of the Cholesky factor. The noise keeps the matrix positive definite."""
    covariance.flat[:: len(covariance) + 1] += noise
    factor, _ = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
    inverse: Array = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    return inverse
