"""Bayesian optimization over a tiled schedule's decisions, for the first trials of a TVM run.

MetaSchedule makes and analyses a dozen schedules for each that it proposes, and with few trials to
learn from it proposes near copies of the best. This makes only the schedules that it proposes.
"""

import random
from collections.abc import Collection, Sequence

import numpy as np

from isotune.schema.trial import Candidate
from isotune.space.axis import Array
from isotune_runner.search.costs import Costs
from isotune_runner.search.features import FeatureKind
from isotune_runner.search.gaussian_process import GaussianProcess, expected_gain
from isotune_runner.workloads.tvm.scheduling import recipes
from isotune_runner.workloads.tvm.scheduling.plans import Plan, Plans

_OPENING = 8
_DRAWN, _VARIED, _NUDGED, _CENTRES = 400, 400, 200, 4
_MOST_AWAITED = 64
# What a fault is expected to cost, in deviations of the scores, until trials show otherwise.
_FAULT = 0.4
# How slow the slower trials are says little of where the best is.
_POOR = 0.25
# Many schedules run equally fast, so one that may take a fifth longer to compile must promise twice
# as much. That holds from the first trial, before any cost is learnt.
_THRIFT = 4.0
_REJECTIONS = 16
_STEPS = 20


class Planned:
    def __init__(self, plans: Plans, rng: random.Random, refines: bool = False) -> None:
        self._plans, self._rng, self._refines = plans, rng, refines
        columns = len(plans.features(plans.draw(rng)))
        self._process = GaussianProcess([FeatureKind.MAGNITUDE] * columns, range(columns))
        self._tried: dict[Plan, float | None] = {}
        self._awaited: dict[str, Plan] = {}
        self._told: set[str] = set()
        self._spent: set[Plan] = set()
        self._unfitted, self._costs = 0, Costs()

    def tell(self, candidate: Candidate, seconds: float | None) -> None:
        self._told.add(candidate.key)
        self._awaited.pop(candidate.key, None)
        if plan := self._plans.read(candidate):
            self._tried[plan] = seconds
            self._spent.add(plan)
            self._costs.add(np.array(self._plans.features(plan), float), candidate.cost)
            self._unfitted += 1

    def ask(
        self, count: int, seen: Collection[str], pending: Sequence[Candidate]
    ) -> list[Candidate]:
        """Fewer than `count` if it meets too many that are rejected, or among the keys `seen`."""
        for each in pending:
            if each.key not in self._told and (plan := self._plans.near(each.parameters)):
                self._awaited.setdefault(each.key, plan)
        ranked = sorted((p for p, s in self._tried.items() if s), key=lambda p: self._tried[p] or 0)
        is_informed = len(ranked) >= (1 if self._refines else _OPENING)
        pool = self._pool(ranked[:_CENTRES] if is_informed else [])
        if not pool:
            return []
        features, faults = self._describe(pool)
        worth = np.exp(-_THRIFT * np.array([self._plans.code_size(each) for each in pool]))
        opening = _FAULT / 2 * worth - faults  # Of those with the fewest faults, the smallest.
        found, left, rejected = list[Candidate](), np.ones(len(pool), bool), 0
        while len(found) < count and left.any() and rejected < _REJECTIONS:
            gains = self._gains(features, faults) * worth if is_informed else opening
            left[place := int(np.where(left, gains, -np.inf).argmax())] = False
            self._spent.add(pool[place])
            schedule = self._plans.schedule(pool[place])
            made = schedule and recipes.to_candidate(schedule)
            if not made or made.key in seen or made.key in self._awaited:
                rejected += 1
            else:
                found.append(made)
                self._awaited[made.key] = pool[place]
        return found

    def _pool(self, centres: Sequence[Plan]) -> list[Plan]:
        plans, rng = self._plans, self._rng
        if self._refines and centres:
            near = (plans.nudge(rng.choice(centres[:2]), rng) for _ in range(_NUDGED))
            if pool := [each for each in dict.fromkeys(near) if each not in self._spent]:
                return pool
        pool = [plans.draw(rng) for _ in range(_DRAWN)]
        pool += [plans.vary(rng.choice(centres), rng) for _ in range(_VARIED if centres else 0)]
        return [each for each in dict.fromkeys(pool) if each not in self._spent]

    def _describe(self, plans: Collection[Plan]) -> tuple[Array, Array]:
        features = np.array([self._plans.features(each) for each in plans], float)
        return features, _FAULT * np.array([self._plans.faults(each) for each in plans])

    def _gains(self, pool: Array, penalties: Array) -> Array:
        features, own = self._describe(self._tried)
        speeds = -np.log([each or np.nan for each in self._tried.values()])
        speeds = np.fmax(speeds, np.nanquantile(speeds, _POOR))
        scores = (speeds - speeds.mean()) / (speeds.std() or 1)
        # The process learns what the faults don't explain.
        known, process = scores + own, self._process
        process.fit(features, known, min(self._unfitted, _STEPS))
        self._unfitted = 0
        process.condition(features, known)
        if awaited := list(self._awaited.values())[-_MOST_AWAITED:]:
            # Supposing that each turns out as expected, and no record, sends this one elsewhere.
            supposed, theirs = self._describe(awaited)
            outcomes = np.minimum(process.mean(supposed), scores.max() + theirs)
            process.condition(np.vstack([features, supposed]), np.append(known, outcomes))
        mean, deviation = process.predict(pool)
        gains: Array = expected_gain(mean - penalties, deviation, scores.max())
        return gains * self._costs.worth(pool)
