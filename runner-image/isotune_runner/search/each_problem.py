"""One strategy for each problem. Each gets a share of the trials, by its weight."""

import importlib
from collections import defaultdict
from collections.abc import Callable, Sequence

from isotune.schema.problems import Problem
from isotune.schema.registry import STRATEGIES
from isotune.schema.trial import Candidate, split_key
from isotune_runner.search.base import MayGiveUp, ProblemsSetting, SearchSetting, Strategy


class EachProblem:
    def __init__(
        self,
        problems: Sequence[Problem],
        make: Callable[[int], Strategy | None],
        share: Callable[[int], float] | None = None,
    ) -> None:
        """`share` gives a problem's claim on the trials, as things stand."""
        self._problems, self._make, self.gave_up = problems, make, False
        self._strategies: dict[int, Strategy | None] = {}
        self._untold: dict[int, list[tuple[Candidate, float | None]]] = defaultdict(list)
        self._awaited: dict[int, dict[str, Candidate]] = defaultdict(dict)
        self._taken: dict[int, set[str]] = defaultdict(set)
        # Returns diminish, so a share grows more slowly than its weight.
        self._share = share or (lambda number: problems[number].weight ** 0.5)
        self._open = dict.fromkeys(range(len(problems)))

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        for each in pending:
            self._awaited[each.problem_number][each.key] = _alone(each)
            self._taken[each.problem_number].add(each.key)
        found: list[Candidate] = []
        while len(found) < count and self._open:
            number = min(
                self._open, key=lambda n: (len(self._taken[n]) + 1) / (self._share(n) + 1e-12)
            )
            if candidate := self._next(number):
                found.append(candidate.on(number, self._problems[number].values))
                self._taken[number].add(found[-1].key)
            else:
                del self._open[number]
        return found

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, value in results:
            self._untold[number := candidate.problem_number].append((_alone(candidate), value))
            self._awaited[number].pop(candidate.key, None)
            self._taken[number].add(candidate.key)

    def _next(self, number: int) -> Candidate | None:
        if number not in self._strategies:
            self._strategies[number] = self._make(number)
        if not (strategy := self._strategies[number]):
            return None
        strategy.tell(self._untold.pop(number, []))
        found = strategy.ask(1, [*self._awaited.pop(number, {}).values()])
        self.gave_up |= not found and isinstance(strategy, MayGiveUp) and strategy.gave_up
        return next(iter(found), None)


def _alone(candidate: Candidate) -> Candidate:
    return candidate.model_copy(update={"key": split_key(candidate.key)[0], "problem": {}})


def make(search: ProblemsSetting) -> EachProblem:
    module = importlib.import_module(STRATEGIES[search.strategy].module)

    def strategy(number: int) -> Strategy | None:
        if not (own := search.spaces.of(number)):
            return None
        made: Strategy = module.make(SearchSetting(own, search.goal, search.seed ^ number))
        return made

    return EachProblem(search.spaces.problems, strategy)
