"""Blames a runner's death on what it had on its device."""

import json

from sqlalchemy import select

from isotune.ledger import finals, runners, tables, trials
from isotune.ledger.database import Transaction
from isotune.ledger.runners import Identity
from isotune.ledger.tables import claims
from isotune.protocol.messages import Empty, Marks, Report
from isotune.schema.reasons import Cause, Reason
from isotune.schema.trial import Candidate, Isolation, Outcome, Result


def mark(db: Transaction, who: Identity, marks: Marks) -> Empty:
    if runners.announced(db, who).on_device is not None:
        runners.update(db, who, on_device=json.dumps(marks.keys))
    return Empty()


def record_crash(db: Transaction, run: str, runner: str, cause: Cause) -> bool:
    """For a runner that was not told to stop. Returns whether anything took the blame.

    Repeating it is harmless. A candidate is a suspect after one death, and a trial after two.
    """
    who, runner_rows = Identity(run, runner), tables.runners.c
    marked = db.sql.scalar(
        select(runner_rows.on_device).where(runner_rows.run == run, runner_rows.uid == runner)
    )
    if marked is None:
        return False
    runners.update(db, who, on_device=None, leased_until=None)
    if cause.reason == Reason.Unavailable.name:
        return False  # It has said what it lacked, and no candidate took it down.
    open_and_marked = claims.c.run == run, claims.c.key.in_(json.loads(marked))
    texts = db.sql.scalars(select(claims.c.candidate).where(*open_and_marked)).all()
    for candidate in map(Candidate.model_validate_json, texts):
        if candidate.suspect:
            trials.report(db, who, Report(key=candidate.key, result=_crashed(cause)))
        else:
            text = candidate.model_copy(update={"suspect": True}).model_dump_json()
            claim = claims.update().where(claims.c.run == run, claims.c.key == candidate.key)
            db.sql.execute(claim.values(candidate=text))
    return finals.count_death(db, who) or bool(texts)


def _crashed(cause: Cause) -> Result:
    return Result(
        outcome=Outcome.CRASHED,
        message="two runners died while it was on the device, so it is not tried again\n"
        + cause.message,
        isolation=Isolation(verdict="Unverified", reason="its runner died"),
    )
