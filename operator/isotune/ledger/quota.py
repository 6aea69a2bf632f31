"""How much each namespace's runs have stored, the deleted ones that are still kept included."""

from sqlalchemy import func, select

from isotune.ledger.database import Transaction
from isotune.ledger.tables import runs

_BYTES = func.coalesce(func.sum(runs.c.manifest_bytes + runs.c.trial_bytes), 0)


class OverQuota(Exception):
    pass


def used(db: Transaction, namespace: str) -> int:
    return int(db.sql.execute(select(_BYTES).where(runs.c.namespace == namespace)).scalar_one())


def by_namespace(db: Transaction) -> list[tuple[str, int, int]]:
    """Each with its bytes, and those of its deleted runs. The largest comes first."""
    deleted = func.sum(runs.c.manifest_bytes + runs.c.trial_bytes).filter(
        runs.c.deleted_at.is_not(None)
    )
    query = select(runs.c.namespace, _BYTES, deleted).group_by(runs.c.namespace)
    found = [(name, int(size), int(gone or 0)) for name, size, gone in db.sql.execute(query)]
    return sorted(found, key=lambda each: -each[1])
