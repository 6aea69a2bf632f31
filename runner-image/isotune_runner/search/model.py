"""Bayesian optimization: the candidate from which a Gaussian process expects the most gain."""

import logging
from collections.abc import Sequence

import numpy as np

from isotune.schema.objective import Goal
from isotune.schema.trial import Candidate
from isotune.space.axis import Array
from isotune.space.configurations import Configurations
from isotune_runner.search import neighbours
from isotune_runner.search.base import SearchSetting
from isotune_runner.search.costs import Costs
from isotune_runner.search.evidence import Evidence
from isotune_runner.search.failures import Failures, size_columns
from isotune_runner.search.features import FeatureKind, Features
from isotune_runner.search.gaussian_process import GaussianProcess, expected_gain
from isotune_runner.search.random import Shuffled
from isotune_runner.search.seen import Seen
from isotune_runner.search.warm_start import EarlierRun, History, translate

_log = logging.getLogger(__name__)

# Trials before the model is asked: drawn, or an earlier run's best.
_OPENING = 12
_BORROWED = 16
# Hardware favours powers of two. So the opening takes the point with most among so many draws, and
# each multiplies a gain by up to e to this power, which fades once there are so many trials.
_DRAWS, _FAVOUR, _FADES = 16, 2.0, 20
_JITTER = 0.3
# What a value does by itself carries over to configurations far from any trial.
_SLOPE = 0.1
# Each choice is among the neighbours of the best trials, a random sample, and the last choice's
# runners-up with their neighbours. So its cost depends on neither the space nor the run's length.
_CENTRES = 4
_SCATTERED = 300
_SAMPLED = 300
_RUNNERS_UP = 16
_LARGEST_POOL = 1500
_PENDING = 64
# The model may write off a value that is bad everywhere but beside the best. So after this many
# trials without a gain, this share of the choices is among the best's own neighbours.
_STALLED, _CLOSE_SHARE = 16, 0.25
_STEPPING_STONES = 48
# The fit takes one step for each new trial, up to this many in one choice.
_STEPS = 30
# The best often lie just short of a limit, so the chance of working counts only to this power.
_CAUTION = 0.3
# With a smaller share, their low scores are lesson enough.
_MANY_FAILURES = 0.15


class ModelSearch:
    def __init__(
        self, configurations: Configurations, goal: Goal, seed: int, earlier: Sequence[History] = ()
    ) -> None:
        self._points, self._seen = configurations.points, Seen(configurations)
        self._rng = np.random.default_rng(seed)
        self._shuffled = Shuffled(self._points, self._seen, self._rng)
        self._features = Features(self._points.axes)
        self._earlier: list[EarlierRun] = []
        for at, history in enumerate(earlier):
            if (evidence := translate(history, self._points, goal, self._rng)).points:
                self._earlier.append(EarlierRun(evidence, self._features))
            else:
                _log.warning("spec.search.warmStart[%d] has no result that fits this space", at)
        aspects, owners = self._features.aspects, self._features.owners
        self._process = GaussianProcess(
            aspects + [FeatureKind.EARLIER_RUN] * len(self._earlier),
            owners + [len(aspects) + at for at in range(len(self._earlier))],
            0 if self._earlier else _SLOPE,
        )
        if self._earlier:
            self._process.inherit([run.process for run in self._earlier])
        self._evidence = Evidence(goal, self._rng)
        self._sizes = size_columns(self._features)
        self._costs, self._failures = Costs(self._features.of), Failures(len(self._sizes))
        self._told: set[str] = set()
        self._unfitted = 0
        self._runners_up = self._points.wished[:0]
        ranked = [(rank, p) for run in self._earlier for rank, p in enumerate(run.favourites)]
        self._favourites = np.vstack(
            [self._runners_up, *(point for _, point in sorted(ranked, key=lambda each: each[0]))]
        )

    @property
    def gave_up(self) -> bool:
        return not self._shuffled.met_all

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        claimed = [self._seen.add(each) for each in pending if each.key not in self._told]
        awaited = [point for point in claimed if point is not None]
        found: list[Candidate] = []
        while len(found) < count and (point := self._choose(awaited[-_PENDING:])) is not None:
            found.append(self._seen.propose(point))
            awaited.append(point)
        return found

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, value in results:
            # A baseline is another kernel under the default's parameters.
            if candidate.baseline or candidate.key in self._told:
                continue
            self._told.add(candidate.key)
            if (point := self._seen.add(candidate)) is not None:
                self._evidence.add(point, value)
                self._costs.add(point, candidate.cost)
                self._unfitted += 1

    def _choose(self, awaited: list[Array]) -> Array | None:
        known = len(self._evidence.points)
        if known + len(awaited) <= _BORROWED and len(borrowed := self._new(self._favourites)):
            return np.array(borrowed[0])
        if known >= _OPENING and (scores := self._evidence.scores()).any():
            points = np.array(self._evidence.points)
            if len(pool := self._pool(points[np.argsort(-scores, kind="stable")])):
                gains = self._gains(points, scores, awaited, pool)
                order = np.argsort(-gains, kind="stable")
                self._runners_up = pool[order[1 : 1 + _RUNNERS_UP]]
                return np.array(pool[order[0]])
        if known < _OPENING and len(drawn := self._new(self._points.draw(self._rng, _DRAWS))):
            powers = self._features.powers_of_two(drawn)
            return np.array(drawn[(powers + _JITTER * self._rng.random(len(drawn))).argmax()])
        return next(self._shuffled, None)

    def _pool(self, ranked: Array) -> Array:
        axes, rng = self._points.axes, self._rng
        is_due = self._evidence.since_best >= _STALLED and rng.random() < _CLOSE_SHARE
        if is_due and len(close := self._close_to(ranked[:1])):
            return close
        centres = np.concatenate([ranked[:_CENTRES], self._runners_up[:2]])
        wider = np.concatenate([ranked[: 2 * _CENTRES], self._runners_up])
        parts = [
            self._runners_up,
            self._favourites,
            self._points.draw(rng, _SAMPLED, hard=False),
            neighbours.scattered(axes, wider, _SCATTERED, rng),
            rng.permutation(neighbours.one_away(axes, centres, rng))[:_LARGEST_POOL],
        ]
        return self._new(np.concatenate(parts))[:_LARGEST_POOL]

    def _close_to(self, best: Array) -> Array:
        """Untried points that differ from it in one parameter, or else in two."""
        axes, rng = self._points.axes, self._rng
        near = neighbours.one_away(axes, best, rng)
        if len(close := self._new(near)):
            return close[:_LARGEST_POOL]
        further = neighbours.one_away(axes, rng.permutation(near)[:_STEPPING_STONES], rng)
        return self._new(rng.permutation(further)[:_LARGEST_POOL])

    def _new(self, points: Array) -> Array:
        return self._seen.without(points[self._points.contains(points)])

    def _gains(self, points: Array, scores: Array, awaited: list[Array], pool: Array) -> Array:
        """The expected improvement of each point in `pool`, for its cost and its risk."""
        features = self._describe(points)
        self._process.fit(features, scores, min(self._unfitted, _STEPS))
        self._unfitted = 0
        self._process.condition(features, scores)
        best = scores.max()
        if awaited:
            # Supposing that each open claim turns out as expected, and no record, sends this
            # choice elsewhere.
            supposed = self._describe(np.array(awaited))
            outcomes = np.minimum(self._process.mean(supposed), best)
            self._process.condition(np.vstack([features, supposed]), np.append(scores, outcomes))
        mean, deviation = self._process.predict(described := self._describe(pool))
        own = described[:, : described.shape[1] - len(self._earlier)]
        gains: Array = expected_gain(mean, deviation, best) * self._costs.worth(own)
        if not self._earlier:  # Or else those runs have shown which values are good.
            powers, fading = self._features.powers_of_two(pool), min(_FADES / len(points), 1)
            gains *= np.exp(_FAVOUR * fading * (powers - powers.max()))
        if (worked := self._evidence.worked()).mean() < 1 - _MANY_FAILURES:
            order, nowhere = np.argsort(-scores, kind="stable"), np.zeros((len(worked), 0))
            self._failures.fit(2 * features[order][:, self._sizes] - 1, nowhere, worked[order])
            gains *= self._failures.chance(2 * own[:, self._sizes] - 1, nowhere[0]) ** _CAUTION
        return gains

    def _describe(self, points: Array) -> Array:
        features = self._features.of(points)
        return np.column_stack([features, *(run.predict(features) for run in self._earlier)])


def make(search: SearchSetting) -> ModelSearch:
    return ModelSearch(search.configurations, search.goal, search.seed, search.earlier)
