"""The search over a model's subgraphs. Each trial goes where the latency may fall most."""

import math
from functools import cache, partial
from typing import Any

from tvm.s_tir.analysis import estimate_tir_flops

from isotune.schema.trial import Candidate
from isotune_runner.search.base import Strategy
from isotune_runner.search.each_problem import EachProblem
from isotune_runner.search.table import TableSearch
from isotune_runner.workloads.tvm.model.workload import ScheduledModel
from isotune_runner.workloads.tvm.scheduling import recipes
from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary
from isotune_runner.workloads.tvm.scheduling.plans import Plans
from isotune_runner.workloads.tvm.scheduling.transfer import Borrowing, Noting, Winners

# Even the most efficient subgraph may gain this share of its time.
_LEAST_GAIN = 0.15


def search_of_model(model: ScheduledModel, seed: int, threads: int) -> Strategy:
    subgraphs, winners = model.graph.subgraphs, Winners("minimize")
    work = [_operations(each.function) for each in subgraphs]
    plans = cache(lambda number: Plans.of(model.of(number).space))

    def share(number: int) -> float:
        """The seconds that the model would gain if this ran as efficiently as the best does."""
        rate = max((work[n] / seconds for n, (seconds, _) in winners.best.items()), default=1.0)
        least = work[number] / rate
        seconds = winners.best[number][0] if number in winners.best else least
        return subgraphs[number].calls * max(seconds - least, _LEAST_GAIN * seconds)

    def apart(one: int, other: int) -> float:
        """By their outputs' shapes, from the last axis back, and by their work."""
        ours, theirs = ([*map(int, subgraphs[n].function.params[-1].shape)] for n in (one, other))
        pairs = [*zip(ours[::-1], theirs[::-1], strict=False), (work[one], work[other])]
        return sum(abs(math.log(a / b)) for a, b in pairs) + 100 * (not plans(other))

    def carried(number: int, winner: Candidate) -> Candidate | None:
        ours, theirs = plans(number), plans(winner.problem_number)
        if not (ours and theirs and (plan := theirs.read(winner))):
            return None
        own = ours.read(
            winners.best[number][1] if number in winners.best else model.default(number)
        )
        schedule = own and ours.schedule(ours.like(theirs, plan, own))
        return recipes.to_candidate(schedule) if schedule else None

    def search(number: int) -> Strategy | None:
        if not (own := model.of(number)).space.sketches:
            return None
        evolutionary = Evolutionary(own, seed + number, threads, refines=bool(model.panel))
        near = partial(winners.nearest, number, partial(apart, number))
        return Borrowing(near, partial(carried, number), evolutionary)

    heaviest = sorted(range(len(subgraphs)), key=lambda n: -subgraphs[n].calls * work[n])
    each = EachProblem(model.problems, search, share)
    return TableSearch(map(model.default, heaviest), Noting(winners, each), None)


def _operations(function: Any) -> float:
    """With one for each element that it writes, since a copy takes time too."""
    written = math.prod(map(int, function.params[-1].shape))
    try:
        return float(estimate_tir_flops(function.body)) + written
    except Exception:  # TVM raises its errors as any of Python's built-in types.
        return written
