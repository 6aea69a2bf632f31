"""A Gaussian process over problems and configurations together.

Each problem has a level of its own. Above that, a configuration's effect has a part that all
problems share and a part that only near problems do. A trend along each parameter turns from
problem to problem too, since large sizes want large tiles. How much configurations differ at all
changes smoothly from problem to problem, and as a rule grows with their size.
"""

from dataclasses import dataclass

import numpy as np

from isotune.space.axis import Array
from isotune_runner.search.features import FeatureKind, Features
from isotune_runner.search.gaussian_process import Settings, whitener_of

# The medians of the settings' priors. Scores are about logarithms of speed, and are not rescaled.
_WEIGHTS = {
    FeatureKind.MAGNITUDE: 3.5,
    FeatureKind.POWER_OF_TWO: 0.05,
    FeatureKind.IDENTITY: 0.025,
    FeatureKind.POSITION: 8.0,
    FeatureKind.RARE_POWER: 0.02,
}
_FOR_A_DOUBLING = 0.015
_SHARED, _LOCAL, _TREND, _NOISE = 0.01, 0.025, 0.004, 0.0004
_LEVEL = 0.3
# The logarithm of how much configurations differ is a slope along each dimension, and some waves.
_SPREAD, _GROWTH, _WAVES, _WAVELENGTH = 0.5, 0.8, 8, 4.0
_ASPECTS = 16
_LEAST_NOISE = 1e-5


@dataclass(frozen=True)
class Known:
    """Trials, each a row."""

    features: Array
    problems: Array
    scores: Array


@dataclass(frozen=True)
class Prediction:
    mean: Array
    deviation: Array
    _scaled: Array
    _explained: Array
    _variances: tuple[float, float]

    def deviation_from(self, row: int) -> Array:
        """Of each one's difference from that one, in which the problem's level cancels."""
        smooth, trend = self._variances
        distance = np.linalg.norm(self._scaled - self._scaled[row], axis=1)
        explained = self._explained - self._explained[row]
        variance = 2 * smooth * (1 - np.exp(-distance) * (1 + distance)) + trend * distance**2
        variance -= np.einsum("ij,ij->i", explained, explained)
        deviation: Array = np.sqrt(np.maximum(variance, 1e-8))
        return deviation


class JointProcess:
    def __init__(self, features: Features, places: Array, are_sizes: Array) -> None:
        """`places` has a row for each problem, in which a distance of 1 is a doubling."""
        self._owners = np.array(features.owners, dtype=np.intp)
        self._places, self._aspects = places, len(features.aspects)
        centred = (places - places.mean(axis=0)) / max(places.std(axis=0).max(), 1)
        waves = (
            places @ np.random.default_rng(0).normal(size=(places.shape[1], _WAVES)) / _WAVELENGTH
        )
        self._basis = np.hstack([centred, np.cos(waves) / _WAVES**0.5, np.sin(waves) / _WAVES**0.5])
        share, columns = min(1.0, _ASPECTS / max(self._aspects, 1)), places.shape[1]
        weights = [_WEIGHTS[each] * share for each in features.aspects]
        of_problems = [
            *[_FOR_A_DOUBLING] * columns,
            *np.exp(_GROWTH * are_sizes),
            *[1.0] * 2 * _WAVES,
        ]
        self._settings = Settings([*weights, *of_problems, _SHARED, _LOCAL, _TREND, _NOISE])
        self._unpack()

    def likeness(self, problem: int) -> Array:
        """Of each problem to that one, from 0 to 1."""
        likeness: Array = matern(self._near[problem][None], self._near)[0][0]
        return likeness

    def fit(self, known: Known, steps: int) -> None:
        for _ in range(steps):
            self._settings.step(self._gradient(known))
            self._unpack()

    def condition(self, known: Known) -> None:
        self._known, self._scaled = known, known.features * self._weights
        covariance = self._parts(known)[0] + self._levels(known.problems)
        whitener = whitener_of(covariance, self._noise + _LEAST_NOISE)
        self._coefficients = whitener.T @ (whitener @ known.scores)
        self._whitener = whitener.T

    def mean(self, features: Array, problems: Array) -> Array:
        scaled, theirs = features * self._weights, self._known.problems
        likeness = matern(self._near[problems], self._near[theirs])[0]
        spreads = np.outer(self.spreads[problems], self.spreads[theirs])
        mean: Array = (
            self._across(scaled, likeness, spreads, problems[:, None]) @ self._coefficients
        )
        return mean

    def predict(self, features: Array, problem: int) -> Prediction:
        scaled, theirs, own = features * self._weights, self._known.problems, self.spreads[problem]
        likeness = self.likeness(problem)[theirs]
        across = self._across(scaled, likeness, own * self.spreads[theirs], np.array(problem))
        explained = across @ self._whitener
        smooth, trend = (self._shared + self._local) * own**2, self._trend * own**2
        variance = smooth + 2 * _LEVEL + trend * np.einsum("ij,ij->i", scaled, scaled)
        variance -= np.einsum("ij,ij->i", explained, explained)
        deviation = np.sqrt(np.maximum(variance, 1e-8))
        return Prediction(
            across @ self._coefficients, deviation, scaled, explained, (smooth, trend)
        )

    def _across(self, scaled: Array, likeness: Array, spreads: Array, problems: Array) -> Array:
        across = matern(scaled, self._scaled)[0]
        across *= (self._shared + self._local * likeness) * spreads
        across += (scaled @ self._scaled.T) * (self._trend * likeness * spreads)
        across += _LEVEL * (1 + (problems == self._known.problems))
        return across

    def _unpack(self) -> None:
        logs, columns = self._settings.logs, self._places.shape[1]
        self._weights = np.exp(logs[self._owners] / 2)
        self._near = self._places * np.exp(logs[self._aspects :][:columns] / 2)
        slopes = logs[self._aspects + columns : -4]
        self.spreads = np.exp(np.clip(_SPREAD * self._basis @ slopes, -3, 3))
        self._shared, self._local, self._trend, self._noise = map(float, np.exp(logs[-4:]))

    def _levels(self, problems: Array) -> Array:
        levels: Array = _LEVEL * (1 + (problems[:, None] == problems))
        return levels

    def _parts(self, known: Known) -> tuple[Array, ...]:
        """The covariance without the levels, and then what it is made of."""
        scaled, near = known.features * self._weights, self._near[known.problems]
        (smooth, decay), (likeness, of_near) = matern(scaled, scaled), matern(near, near)
        products, spreads = scaled @ scaled.T, np.outer(*[self.spreads[known.problems]] * 2)
        covariance = smooth * (self._shared + self._local * likeness)
        covariance += self._trend * products * likeness
        return covariance * spreads, smooth, decay, likeness, of_near, products, spreads

    def _gradient(self, known: Known) -> Array:
        """Of the log likelihood, with respect to the settings' logarithms."""
        covariance, smooth, decay, likeness, of_near, products, spreads = self._parts(known)
        whitener = whitener_of(
            covariance + self._levels(known.problems), self._noise + _LEAST_NOISE
        )
        inverse = whitener.T @ whitener
        surprise = np.outer(*[inverse @ known.scores] * 2) - inverse
        slopes = 2 * _SPREAD * (surprise * covariance).sum(axis=1) @ self._basis[known.problems]
        noise = self._noise * np.trace(surprise)
        surprise *= spreads
        scaled, local = known.features * self._weights, surprise * likeness
        by_column = _pulled(scaled, (self._shared * surprise + self._local * local) * decay)
        by_column += self._trend * (scaled * (local @ scaled)).sum(axis=0)
        pull = surprise * (self._local * smooth + self._trend * products) * of_near
        parts = [
            np.bincount(self._owners, by_column, self._aspects),
            _pulled(self._near[known.problems], pull),
            slopes,
            [self._shared * np.vdot(surprise, smooth), self._local * np.vdot(local, smooth)],
            [self._trend * np.vdot(local, products), noise],
        ]
        return np.concatenate(parts) / 2  # type: ignore[no-any-return]


def matern(these: Array, those: Array) -> tuple[Array, Array]:
    """Of order 3/2. Also its exponential factor, for the gradient."""
    distance = these @ (-2 * those.T)
    distance += np.einsum("ij,ij->i", these, these)[:, None]
    distance += np.einsum("ij,ij->i", those, those)
    np.sqrt(np.abs(distance, out=distance), out=distance)
    decay = np.exp(-distance)
    distance += 1
    distance *= decay
    return distance, decay


def _pulled(scaled: Array, pull: Array) -> Array:
    by_column: Array = (scaled * (pull @ scaled)).sum(axis=0) - pull.sum(axis=1) @ scaled**2
    return by_column
