"""How large the ledger is, and how far it can still grow."""

import os
from dataclasses import dataclass

from sqlalchemy import func, select

from isotune.ledger.database import StorageError, Transaction


@dataclass(frozen=True)
class DiskUsage:
    """In bytes. PostgreSQL doesn't tell its clients about its disk."""

    size: int
    free: int | None = None
    capacity: int | None = None


def measure(db: Transaction) -> DiskUsage:
    if db.sql.dialect.name == "postgresql":
        return DiskUsage(
            db.sql.execute(select(func.pg_database_size(func.current_database()))).scalar_one()
        )
    page, pages, unused = (
        db.sql.exec_driver_sql(f"PRAGMA {name}").scalar_one()
        for name in ("page_size", "page_count", "freelist_count")
    )
    try:
        volume = os.statvfs(db.sql.engine.url.database or "")
    except OSError as error:
        raise StorageError(f"can't measure the ledger's volume: {error}") from error
    # The file never shrinks, but the pages of removed runs are used again.
    return DiskUsage(
        size=(pages - unused) * page,
        free=volume.f_bavail * volume.f_frsize + unused * page,
        capacity=volume.f_blocks * volume.f_frsize,
    )
