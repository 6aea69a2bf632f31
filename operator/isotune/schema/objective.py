"""`spec.objective` and `spec.metrics`: what makes one trial better than another."""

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
