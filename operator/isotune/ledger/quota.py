"""How much each namespace's runs have stored, the deleted ones that are still kept included."""

from sqlalchemy import bindparam, func, select

from isotune.ledger.database import Transaction
from isotune.ledger.tables import namespaces, runs

_BYTES = runs.c.manifest_bytes + runs.c.trial_bytes
_NAMED = namespaces.c.name == bindparam("which")
_USED = select(namespaces.c.stored_bytes).where(_NAMED)
_CHARGE = (
    namespaces.update()
    .where(_NAMED)
    .values(stored_bytes=namespaces.c.stored_bytes + bindparam("size"))
)


class OverQuota(Exception):
    pass


def used(db: Transaction, namespace: str) -> int:
    return int(db.sql.scalar(_USED, {"which": namespace}) or 0)


def charge(db: Transaction, namespace: str, size: int) -> None:
    if not db.sql.execute(_CHARGE, {"which": namespace, "size": size}).rowcount:
        db.sql.execute(namespaces.insert(), {"name": namespace, "stored_bytes": size})


def delete_run(db: Transaction, uid: str) -> None:
    """Deletes all its rows, and gives their bytes back to its namespace."""
    gone = runs.delete().where(runs.c.uid == uid).returning(runs.c.namespace, _BYTES)
    for namespace, size in db.sql.execute(gone).all():
        charge(db, namespace, -size)


def by_namespace(db: Transaction) -> list[tuple[str, int, int]]:
    """Each with its bytes, and those of its deleted runs. The largest comes first."""
    deleted = func.sum(_BYTES).filter(runs.c.deleted_at.is_not(None))
    query = select(runs.c.namespace, func.sum(_BYTES), deleted).group_by(runs.c.namespace)
    found = [(name, int(size), int(gone or 0)) for name, size, gone in db.sql.execute(query)]
    return sorted(found, key=lambda each: -each[1])
