"""A deleted run's rows stay for a while, for a warm start or for an administrator to recover."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select

from isotune.ledger import quota
from isotune.ledger.database import Transaction
from isotune.ledger.tables import runs


@dataclass(frozen=True)
class StoredRun:
    uid: str
    namespace: str
    name: str
    trials: int
    deleted_at: float | None


def kept(db: Transaction) -> list[StoredRun]:
    """Every run, oldest first."""
    columns = runs.c.uid, runs.c.namespace, runs.c.name, runs.c.trial_count, runs.c.deleted_at
    return [StoredRun(*row) for row in db.sql.execute(select(*columns).order_by(runs.c.created_at))]


def mark_deleted(db: Transaction, uid: str) -> None:
    """The first mark stands."""
    unmarked = runs.update().where(runs.c.uid == uid, runs.c.deleted_at.is_(None))
    db.sql.execute(unmarked.values(deleted_at=db.now))


def mark_present(db: Transaction, uids: Collection[str]) -> None:
    db.sql.execute(runs.update().where(runs.c.uid.in_(uids)).values(deleted_at=None))


def remove_one(db: Transaction, /, period: float, **which: str) -> str | None:
    """Removes a run that was deleted `period` seconds ago or more, and returns its UID.

    One in each transaction, so that runners' reports never wait for long.
    """
    due = select(runs.c.uid).where(runs.c.deleted_at <= db.now - period).filter_by(**which)
    if (uid := db.sql.scalar(due.limit(1))) is None:
        return None
    quota.delete_run(db, uid)
    return str(uid)
