"""`spec.objective` and `spec.metrics`: what makes one trial better than another."""

import math
from typing import Annotated, Literal

from pydantic import Field

from isotune.schema.model import Input

Goal = Literal["minimize", "maximize"]
TIME, ENERGY = "time", "energy"


class Objective(Input):
    """What makes one trial better than another."""

    metric: Annotated[str, Field(min_length=1, max_length=63)] = TIME
    """`time`, `energy` (joules for one run, on `cuda`), a name from `metrics`, or a key that a
    command prints."""
    goal: Goal = "minimize"
    """Whether lower or higher values are better."""
    reduce: Literal["last", "best"] = "last"
    """Which value counts, where a command prints the metric more than once."""


class Metric(Input):
    """A value to derive for each trial."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=63)]
    """Its name in a trial's `metrics`: letters, digits and underscores."""
    expression: Annotated[str, Field(min_length=1, max_length=4096)]
    """An expression over the parameters, earlier metrics, and `time` in seconds."""


def is_better(value: float, than: float | None, goal: Goal) -> bool:
    return than is None or (value < than if goal == "minimize" else value > than)


def gain(value: float | None, over: float | None, goal: Goal) -> float | None:
    """How many times better it is. Only positive values have a ratio."""
    if not (value and over and value > 0 and over > 0):
        return None
    ratio = over / value if goal == "minimize" else value / over
    return ratio if 0 < ratio < math.inf else None


def loss_of(value: float, goal: Goal) -> float:
    """Lower where it is better. For positive values, a difference is the logarithm of a ratio."""
    loss = math.asinh(min(max(value, -1e280), 1e280) * 1e15)
    return loss if goal == "minimize" else -loss
