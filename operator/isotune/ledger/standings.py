"""What the finals found of each trial, and so which trials can still win."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from isotune.ledger import stopping
from isotune.ledger.database import Transaction
from isotune.ledger.tables import standings, trials
from isotune.schema.trial import Final, Outcome

# A pruned trial may have had one sample, which pruning itself trusts only within this factor.
_REACH = 3.0


class Contender(NamedTuple):
    number: int
    value: float
    arrival: int


def read(db: Transaction, run: str) -> dict[int, Final]:
    rows = db.sql.execute(select(standings).where(standings.c.run == run))
    return {row.number: Final.model_validate_json(row.final) for row in rows}


def store(db: Transaction, run: str, results: Mapping[int, Final]) -> None:
    """Nothing replaces a failure."""
    failed = disqualified(db, run)
    new = {number: final for number, final in results.items() if number not in failed}
    db.sql.execute(standings.delete().where(standings.c.run == run, standings.c.number.in_(new)))
    for number, final in new.items():
        values = {"run": run, "number": number, "final": final.model_dump_json()}
        db.sql.execute(standings.insert().values(values))


def void(db: Transaction, run: str) -> None:
    """Keeps what new trials can't change: failures, and the only full timing of a pruned trial."""
    kept = [*disqualified(db, run), *(each.number for each in _reopened(db, run))]
    db.sql.execute(
        standings.delete().where(standings.c.run == run, standings.c.number.not_in(kept))
    )


def dropped(db: Transaction, run: str) -> list[int]:
    """The disqualified, and those that these finals could not time undisturbed."""
    return [number for number, final in read(db, run).items() if final.value is None]


def disqualified(db: Transaction, run: str) -> list[int]:
    return [number for number, final in read(db, run).items() if final.failed]


def disqualified_keys(db: Transaction, record: Row[Any]) -> list[str]:
    if not record.lineup_count:
        return []
    failed = trials.c.run == record.uid, trials.c.number.in_(disqualified(db, record.uid))
    return list(db.sql.scalars(select(trials.c.key).where(*failed).order_by(trials.c.number)))


def leading(
    db: Transaction, record: Row[Any], count: int, without: Collection[int]
) -> list[Contender]:
    """The best by their first full timings, the best first."""
    found = _first_values(db, record, Outcome.MEASURED, count, without)
    found += [each for each in _reopened(db, record.uid) if each.number not in without]
    sign = 1 if stopping.objective(record).goal == "minimize" else -1
    return sorted(found, key=lambda each: (sign * each.value, each.arrival))[:count]


def best_columns(db: Transaction, record: Row[Any]) -> dict[str, object]:
    """For the run's record, after the finals have changed who can win."""
    found = leading(db, record, 1, disqualified(db, record.uid))
    number, value, arrival = found[0] if found else (None, None, 0)
    return {"best_trial": number, "best_value": value, "best_arrival": arrival}


def to_reopen(db: Transaction, record: Row[Any], count: int) -> list[int]:
    """Trials that were pruned against a leader that has dropped out, and that might now win.

    Only a run that minimizes time has both pruning and finals.
    """
    out = dropped(db, record.uid)
    if not any(each.number in out for each in _first_values(db, record, Outcome.MEASURED, 1, ())):
        return []
    best = leading(db, record, 1, out)
    pruned = _first_values(db, record, Outcome.PRUNED, count, read(db, record.uid))
    return [each.number for each in pruned if not best or each.value <= _REACH * best[0].value]


def _first_values(
    db: Transaction, record: Row[Any], outcome: Outcome, count: int, without: Collection[int]
) -> list[Contender]:
    query = select(trials.c.number, trials.c.value, trials.c.arrival).where(
        trials.c.run == record.uid,
        trials.c.outcome == outcome.value,
        trials.c.number.not_in([0, *without]),
    )
    goal = stopping.objective(record).goal
    order = trials.c.value if goal == "minimize" else trials.c.value.desc()
    rows = db.sql.execute(query.order_by(order, trials.c.arrival).limit(count))
    return [Contender(*row) for row in rows]


def _reopened(db: Transaction, run: str) -> list[Contender]:
    """The pruned trials that came through the finals, with their values there."""
    values = {n: final.value for n, final in read(db, run).items() if final.value is not None}
    query = select(trials.c.number, trials.c.arrival).where(
        trials.c.run == run, trials.c.outcome == Outcome.PRUNED.value, trials.c.number.in_(values)
    )
    return [Contender(number, values[number], arrival) for number, arrival in db.sql.execute(query)]
