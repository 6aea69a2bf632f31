"""What a run with problems ends with: a configuration for each."""

from typing import Any, Literal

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


class ModelStatus(Model):
    """The whole model, built from the table's schedules, checked and timed. Times are seconds."""

    value: float
    """Its latency: the median time of one inference."""
    low: float | None = None
    """The lower end of the median's 95% interval."""
    high: float | None = None
    """The upper end of the median's 95% interval."""
    untuned: float | None = None
    """The latency with each subgraph's default schedule, timed by turns with it."""
    onnxruntime: float
    """onnxruntime's latency, on the same cores. Beside a GPU, that is on its host's CPU."""
    isolation: Literal["Clean", "Disturbed", "Unverified"]
    """The guard's verdict on `value`: Clean, Disturbed or Unverified."""
    digest: str
    """The SHA-256 of the model's file and its external data, one after another."""
    untunable: list[str] = []
    """The subgraphs for which TVM has no other schedule than their default."""
    unscheduled: list[str] = []
    """Those for which no schedule worked, so that they run as their loops are written."""
