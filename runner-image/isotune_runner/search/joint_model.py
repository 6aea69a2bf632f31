"""Bayesian optimization over all problems at once.

Trying each small gain on every problem would use up the budget. So at first a configuration counts
as known on a problem once the model expects it to do well there, and a trial must promise more than
that, to its own problem and to those near it. The last trials, about one a problem, go to what
the model expects to be best there.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from isotune.schema.trial import Candidate
from isotune.space.axis import Array, fingerprints
from isotune_runner.search import neighbours
from isotune_runner.search.base import ProblemsSetting
from isotune_runner.search.costs import Costs
from isotune_runner.search.failures import Failures, size_columns
from isotune_runner.search.features import Features
from isotune_runner.search.gaussian_process import expected_gain
from isotune_runner.search.joint_evidence import MOST_USED, JointEvidence, Trials
from isotune_runner.search.joint_process import JointProcess, Known
from isotune_runner.search.random import Shuffled
from isotune_runner.search.seen import Seen
from isotune_runner.search.warm_start import nearest_point

# Configurations are drawn at random until so many have worked, or so many have been tried.
_OPENING, _MOST_OPENING = 5, 12
_FOCUS = 4
# How many of the last trials are kept for each problem. A long run has such a stretch each
# time that its trials have doubled, from so many for each problem on, in case it is stopped.
_CONFIRMING, _FIRST_HORIZON = 1.2, 10
# The model is too sure of itself, the more so the less it has seen.
_DOUBT = (2.0, 1.3)
_TRIED_ELSEWHERE = 0.4
# Each choice looks again at the problems that last promised most, and at one more in its turn.
_LOOKED_AT, _MOST_LOOKED_AT = 3, 32
_CENTRES, _SCATTERED, _SAMPLED, _ONE_AWAY = 8, 200, 150, 150
_STEPS, _PENDING = 4, 32
# Each failure elsewhere counts so much against a configuration that has never worked.
_STRIKE = 0.05
# The best often lie just short of a limit, so the chance of working counts only to this power.
_CAUTION = 0.7


@dataclass(frozen=True)
class _Fitted:
    trials: Trials
    """Those that worked."""
    has_failures: bool
    expected: dict[int, float]
    """For each problem, the most that an open claim is expected to score."""


class JointModel:
    def __init__(self, search: ProblemsSetting) -> None:
        self._spaces, self._budget = search.spaces, search.budget
        self._points, self._rng = search.spaces.whole.points, np.random.default_rng(search.seed)
        self._features = Features(self._points.axes)
        problems = [each.values for each in search.spaces.problems]
        self._evidence = JointEvidence(problems, self._points, search.goal, search.earlier)
        self._process = JointProcess(
            self._features, places := self._evidence.places, self._evidence.are_sizes
        )
        self._centred = (places - places.mean(axis=0)) / max(np.ptp(places, axis=0).max() / 2, 1)
        weights = np.array([each.weight for each in search.spaces.problems])
        self._weights = weights / weights.mean() + 1e-3
        self._promises = np.full(len(problems), np.inf)
        """Each problem's greatest gain when it was last looked at. It is NaN once it is used up."""
        self._prints: dict[int, set[int]] = defaultdict(set)
        self._taken: set[str] = set()
        self._told: set[str] = set()
        self._varied: set[int] = set()
        self._unfitted, self._confirming, self.gave_up = (
            8 * bool(self._evidence.count),
            False,
            False,
        )
        self._sizes = size_columns(self._features)
        self._failures, self._costs = Failures(len(self._sizes)), Costs(self._features.of)

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        awaited = [(e.problem_number, self._see(e)) for e in pending if e.key not in self._told]
        found: list[Candidate] = []
        while len(found) < count and (chosen := self._choose(awaited[-_PENDING:])):
            found.append(self._spaces.candidate(chosen[0], self._points.decode(chosen[1])))
            awaited.append((chosen[0], self._see(found[-1])))
        return found

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, value in results:
            if not (candidate.baseline or candidate.key in self._told):
                self._told.add(candidate.key)
                self._evidence.add(candidate.problem_number, point := self._see(candidate), value)
                self._costs.add(point, candidate.cost)
                self._unfitted += 1

    def _see(self, candidate: Candidate) -> Array:
        """One from `problems.current` may lie outside the space, and gets the nearest point."""
        self._taken.add(candidate.key)
        if (point := self._points.encode(candidate.parameters)) is not None:
            self._prints[candidate.problem_number].add(known := int(fingerprints(point[None])[0]))
            self._varied.add(known)
            return point
        point = nearest_point(candidate.parameters, self._points)
        return self._points.wished[0] if point is None else point

    def _choose(self, awaited: list[tuple[int, Array]]) -> tuple[int, Array] | None:
        self._note_stage()
        while not np.isnan(self._promises).all():
            is_opening = (
                len(self._varied) <= _MOST_OPENING and len(self._evidence.worked) <= _OPENING
            )
            is_opening &= not self._confirming or not self._evidence.worked
            if is_opening or not self._evidence.count:
                # Where configurations are expected to differ most, a trial says most.
                chances = self._weights * self._process.spreads[: len(self._weights)] ** _FOCUS
                chances[np.isnan(self._promises)] = 0
                problem = int(self._rng.choice(len(chances), p=chances / chances.sum()))
                if (point := self._at_random(problem)) is not None:
                    return problem, point
            elif chosen := self._most_promising(awaited):
                return chosen
        return None

    def _note_stage(self) -> None:
        count, spent = len(self._promises), len(self._taken)
        horizon = float(self._budget)
        while horizon / 2 >= max(spent + 1, _FIRST_HORIZON * count):
            horizon /= 2
        # Past its budget, which may have been raised, it goes on doubling.
        while spent >= horizon + 4 * count:
            horizon *= 2
        self._progress = min(spent / max(horizon, 1), 1)
        if (confirming := horizon - spent <= _CONFIRMING * count) != self._confirming:
            self._confirming = confirming
            self._promises[~np.isnan(self._promises)] = np.inf

    def _most_promising(self, awaited: list[tuple[int, Array]]) -> tuple[int, Array] | None:
        promises, is_whole = self._promises, self._evidence.count <= MOST_USED
        order = np.lexsort((self._rng.random(len(promises)) - self._weights, -promises))
        order = order[~np.isnan(promises[order])].tolist()
        count = max(_LOOKED_AT, min(int(np.isinf(promises).sum()), _MOST_LOOKED_AT))
        in_turn = sorted(order)[len(self._taken) % len(order)]
        is_due = is_whole or len(self._taken) % _LOOKED_AT == 0
        fitted, best = None, dict[int, Array]()
        for problem in dict.fromkeys([*[in_turn] * is_due, *order[: count if is_whole else 2]]):
            if not (fitted and is_whole):
                fitted = self._fit(problem, awaited)
            if found := self._best_of(problem, fitted):
                promises[problem], best[problem] = found
                # Here each look costs a fit, so the first that keeps most of its promise will do.
                if (
                    not is_whole
                    and problem == order[0]
                    and found[0] > promises[order[1 % len(order)]] / 2
                ):
                    break
        chosen = max(best, key=promises.__getitem__, default=None)
        return None if chosen is None else (chosen, best[chosen])

    def _fit(self, problem: int, awaited: list[tuple[int, Array]]) -> _Fitted:
        every, process = self._evidence.around(self._process.likeness(problem)), self._process
        features, worked = self._features.of(every.points), ~np.isnan(every.scores)
        if failures := not worked.all():
            self._failures.fit(self._size(features), self._centred[every.problems], worked)
        trials = Trials(every.points[worked], every.problems[worked], every.scores[worked])
        if not worked.any():
            return _Fitted(trials, failures, {})
        known, expected = (
            Known(features[worked], trials.problems, trials.scores),
            dict[int, float](),
        )
        steps = min(self._unfitted, _STEPS if self._evidence.count <= MOST_USED else 1)
        process.fit(known, steps)
        self._unfitted = min(self._unfitted - steps, 8 * _STEPS)
        process.condition(known)
        if awaited:
            # Supposing that each open claim turns out as expected sends this choice elsewhere.
            problems, points = map(np.array, zip(*awaited, strict=True))
            scores = process.mean(supposed := self._features.of(points), problems)
            for each, score in zip(problems.tolist(), scores.tolist(), strict=True):
                expected[each] = max(expected.get(each, 0.0), score)
            problems, scores = np.append(known.problems, problems), np.append(known.scores, scores)
            process.condition(Known(np.vstack([known.features, supposed]), problems, scores))
        return _Fitted(trials, failures, expected)

    def _best_of(self, problem: int, fitted: _Fitted) -> tuple[float, Array] | None:
        """The greatest gain, and its point."""
        evidence, pool = self._evidence, self._pool(problem, fitted.trials)
        prints = fingerprints(pool).tolist()
        is_new = np.array([each not in self._prints[problem] for each in prints], bool)
        if not is_new.any():
            point = self._at_random(problem)
            return None if point is None else (0.0, point)
        features, gains = self._features.of(pool), np.ones(len(pool))
        if len(fitted.trials.scores):
            has_worked = np.array([each in evidence.worked for each in prints], bool)
            gains = self._gains(problem, features, has_worked, fitted.expected.get(problem, 0.0))
        if not evidence.has_worked(problem):
            # Any answer comes first, but a problem that has none must not take the whole budget.
            gains = (1 + gains) * 0.2 ** (len(self._prints[problem]) - 1)
        if fitted.has_failures:
            gains *= self._failures.chance(self._size(features), self._centred[problem]) ** _CAUTION
        if not self._confirming:
            gains *= self._costs.worth(features)
        if evidence.has_failures:
            gains *= _STRIKE ** np.array([*map(evidence.strikes, prints)])
        place = int(np.where(is_new, np.nan_to_num(gains), -1).argmax())
        return float(np.nan_to_num(gains[place])), pool[place]

    def _gains(self, problem: int, features: Array, has_worked: Array, awaited: float) -> Array:
        found = self._process.predict(features, problem)
        if not self._evidence.has_worked(problem):
            gains: Array = np.exp(found.mean - found.mean.max()) * (1 + has_worked)
            return gains
        if self._confirming or not has_worked.any():
            return float(self._weights[problem]) * expected_gain(
                found.mean, found.deviation, awaited
            )
        leader = int(np.where(has_worked, found.mean, -np.inf).argmax())
        deviation = found.deviation_from(leader) * np.interp(self._progress, (0, 1), _DOUBT)
        gains = expected_gain(found.mean, deviation, float(found.mean[leader]))
        reached = self._process.likeness(problem)[: len(self._weights)] ** 2
        weight = reached @ self._weights / reached.sum()
        gains *= weight * np.where(has_worked, _TRIED_ELSEWHERE, 1)
        return gains

    def _pool(self, problem: int, trials: Trials) -> Array:
        """Valid points, each once: those that have worked, those near the best, and any others."""
        axes, rng = self._points.axes, self._rng
        if not (own := self._spaces.of(problem)):
            return trials.points[:0]
        parts = [trials.points, own.points.draw(rng, _SAMPLED, hard=False)]
        if len(trials.scores):
            merits = self._process.mean(
                self._features.of(trials.points), np.full(len(trials.scores), problem)
            )
            centres = _distinct(trials.points[np.argsort(-merits, kind="stable")])[:_CENTRES]
            near = rng.permutation(neighbours.one_away(axes, centres[: _CENTRES // 2], rng))
            parts += [near[:_ONE_AWAY], neighbours.scattered(axes, centres, _SCATTERED, rng)]
        pool = _distinct(np.concatenate(parts))
        valid: Array = pool[own.points.contains(pool)]
        return valid

    def _at_random(self, problem: int) -> Array | None:
        """None if the problem is used up."""
        if own := self._spaces.of(problem):
            shuffled = Shuffled(own.points, Seen(own, self._prints[problem]), self._rng)
            if (point := next(shuffled, None)) is not None:
                return point
            self.gave_up |= not shuffled.met_all
        self._promises[problem] = np.nan
        return None

    def _size(self, features: Array) -> Array:
        sizes: Array = 2 * features[:, self._sizes] - 1
        return sizes


def _distinct(points: Array) -> Array:
    distinct: Array = points[np.sort(np.unique(fingerprints(points), return_index=True)[1])]
    return distinct


def make(search: ProblemsSetting) -> JointModel:
    return JointModel(search)
