"""Compares two tables row by row. Each pair of rows is judged as two runs' bests are."""

import math
from collections.abc import Sequence

from isotune.results.comparison import Comparison, Gate, Incomparable, Verdict
from isotune.results.units import counted, parameters_text, value_text
from isotune.schema.model import Model
from isotune.schema.objective import TIME
from isotune.schema.run import TuningRun
from isotune.schema.status import Best
from isotune.schema.table import Table, TableRow
from isotune.schema.trial import Parameters
from isotune.space.recordings import identity

Pair = tuple[TableRow, TableRow]


class RowComparison(Comparison):
    problem: Parameters


class TableComparison(Model):
    rows: list[RowComparison]
    verdict: Verdict
    """`Slower` if any row is, and otherwise `Faster` if any row is."""
    change: float
    """The geometric mean over the rows, by A's weights."""
    lost: list[Parameters]
    """The problems that A has a configuration for, and for which nothing worked in B."""
    doubts: list[str]
    notes: list[str]

    def gate(self, allowed: float) -> Gate:
        """Every row has to pass."""
        gates = {each.gate(allowed) for each in self.rows}
        if self.lost:
            return "Failed"
        if self.doubts:
            return "Inconclusive"
        return (
            "Failed" if "Failed" in gates else "Passed" if gates == {"Passed"} else "Inconclusive"
        )


def pairs(a: Table, b: Table) -> list[Pair]:
    """Of the problems that both have a configuration for."""
    theirs = {identity(row.problem): row for row in b.rows if row.value is not None}
    found = [(row, theirs.get(identity(row.problem))) for row in a.rows if row.value is not None]
    if not (both := [(one, other) for one, other in found if other]):
        raise Incomparable("A and B have no tuned problem in common; give them the same problems")
    return both


def as_best(run: TuningRun, row: TableRow) -> TuningRun:
    """The run, as if that were its only problem."""
    assert run.status and row.value is not None
    metric = run.spec.objective.metric
    numbers = row.model_dump(include={"trial", "parameters", "value", "low", "high", "speedup"})
    unit, display = "s" * (metric == TIME), value_text(row.value, metric)
    best = Best(**numbers, metric=metric, unit=unit, display=display)
    return run.model_copy(update={"status": run.status.model_copy(update={"best": best})})


def judged(a: Table, b: Table, found: Sequence[Comparison]) -> TableComparison:
    """`found` has a comparison for each of `pairs`."""
    both = pairs(a, b)
    rows = [
        RowComparison(**dict(each) | {"doubts": [], "notes": []}, problem=one.problem)
        for each, (one, _) in zip(found, both, strict=True)
    ]
    weights = [one.weight + 1e-12 for one, _ in both]
    logarithms = [weight * math.log1p(e.change) for weight, e in zip(weights, found, strict=True)]
    theirs = {identity(row.problem): row for row in b.rows}
    ours = [(row.problem, theirs.get(identity(row.problem))) for row in a.rows if row.trial]
    doubts = [*dict.fromkeys(doubt for each in found for doubt in each.doubts)]
    if absent := [problem for problem, other in ours if not other]:
        example = parameters_text(absent[0])
        doubts.append(f"B lacks {counted(len(absent), 'problem')} of A's, such as {example}.")
    verdicts = {each.verdict for each in found}
    return TableComparison(
        rows=rows,
        verdict="Slower" if "Slower" in verdicts else "Faster" if "Faster" in verdicts else "Same",
        change=math.expm1(sum(logarithms) / sum(weights)),
        lost=[problem for problem, other in ours if other and other.value is None],
        doubts=doubts,
        notes=[*dict.fromkeys(note for each in found for note in each.notes)],
    )
