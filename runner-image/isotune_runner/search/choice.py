"""Which strategy searches a space of parameters."""

import importlib
from collections.abc import Sequence

from isotune.protocol.messages import Definition
from isotune.schema.objective import Goal
from isotune.schema.registry import STRATEGIES
from isotune.schema.trial import Parameters
from isotune.space.configurations import Configurations
from isotune.space.problem_spaces import ProblemSpaces
from isotune_runner.search.base import ProblemsSetting, SearchSetting, Strategy
from isotune_runner.search.cross_timing import CrossTiming
from isotune_runner.search.table import TableSearch, opening


def resolve(strategy: str, configurations: Configurations, budget: int) -> str:
    """What `auto` stands for. An estimated size is never taken to be covered."""
    if strategy != "auto":
        return strategy
    count, exact = configurations.size()
    return "grid" if exact and count is not None and count <= budget else "model"


def make(
    strategy: str,
    configurations: Configurations,
    *,
    goal: Goal,
    budget: int,
    seed: int,
    earlier: Sequence[Sequence[tuple[Parameters, float | None]]] = (),
) -> Strategy:
    """Imports only the one chosen, since SciPy takes a while to load."""
    module = importlib.import_module(STRATEGIES[resolve(strategy, configurations, budget)].module)
    # NumPy takes no negative seed.
    made: Strategy = module.make(SearchSetting(configurations, goal, seed % 2**64, earlier))
    return made


def make_for_problems(
    definition: Definition,
    *,
    budget: int,
    seed: int,
    earlier: Sequence[Sequence[tuple[Parameters, float | None]]] = (),
) -> Strategy:
    assert definition.problems
    spaces, goal = definition.problem_spaces(), definition.objective.goal
    strategy = definition.strategy
    if strategy == "auto":
        strategy = "grid" if _covers(spaces, budget) else "model"
    cross_timing = CrossTiming(spaces, goal, budget, definition.problems.max_configurations)
    own = budget - cross_timing.reserve
    setting = ProblemsSetting(strategy, spaces, goal, seed % 2**64, own, earlier)
    inner: Strategy = importlib.import_module(STRATEGIES[strategy].for_problems).make(setting)
    # A grid that covers everything times all configurations on all problems anyway.
    is_whole = strategy == "grid" and _covers(spaces, budget)
    first = opening(spaces, with_baseline=definition.workload.chosen.has_baseline())
    return TableSearch(first, inner, None if is_whole else cross_timing)


def _covers(spaces: ProblemSpaces, budget: int) -> bool:
    for number in range(len(spaces.problems)):
        count, exact = own.size() if (own := spaces.of(number)) else (0, True)
        if not exact or (budget := budget - (count or 0)) < 0:
            return False
    return True
