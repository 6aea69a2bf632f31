"""Which strategy searches a space of parameters."""

from collections.abc import Sequence
from typing import Literal

from isotune.schema.objective import Goal
from isotune.schema.trial import Parameters
from isotune.space.configurations import Configurations
from isotune_runner.search.base import Strategy
from isotune_runner.search.grid import Grid
from isotune_runner.search.random import Random

Name = Literal["auto", "grid", "random", "model"]


def resolve(strategy: Name, configurations: Configurations, budget: int) -> Name:
    """What `auto` stands for. An estimated size is never taken to be covered."""
    if strategy != "auto":
        return strategy
    count, exact = configurations.size()
    return "grid" if exact and count is not None and count <= budget else "model"


def make(
    strategy: Name,
    configurations: Configurations,
    *,
    goal: Goal,
    budget: int,
    seed: int,
    earlier: Sequence[Sequence[tuple[Parameters, float | None]]] = (),
) -> Strategy:
    """`earlier` holds the trials of the runs that `warmStart` names. Only `model` uses them."""
    # NumPy takes no negative seed.
    seed %= 2**64
    match resolve(strategy, configurations, budget):
        case "grid":
            return Grid(configurations)
        case "random":
            return Random(configurations, seed)
    # SciPy takes a while to load, and the others do without it.
    from isotune_runner.search.model import ModelSearch

    return ModelSearch(configurations, goal, seed, earlier)
