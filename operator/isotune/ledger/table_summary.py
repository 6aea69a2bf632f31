"""What status needs to know of a run's table."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, func, select

from isotune.ledger import trials
from isotune.ledger.database import Transaction
from isotune.ledger.tables import finals, problems, standings
from isotune.protocol.messages import Stage
from isotune.schema.table import ModelStatus, TableStatus
from isotune.schema.trial import Parameters, Trial

_MOST_NAMED = 8


@dataclass(frozen=True)
class SomeProblems:
    count: int
    named: list[Parameters]
    """The first few."""


@dataclass(frozen=True)
class TableSummary:
    status: TableStatus
    finals_over: int
    """For how many problems."""
    failed: SomeProblems
    """Nothing that was tried has worked. These and the rest are empty until the run finishes."""
    untried: SomeProblems
    uncovered: SomeProblems
    """Something worked, but none of the `maxConfigurations`."""
    slower: SomeProblems
    """Than their baselines."""
    without_baseline: SomeProblems
    without_finals: SomeProblems
    dropped: int
    """How many trials the finals dropped."""
    first_dropped: Trial | None
    is_model: bool = False
    model: ModelStatus | None = None


def summarize(db: Transaction, record: Row[Any]) -> TableSummary:
    ours = problems.c
    columns = ours.number, ours.weight, ours.configuration, ours.speedup, ours.cover_cost
    query = select(*columns, ours.best_trial, ours.default_trial, ours.winner)
    listed = db.sql.execute(query.filter_by(run=record.uid).order_by(ours.number)).all()
    tuned = [each for each in listed if each.configuration is not None]
    cost = _mean([(each.weight, each.cover_cost) for each in tuned])
    status = TableStatus(
        problems=len(listed),
        tuned=len(tuned),
        configurations=len({each.configuration for each in tuned}),
        speedup=(mean := _mean([(e.weight, e.speedup) for e in tuned])) and float(f"{mean:.4g}"),
        cover_cost=cost and round(cost - 1, 4),
    )

    def some(found: Sequence[Any]) -> SomeProblems:
        if not found or record.stage != Stage.FINISHED:
            return SomeProblems(0, [])
        first = ours.number.in_([each.number for each in found[:_MOST_NAMED]])
        named = select(ours.dimensions).where(ours.run == record.uid, first).order_by(ours.number)
        return SomeProblems(len(found), [*map(json.loads, db.sql.scalars(named))])

    had_finals = record.finals_over and record.finalist_count
    empty = [each for each in listed if each.configuration is None]
    lost = standings.c.run == record.uid, standings.c.value.is_(None)
    dropped = db.sql.scalars(select(standings.c.number).where(*lost).order_by("number")).all()
    over = select(func.count()).where(finals.c.run == record.uid, finals.c.over)
    return TableSummary(
        status,
        finals_over=db.sql.execute(over).scalar_one(),
        failed=some([e for e in empty if e.best_trial is None and e.default_trial]),
        untried=some([e for e in empty if e.best_trial is None and not e.default_trial]),
        uncovered=some([each for each in empty if each.best_trial]),
        slower=some([each for each in tuned if each.speedup and each.speedup < 1]),
        without_baseline=some([each for each in tuned if record.is_timed and not each.speedup]),
        without_finals=some([e for e in tuned if had_finals and e.winner is None]),
        dropped=len(dropped),
        first_dropped=trials.find(db, record.uid, dropped[0]) if dropped else None,
        is_model=record.is_model,
        model=ModelStatus.model_validate_json(record.model) if record.model else None,
    )


def _mean(weighted: Sequence[tuple[float, float | None]]) -> float | None:
    """Geometric, of those that have a value."""
    pairs = [(weight, math.log(value)) for weight, value in weighted if value]
    total = sum(weight for weight, _ in pairs)
    return math.exp(sum(weight / total * each for weight, each in pairs)) if total else None
