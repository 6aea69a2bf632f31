"""Copies a SQLite ledger while it is in use. A copy of its file could be torn, or lack its log."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from sqlalchemy import URL

from isotune.ledger.database import Ledger, StorageError


def save(ledger: Path, stream: BinaryIO) -> None:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.db")
        _copy(ledger, copy)
        with copy.open("rb") as source:
            shutil.copyfileobj(source, stream)


def save_in(ledger: Path, folder: Path, keep: int) -> Path:
    """Older backups are deleted only once the new one is known to be whole."""
    draft = folder / "unfinished.db"
    try:
        draft.unlink(missing_ok=True)
        _copy(ledger, draft)
        if not _is_whole(draft):
            raise StorageError(f"the copy of {ledger} is damaged; earlier backups are kept")
        made = draft.rename(folder / f"ledger-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db")
    finally:
        draft.unlink(missing_ok=True)
    for old in sorted(folder.glob("ledger-????????T??????Z.db"))[:-keep]:
        old.unlink()
    return made


def restore(stream: BinaryIO, ledger: Path) -> None:
    """Replaces all that `ledger` holds in one transaction, if the backup is whole."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "backup")
        with copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        if not _is_whole(copy):
            raise StorageError("standard input is not a whole backup; the ledger is unchanged")
        Ledger(URL.create("sqlite", database=str(copy))).close()
        if _is_damaged(ledger):
            _replace(copy, ledger)
        else:
            _copy(copy, ledger)


def _is_damaged(path: Path) -> bool:
    """So badly that SQLite can't write over it. One that is only locked is not."""
    if not path.exists():
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            database.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return False


def _replace(source: Path, damaged: Path) -> None:
    """The copy is made first, since a waiting operator that found no file would start a new one."""
    staged = Path(f"{damaged}.restored")
    staged.unlink(missing_ok=True)
    _copy(source, staged)
    aside = f"{damaged}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            Path(f"{damaged}{suffix}").rename(aside + suffix)
    staged.rename(damaged)


def _is_whole(path: Path) -> bool:
    with closing(sqlite3.connect(path)) as database:
        try:
            versions = database.execute("SELECT version_num FROM alembic_version").fetchall()
            (page,) = database.execute("PRAGMA page_size").fetchone()
            sound = database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        except sqlite3.DatabaseError:
            return False
    # SQLite takes what is missing of a last page for zeros.
    return bool(versions) and sound and path.stat().st_size % page == 0


def _copy(source: Path, target: Path) -> None:
    if not source.exists():
        raise StorageError(f"there is no ledger at {source}")
    try:
        with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise StorageError(f"can't copy {source} to {target}: {error}") from None
