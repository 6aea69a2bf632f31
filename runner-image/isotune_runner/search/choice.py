"""Which strategy searches a space of parameters."""

import importlib
from collections.abc import Sequence

from isotune.schema.objective import Goal
from isotune.schema.registry import STRATEGIES
from isotune.schema.trial import Parameters
from isotune.space.configurations import Configurations
from isotune_runner.search.base import SearchSetting, Strategy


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
