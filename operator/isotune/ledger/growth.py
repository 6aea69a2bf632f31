"""Gives a local run a larger space, and keeps its trials."""

from sqlalchemy import select, union_all

from isotune.ledger import runs
from isotune.ledger.database import Transaction
from isotune.ledger.tables import claims, manifests, trials
from isotune.protocol.messages import Definition
from isotune.schema.trial import Candidate


def taken(db: Transaction, run: str) -> list[Candidate]:
    """Those that are tried or claimed."""
    parts = (select(each.c.candidate).where(each.c.run == run) for each in (trials, claims))
    return [Candidate.model_validate_json(text) for text in db.sql.scalars(union_all(*parts))]


def redefine(db: Transaction, run: str, definition: Definition) -> None:
    """Call `runs.revise` next, which starts a finished run again."""
    text = definition.model_dump_json()
    db.sql.execute(manifests.update().where(manifests.c.run == run).values(definition=text))
    runs.update(db, run, exhausted=False, updated_at=runs.get(db, run).updated_at)
