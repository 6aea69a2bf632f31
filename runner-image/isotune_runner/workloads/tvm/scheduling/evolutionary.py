"""MetaSchedule's evolutionary search, by ask and tell.

MetaSchedule's own loop can't be told of a candidate that it didn't propose, and spends seconds
on each batch. So each round here is a new, small search over one database and one cost model,
and this class remembers what has been seen.
"""

import functools
import logging
import math
import random
from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Any

from tvm.s_tir import meta_schedule as ms

from isotune.host.startup import lasting
from isotune.schema.objective import Goal
from isotune.schema.trial import Candidate
from isotune_runner.workloads.tvm.scheduling import ScheduledWorkload, recipes
from isotune_runner.workloads.tvm.scheduling.decision_search import Planned
from isotune_runner.workloads.tvm.scheduling.lean_imports import import_xgboost
from isotune_runner.workloads.tvm.scheduling.messages import summarize
from isotune_runner.workloads.tvm.scheduling.plans import Plans

_log = logging.getLogger(__name__)

# Timed trials before the cost model is believed. MetaSchedule's default is a whole budget, 100.
_WARM_UP = 8
# Candidates taken from a round, of which one is drawn at random to keep exploring.
_ROUND = 8
_GENERATIONS = 2
# The population grows with the trials: a longer run has a better model, and more time to spend.
_POPULATION = (32, 256)
_MEASURED_SHARE = 0.25
# The space counts as exhausted after this many random draws with nothing new.
_PATIENCE = 256
# Up to this many trials, a tiled schedule is chosen by its decisions alone.
_PLANNED_TRIALS = 128
_SHORTEST = 1e-9
# MetaSchedule keeps costs as float32, and takes 1e10 for a failure.
_LEAST_COST, _MOST_COST = 1e-36, 1e9


class Evolutionary:
    gave_up = True
    """It only ever draws schedules, so it can't know that it has met them all."""

    def __init__(
        self,
        workload: ScheduledWorkload,
        seed: int,
        threads: int,
        goal: Goal = "minimize",
        *,
        refines: bool = False,
    ) -> None:
        """If it `refines`, the default is good, and the first trials stay close to it."""
        self._space, self._goal = workload.space, goal
        self._random = random.Random(seed)
        self._threads = max(threads, 1)
        self._database = ms.database.MemoryDatabase()
        self._entry = self._database.commit_workload(self._space.module)
        self._seen = {workload.default().key}
        self._told: set[str] = set()
        self._timed = 0
        self._unlearned: list[tuple[Candidate, float | None]] = []
        self._chosen: deque[Candidate] = deque()
        self._exhausted = False
        plans = Plans.of(self._space)
        self._planned = plans and Planned(plans, self._random, refines)

    @functools.cached_property
    def _model(self) -> Any:
        """Made late: XGBoost starts threads, and the first candidates need not wait for it."""
        with lasting():
            import_xgboost().set_config(nthread=self._threads)
        return ms.cost_model.XGBModel(
            num_warmup_samples=0,
            early_stopping_rounds=10,
            num_tuning_cores=self._threads,
        )

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        self._seen.update(candidate.key for candidate in pending)
        found: list[Candidate] = []
        if self._planned and len(self._told) < _PLANNED_TRIALS:
            found = self._planned.ask(count, self._seen, pending)
            self._seen.update(candidate.key for candidate in found)
        while len(found) < count and (self._chosen or self._choose(count - len(found))):
            candidate = self._chosen.popleft()
            if candidate.key not in self._seen:
                self._seen.add(candidate.key)
                found.append(candidate)
        return found

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, value in results:
            if candidate.key not in self._told:
                cost = None if value is None else _cost(value, self._goal)
                self._told.add(candidate.key)
                self._seen.add(candidate.key)
                self._timed += cost is not None
                self._unlearned.append((candidate, cost))
                if self._planned and len(self._told) < _PLANNED_TRIALS:
                    self._planned.tell(candidate, cost)

    def _choose(self, wanted: int) -> bool:
        """Queues new candidates, if there are any."""
        evolved = []
        if self._timed >= _WARM_UP:
            self._learn()
            evolved = self._evolve(max(wanted, _ROUND) - 1)
        self._chosen.extend(recipes.to_candidate(each) for each in evolved)
        self._chosen.extend(
            recipes.to_candidate(each) for each in self._draw(1 if evolved else wanted)
        )
        return bool(self._chosen)

    def _learn(self) -> None:
        """Training waits for the round that needs it, which keeps a tell free."""
        schedules, results = [], []
        for candidate, cost in self._unlearned:
            try:
                schedule = recipes.replay(candidate, self._space.module)
            except Exception as error:
                _log.warning("can't learn from candidate %s: %s", candidate.key, summarize(error))
                continue
            times = None if cost is None else [cost]
            # The default holds no decision to mutate.
            if times and not candidate.default:
                record = ms.database.TuningRecord(schedule.trace, self._entry, times)
                self._database.commit_tuning_record(record)
            schedules.append(ms.MeasureCandidate(schedule, []))
            results.append(ms.runner.RunnerResult(times, None))
        self._unlearned.clear()
        self._model.update(self._space.context(threads=self._threads), schedules, results)

    def _evolve(self, wanted: int) -> list[Any]:
        """Up to `wanted` new schedules, the most promising first."""
        least, most = _POPULATION
        population = min(max(self._timed // 2, least), most)
        return self._search(wanted, population, _GENERATIONS, _MEASURED_SHARE, self._model)

    def _draw(self, wanted: int) -> list[Any]:
        """Up to `wanted` new schedules, at random."""
        size, drawn = wanted, 0
        while not self._exhausted:
            chance = ms.cost_model.RandomModel(seed=self._seed())
            if found := self._search(wanted, size, 0, 0.0, chance):
                return found
            drawn += size
            size = min(size * 2, _PATIENCE // 4)
            self._exhausted = drawn >= _PATIENCE
        return []

    def _search(
        self, wanted: int, population: int, generations: int, measured: float, model: Any
    ) -> list[Any]:
        strategy = ms.search_strategy.EvolutionarySearch(
            population_size=population,
            init_measured_ratio=measured,
            init_min_unmeasured=1,
            max_fail_count=1 if generations == 0 else 5,
            genetic_num_iters=generations,
            eps_greedy=0.0,
        )
        context = self._space.context(strategy, self._seed(), self._threads)
        # Ask for all that it meets, since its favourites are often ones that we have seen.
        met = population * (generations + 1)
        context.pre_tuning(met, met, self._space.sketches, self._database, model)
        schedules = [each.sch for each in context.generate_measure_candidates() or []]
        new = (each for each in schedules if recipes.key_of(each) not in self._seen)
        return list(islice(filter(self._space.admits, new), wanted))

    def _seed(self) -> int:
        return self._random.randrange(1, 2**31 - 1)


def _cost(value: float, goal: Goal) -> float:
    """Positive, and lower where the objective is better, since both models score by ratios.

    It is a time itself, and in proportion to the inverse of a rate that is maximized.
    """
    loss = value if goal == "minimize" else -value
    cost = math.exp(min(math.asinh(loss / _SHORTEST), 100)) * _SHORTEST / 2
    return min(max(cost, _LEAST_COST), _MOST_COST)
