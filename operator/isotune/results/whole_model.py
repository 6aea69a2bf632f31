"""What is said of a whole model: its latency beside others', and where its time goes."""

from dataclasses import dataclass

from isotune.results.units import value_text
from isotune.schema.objective import TIME
from isotune.schema.registry import is_host
from isotune.schema.status import Status
from isotune.schema.table import Table, TableRow

# As in the finals.
_TIE = 1.025


@dataclass(frozen=True)
class Subgraph:
    name: str
    calls: int
    share: float | None
    """Of the time of all calls of all subgraphs that were timed."""
    row: TableRow


def subgraphs(table: Table) -> list[Subgraph]:
    """The costliest first."""
    total = sum(row.weight * (row.value or 0) for row in table.rows)
    found = [
        Subgraph(
            str(e.problem["subgraph"]), int(e.weight), e.value and e.weight * e.value / total, e
        )
        for e in table.rows
    ]
    return sorted(found, key=lambda each: -(each.share or 0))


def latencies(status: Status) -> list[tuple[str, str]]:
    """Each with its label. The first is the model's own."""
    if not (model := status.model):
        return []
    ours = value_text(model.value, TIME)
    if model.low and model.high:
        ours += f" (95%: {value_text(model.low, TIME)} to {value_text(model.high, TIME)})"
    found = [("Model", f"{ours}, isolation {model.isolation}")]
    if model.untuned:
        found.append(("Untuned", _beside(model.value, model.untuned, "the untuned model")))
    if status.devices and not is_host(status.devices[-1].kind):
        return [
            *found,
            ("onnxruntime", f"{value_text(model.onnxruntime, TIME)}, on the host's CPU"),
        ]
    return [*found, ("onnxruntime", _beside(model.value, model.onnxruntime, "onnxruntime"))]


def _beside(ours: float, theirs: float, who: str) -> str:
    ratio = max(ours, theirs) / min(ours, theirs)
    faster = who if theirs < ours else "the tuned model"
    verdict = "about the same" if ratio < _TIE else f"so {faster} is {ratio:.2f}x faster"
    return f"{value_text(theirs, TIME)}, {verdict}"
