"""Each problem's record: its best trial, its default's, and its row of the run's table."""

import json
from typing import Any

from sqlalchemy import Row, bindparam, select

from isotune.ledger import rows, standings, stopping
from isotune.ledger.database import Transaction
from isotune.ledger.tables import problems
from isotune.schema.objective import is_better
from isotune.schema.problems import Problem, ProblemSet
from isotune.schema.table import Table, TableRow
from isotune.schema.trial import Candidate, Outcome, Result

_FIND = select(problems).filter_by(run=bindparam("of"), number=bindparam("which"))
_UPDATE = problems.update().filter_by(run=bindparam("of"), number=bindparam("which"))


def create(db: Transaction, run: str, given: ProblemSet | None) -> None:
    listed = [
        {"run": run, "number": at, "dimensions": json.dumps(each.values), "weight": each.weight}
        for at, each in enumerate(given.problems if given else [Problem(values={})])
    ]
    db.sql.execute(problems.insert(), listed)


def get(db: Transaction, run: str, number: int) -> Row[Any]:
    return db.sql.execute(_FIND, {"of": run, "which": number}).one()


def note(db: Transaction, record: Row[Any], candidate: Candidate, result: Result) -> bool:
    """Of a trial that has been stored. Returns whether it is the best of its problem."""
    number, value = candidate.problem_number, result.value
    news: dict[str, object] = {"default_trial": candidate.number} if candidate.default else {}
    if is_best := result.outcome is Outcome.MEASURED and not candidate.baseline:
        assert value is not None
        best = get(db, record.uid, number).best_value
        if is_best := is_better(value, best, stopping.objective(record).goal):
            news |= {"best_trial": candidate.number, "best_value": value}
    if news or candidate.baseline:
        _update(db, record, number, news)
    return is_best


def rank_again(db: Transaction, record: Row[Any], number: int, **news: object) -> dict[str, object]:
    """After the finals have changed who can win. Returns what the run's record should have."""
    without = standings.disqualified(db, record.uid, number)
    found = standings.leading(db, record, number, 1, without)
    trial, value, arrival = found[0] if found else (None, None, 0)
    _update(db, record, number, {"best_trial": trial, "best_value": value, **news})
    return {"best_value": value, "best_arrival": arrival} if record.problem_count == 1 else {}


def forget_winners(db: Transaction, record: Row[Any]) -> None:
    """Also undoes a cover."""
    for number in range(record.problem_count):
        _update(db, record, number, {"winner": None})


def table(db: Transaction, run: str) -> Table:
    query = select(problems).filter_by(run=run).order_by(problems.c.number)
    return Table(
        rows=[
            TableRow.model_validate_json(each.row)
            if each.row
            else TableRow(problem=json.loads(each.dimensions), weight=each.weight)
            for each in db.sql.execute(query)
        ]
    )


def _update(db: Transaction, record: Row[Any], number: int, news: dict[str, object]) -> None:
    if news:
        db.sql.execute(_UPDATE, {"of": record.uid, "which": number, **news})
    if record.has_current is not None:
        rows.choose(db, record, get(db, record.uid, number))
