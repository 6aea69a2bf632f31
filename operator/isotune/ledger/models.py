"""A model's run: a runner finds its problems, and its last claim is on the whole model."""

from typing import Any

from sqlalchemy import Row, select

from isotune.ledger import problems, quota, runs, tables
from isotune.ledger.database import Refused, Transaction
from isotune.protocol.messages import Limits, Lineup
from isotune.schema.problems import MOST_PROBLEMS, ProblemSet
from isotune.schema.table import TableRow
from isotune.schema.trial import NO_ANSWERS, Candidate, Result

WHOLE = -1
"""In place of a problem's number, for the claim on the whole model."""


def adopt(db: Transaction, uid: str, found: ProblemSet) -> bool:
    """The first runner's problems stand. Returns whether these are the same."""
    record, definition = runs.get(db, uid), runs.definition(db, uid)
    if not (
        definition.workload.chosen.finds_problems() and 0 < len(found.problems) <= MOST_PROBLEMS
    ):
        raise Refused("the run can't take these problems")
    if record.is_model:
        return definition.problems == found
    text = definition.model_copy(update={"problems": found}).model_dump_json()
    db.sql.execute(tables.manifests.update().filter_by(run=uid).values(definition=text))
    db.sql.execute(tables.problems.delete().filter_by(run=uid))
    problems.create(db, uid, found)
    quota.charge(db, record.namespace, size := len(found.model_dump_json().encode()))
    count = len(found.problems)
    runs.update(
        db,
        uid,
        is_model=True,
        has_current=False,
        problem_count=count,
        manifest_bytes=record.manifest_bytes + size,
        limits=Limits.of(runs.resource(db, uid).spec, count).model_dump_json(),
    )
    return True


def lineup(db: Transaction, record: Row[Any]) -> Lineup:
    listed = db.sql.execute(select(tables.problems).filter_by(run=record.uid)).all()
    numbers = [TableRow.model_validate_json(each.row).trial for each in listed if each.row]
    trials = tables.trials.c
    chosen = select(trials.candidate).where(trials.run == record.uid, trials.number.in_(numbers))
    defaults = {e.number: _message(db, record.uid, e.default_trial) for e in listed if not e.row}
    runs.update(db, record.uid, lineup_count=record.lineup_count + 1)
    return Lineup(
        number=record.lineup_count + 1,
        candidates=[*map(Candidate.model_validate_json, db.sql.scalars(chosen))],
        of_model=True,
        failed=sorted(
            n for n, e in defaults.items() if e is not None and not e.startswith(NO_ANSWERS)
        ),
    )


def _message(db: Transaction, run: str, number: int | None) -> str | None:
    stored = db.sql.scalar(select(tables.trials.c.result).filter_by(run=run, number=number))
    return stored and Result.model_validate_json(stored).message
