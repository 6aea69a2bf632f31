"""A model's run: a runner finds its problems, and its last claim is on the whole model."""

from typing import Any

from sqlalchemy import Row, select

from isotune.ledger import problems, quota, runs, tables
from isotune.ledger.database import Refused, Transaction
from isotune.protocol.messages import Limits, Lineup
from isotune.schema.problems import MOST_PROBLEMS, ProblemSet
from isotune.schema.table import TableRow
from isotune.schema.trial import Candidate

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
    runs.update(db, record.uid, lineup_count=record.lineup_count + 1)
    return Lineup(
        number=record.lineup_count + 1,
        candidates=[*map(Candidate.model_validate_json, db.sql.scalars(chosen))],
        of_model=True,
        failed=sorted(each.number for each in listed if each.default_trial and not each.row),
    )
