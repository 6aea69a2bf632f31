"""What the finals found of each trial, and so which trials of a problem can still win."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, and_, select

from isotune.ledger import stopping
from isotune.ledger.database import Transaction
from isotune.ledger.tables import standings, trials
from isotune.schema.trial import Final, Outcome

# A pruned trial may have had one sample, which pruning itself trusts only within this factor.
_REACH = 3.0

OF_TRIAL = and_(standings.c.run == trials.c.run, standings.c.number == trials.c.number)
_IS_REOPENED = and_(trials.c.outcome == Outcome.PRUNED.value, standings.c.value.is_not(None))


class Contender(NamedTuple):
    number: int
    value: float
    arrival: int


def store(db: Transaction, run: str, problem: int, results: Mapping[int, Final]) -> None:
    """Nothing replaces a failure."""
    failed = disqualified(db, run, problem)
    new = {number: final for number, final in results.items() if number not in failed}
    db.sql.execute(standings.delete().where(standings.c.run == run, standings.c.number.in_(new)))
    for number, final in new.items():
        values = {"final": final.model_dump_json(), "value": final.value, "failed": final.failed}
        db.sql.execute(standings.insert().values(run=run, number=number, problem=problem, **values))


def void(db: Transaction, run: str) -> None:
    """Keeps what new trials can't change: failures, and the only full timing of a pruned trial."""
    pruned = select(trials.c.number).filter_by(run=run, outcome=Outcome.PRUNED.value)
    is_reopened = and_(standings.c.value.is_not(None), standings.c.number.in_(pruned))
    db.sql.execute(
        standings.delete().where(standings.c.run == run, ~standings.c.failed, ~is_reopened)
    )


def dropped(db: Transaction, run: str, problem: int) -> list[int]:
    """The disqualified, and those that these finals could not time undisturbed."""
    return _numbers(db, run, problem, standings.c.value.is_(None))


def disqualified(db: Transaction, run: str, problem: int) -> list[int]:
    return _numbers(db, run, problem, standings.c.failed)


def disqualified_keys(db: Transaction, record: Row[Any]) -> list[str]:
    if not record.lineup_count:
        return []
    failed = select(standings.c.number).where(standings.c.run == record.uid, standings.c.failed)
    query = select(trials.c.key).where(trials.c.run == record.uid, trials.c.number.in_(failed))
    return list(db.sql.scalars(query.order_by(trials.c.number)))


def leading(
    db: Transaction, record: Row[Any], problem: int, count: int, without: Collection[int]
) -> list[Contender]:
    """The best by their first full timings, the best first."""
    found = _first_values(db, record, problem, Outcome.MEASURED, count, without)
    reopened = (
        select(trials.c.number, standings.c.value, trials.c.arrival)
        .join_from(standings, trials, OF_TRIAL)
        .where(standings.c.run == record.uid, standings.c.problem == problem, _IS_REOPENED)
    )
    found += [Contender(*row) for row in db.sql.execute(reopened) if row.number not in without]
    sign = 1 if stopping.objective(record).goal == "minimize" else -1
    return sorted(found, key=lambda each: (sign * each.value, each.arrival))[:count]


def to_reopen(db: Transaction, record: Row[Any], problem: int, count: int) -> list[int]:
    """Trials that were pruned against a leader that has dropped out, and that might now win.

    Only a run that minimizes time has both pruning and finals.
    """
    out = dropped(db, record.uid, problem)
    first = _first_values(db, record, problem, Outcome.MEASURED, 1, ()) if out else []
    if not any(each.number in out for each in first):
        return []
    best = leading(db, record, problem, 1, out)
    retimed = _numbers(db, record.uid, problem)
    pruned = _first_values(db, record, problem, Outcome.PRUNED, count, retimed)
    return [each.number for each in pruned if not best or each.value <= _REACH * best[0].value]


def _numbers(db: Transaction, run: str, problem: int, *tests: ColumnElement[bool]) -> list[int]:
    query = select(standings.c.number).filter_by(run=run, problem=problem).where(*tests)
    return list(db.sql.scalars(query))


def _first_values(
    db: Transaction,
    record: Row[Any],
    problem: int,
    outcome: Outcome,
    count: int,
    without: Collection[int],
) -> list[Contender]:
    query = (
        select(trials.c.number, trials.c.value, trials.c.arrival)
        .filter_by(run=record.uid, problem=problem, outcome=outcome.value, repeats=False)
        # With the sum, SQLite goes by the problem's index and not through the whole run.
        .where(trials.c.number + 0 > 0, trials.c.number.not_in(without))
    )
    goal = stopping.objective(record).goal
    order = trials.c.value if goal == "minimize" else trials.c.value.desc()
    rows = db.sql.execute(query.order_by(order, trials.c.arrival).limit(count))
    return [Contender(*row) for row in rows]
