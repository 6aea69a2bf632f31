"""Spends the end of the budget on timing the table's configurations on other problems.

The lookup for an untuned size goes by these timings, and a cover may use only what was timed.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator

import numpy as np

from isotune.schema.objective import Goal, loss_of
from isotune.schema.trial import Candidate, Parameters, joined_key, split_key
from isotune.space import lookup
from isotune.space.axis import Array
from isotune.space.cover import NO_ANSWER, WORSE_THAN_IN_USE, safest_cover
from isotune.space.problem_spaces import ProblemSpaces

# Up to this many trials a problem, finding the winners needs them all.
_SEARCH_ALONE = 10
_NEIGHBOURS = 4
_FOR_A_COVER = 2.5
_MOST_CONSIDERED = 200
# What a configuration is taken to lose where it has not been timed, and where it failed.
_DOUBT, _FAILURE = 0.01, 1.0
# The usual loss counts as much as a timing at a twelfth of the size.
_PRIOR = 0.1
# Timings are priced higher and higher, until the best set needs few enough.
_PRICES = (0, 0.03, 0.1, 0.3, 1, 10)


class CrossTiming:
    def __init__(self, spaces: ProblemSpaces, goal: Goal, budget: int, limit: int | None) -> None:
        """`limit` is `problems.maxConfigurations`."""
        self._spaces, self._goal, self._budget, self._limit = spaces, goal, budget, limit
        count = len(spaces.problems)
        reserve = min((budget - _SEARCH_ALONE * count) / 2.5, _NEIGHBOURS * count)
        if limit:
            reserve = max(reserve, min((budget - count) / 2, _FOR_A_COVER * count))
        self.reserve = max(int(reserve), 0) * (count > 1)
        self._start = budget - self.reserve if self.reserve else math.inf
        self._losses: list[dict[str, float]] = [{} for _ in range(count)]
        self._in_use: dict[int, str] = {}
        self._parameters: dict[str, Parameters] = {}
        self._allowed: dict[str, Array] = {}
        self._planned: Iterator[tuple[int, str]] = iter(())
        self._until = 0
        self._chosen: list[str] = []
        self._apart: Array | None = None

    def tell(self, candidate: Candidate, value: float | None) -> None:
        key, number = split_key(candidate.key)
        self._parameters[key] = candidate.parameters
        self._losses[number][key] = math.inf if value is None else loss_of(value, self._goal)
        if candidate.default:
            self._in_use[number] = key

    def next(self, taken: Collection[str]) -> Candidate | None:
        if len(taken) < self._start:
            return None
        if len(taken) >= self._until:
            # Each result may change the table, but planning takes time in proportion to its rows.
            self._planned = self._plan(self._budget - len(taken))
            self._until = len(taken) + 1 + len(self._losses) // 8
        for number, key in self._planned:
            parameters = self._parameters[key]
            if joined_key(key, number) not in taken and self._spaces.allows(number, parameters):
                return self._spaces.candidate(number, parameters)
        return None

    def _plan(self, left: int) -> Iterator[tuple[int, str]]:
        rows = [min(own, key=own.__getitem__, default=None) for own in self._losses]
        rows = [
            k if k and own[k] < math.inf else None
            for k, own in zip(rows, self._losses, strict=True)
        ]
        weights = np.array([each.weight for each in self._spaces.problems])
        if self._limit and any(rows):
            yield from (cover := self._cover([*filter(None, rows)], weights / weights.sum(), left))
            rows = [key for _, key in sorted(cover)]
        nearest = np.argsort(self._distances(), axis=1, kind="stable")[:, 1 : 1 + 2 * _NEIGHBOURS]
        for others in nearest.T:
            for number in np.argsort(-weights, kind="stable").tolist():
                if key := rows[others[number]]:
                    yield number, key

    def _cover(self, winners: list[str], weights: Array, left: int) -> list[tuple[int, str]]:
        """Each problem with its configuration, from a set that `left` trials can finish timing.

        The least certain come first, so that a set which will not do is dropped early.
        """
        assert self._limit
        worked = Counter(k for own in self._losses for k, loss in own.items() if loss < math.inf)
        common = dict(worked.most_common(_MOST_CONSIDERED))
        used = dict.fromkeys(self._in_use.values())
        keys = [*dict.fromkeys([*used, *self._chosen, *common, *winners])]
        known = np.array([[own.get(key, math.nan) for key in keys] for own in self._losses])
        in_use = [own.get(self._in_use.get(n, ""), math.inf) for n, own in enumerate(self._losses)]
        least = np.nan_to_num(np.fmin.reduce(known, axis=1, keepdims=True), posinf=0)
        is_untimed, behind = np.isnan(known), known - least
        # Where it is untimed, a configuration does as it does nearby, or else as most do.
        near, usual = 1 / (self._distances() + 1e-3), np.median(behind[np.isfinite(behind)])
        evidence = near @ ~is_untimed + _PRIOR
        guessed = (near @ np.nan_to_num(behind, posinf=_FAILURE) + _PRIOR * usual) / evidence
        behind = np.where(is_untimed, guessed + _DOUBT, behind)
        allowed = np.column_stack([self._where_allowed(key) for key in keys]) & np.isfinite(behind)
        costs = np.where(allowed, (weights[:, None] + 1e-9) * behind, NO_ANSWER)
        # If what is in use is over the limit, a safe set may not exist, and is not hunted for.
        is_worse = (known > np.array(in_use)[:, None]) & (len(used) <= self._limit)
        guarded, is_unpaid = costs + WORSE_THAN_IN_USE * is_worse, is_untimed & allowed

        def cells(chosen: list[int]) -> tuple[Array, Array]:
            return np.arange(len(costs)), np.array(chosen)[guarded[:, chosen].argmin(axis=1)]

        begun = [*map(keys.index, self._chosen)]
        may_go_on = bool(begun) and is_unpaid[cells(begun)].sum() <= left
        # To give up a sound set for another takes enough trials to change back.
        is_sound = may_go_on and guarded[cells(begun)].max() < WORSE_THAN_IN_USE
        for price in _PRICES:
            priced = costs + price / len(costs) * is_unpaid
            chosen = safest_cover(priced, is_worse, self._limit, [*range(len(used))])
            if is_unpaid[cells(chosen)].sum() <= (left / 2 if is_sound else left):
                break
        if may_go_on:
            chosen = min(begun, chosen, key=lambda each: guarded[cells(each)].sum())
        self._chosen, (numbers, columns) = [keys[at] for at in chosen], cells(chosen)
        order = np.argsort(evidence[numbers, columns], kind="stable").tolist()
        return [(number, keys[columns[number]]) for number in order]

    def _where_allowed(self, key: str) -> Array:
        if key not in self._allowed:
            allows, parameters = self._spaces.allows, self._parameters[key]
            self._allowed[key] = np.array([allows(n, parameters) for n in range(len(self._losses))])
        return self._allowed[key]

    def _distances(self) -> Array:
        """As the table's lookup has them."""
        if self._apart is None:
            problems = [each.values for each in self._spaces.problems]
            self._apart = np.zeros((len(problems),) * 2)
            for name in problems[0]:
                values = {v: at for at, v in enumerate({each[name]: 0 for each in problems})}
                table = np.array([[lookup.distance(a, b) for b in values] for a in values])
                places = [values[each[name]] for each in problems]
                self._apart += table[np.ix_(places, places)]
        return self._apart
