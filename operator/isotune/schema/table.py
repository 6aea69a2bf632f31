"""What a run with problems ends with: a configuration for each."""

from typing import Any

from isotune.schema.model import Model
from isotune.schema.trial import Parameters


class TableRow(Model):
    """All but the first two are None for a problem on which nothing has worked."""

    problem: Parameters
    weight: float
    parameters: Parameters | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    baseline: float | None = None
    """The value of what is in use: `current`, the workload's baseline, or the default."""
    speedup: float | None = None
    trial: int | None = None


class Table(Model):
    rows: list[TableRow]

    def public_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"rows": {"__all__": {"trial"}}})


class TableStatus(Model):
    """The table of a run with `problems`. `isotune table` prints its rows."""

    problems: int
    """How many problems the run has."""
    tuned: int
    """Those that have a configuration that works."""
    configurations: int
    """How many different ones the table names."""
    speedup: float | None = None
    """The weighted geometric mean of the rows' speedups, where the objective is a timing."""
    cover_cost: float | None = None
    """With `maxConfigurations`, how much worse the table is than one with no limit: 0.02 is 2%."""
