"""The search over an operator's sizes. A schedule that wins at one is carried to the nearest.

A schedule serves only its own shapes, but its decisions can be made again on others. Where a tile
does not divide an extent, TVM fits it.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial

from isotune.schema.objective import Goal, is_better
from isotune.schema.trial import Candidate
from isotune.space.lookup import distance
from isotune_runner.search.base import Strategy
from isotune_runner.search.each_problem import EachProblem
from isotune_runner.search.table import TableSearch
from isotune_runner.workloads.tvm.scheduling import recipes
from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary
from isotune_runner.workloads.tvm.scheduling.space import ScheduleSpace
from isotune_runner.workloads.tvm.scheduling.workload import ScheduledProblems

_NEAREST = 3


def search_of_problems(
    workload: ScheduledProblems, seed: int, threads: int, goal: Goal
) -> Strategy:
    winners, problems = Winners(goal), workload.problems

    def near(number: int) -> list[Candidate]:
        ours = problems[number].values

        def apart(other: int) -> float:
            return sum(distance(ours[name], problems[other].values[name]) for name in ours)

        return winners.nearest(number, apart)

    def search(number: int) -> Strategy:
        own = workload.of(number)
        evolutionary = Evolutionary(own, seed + number, threads, goal)
        return Borrowing(partial(near, number), partial(_carried, space=own.space), evolutionary)

    defaults = map(workload.default, range(len(workload.problems)))
    return TableSearch(defaults, Noting(winners, EachProblem(workload.problems, search)), None)


class Winners:
    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.best: dict[int, tuple[float, Candidate]] = {}
        """Of each problem, the default's trial included."""

    def nearest(self, number: int, apart: Callable[[int], float]) -> list[Candidate]:
        tuned = [n for n, (_, each) in self.best.items() if n != number and not each.default]
        return [self.best[n][1] for n in sorted(tuned, key=apart)[:_NEAREST]]


class Noting:
    """Keeps each problem's best up to date."""

    gave_up = True

    def __init__(self, winners: Winners, inner: Strategy) -> None:
        self._winners, self._inner, self.ask = winners, inner, inner.ask

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        best = self._winners.best
        for candidate, value in results:
            so_far, _ = best.get(candidate.problem_number, (None, None))
            if value is not None and is_better(value, so_far, self._winners.goal):
                best[candidate.problem_number] = value, candidate
        self._inner.tell(results)


class Borrowing:
    """One problem's search. Every other candidate is a neighbour's best, if that is new."""

    def __init__(
        self,
        near: Callable[[], list[Candidate]],
        carry: Callable[[Candidate], Candidate | None],
        own: Evolutionary,
    ) -> None:
        self._near, self._carry, self._own = near, carry, own
        self._seen: set[str] = set()
        self._borrowed: list[Candidate] = []

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        self._seen.update(candidate.key for candidate, _ in results)
        self._own.tell(results)

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        self._seen.update(each.key for each in pending)
        for winner in [] if self._borrowed else self._near():
            if winner.key not in self._seen:
                self._seen.add(winner.key)
                if (made := self._carry(winner)) and made.key not in self._seen:
                    self._seen.add(made.key)
                    self._borrowed = [made]
                    return [made]
        found, self._borrowed = self._own.ask(count, [*pending, *self._borrowed]), []
        self._seen.update(each.key for each in found)
        return found


def _carried(candidate: Candidate, space: ScheduleSpace) -> Candidate | None:
    """None if its decisions don't fit these shapes."""
    instructions, decisions = json.loads(candidate.recipe)[:2]
    kinds = [each[0] for each in instructions]
    # What follows was derived from the other shapes.
    end = kinds.index("EnterPostproc") if "EnterPostproc" in kinds else len(kinds)
    kept = [each for each in decisions if each[0] < end]
    schedule = space.decided([instructions[:end], kept], [decision for _, decision in kept])
    return recipes.to_candidate(schedule) if schedule else None
