"""Reads a home that can't be written. SQLite and a migration both write, so they get a copy."""

import contextlib
import fcntl
import os
import sqlite3
import tempfile
from pathlib import Path

from isotune.ledger.engines import StorageError
from isotune.local.store import LocalStore


def open_for_reading(folder: Path) -> LocalStore:
    parts = (folder, folder / "ledger.db", folder / "locks")
    is_read_only = any(os.access(each, os.F_OK) and not os.access(each, os.W_OK) for each in parts)
    return _Copy(folder) if is_read_only else LocalStore(folder)


class _Copy(LocalStore):
    def __init__(self, folder: Path) -> None:
        self._copy = tempfile.TemporaryDirectory(prefix="isotune-")
        try:
            _copy_ledger(folder / "ledger.db", Path(self._copy.name, "ledger.db"))
        except (OSError, sqlite3.Error) as error:
            self._copy.cleanup()
            cause = error.strerror if isinstance(error, OSError) else error
            raise StorageError(f"can't read the runs in {folder}: {cause}") from None
        super().__init__(Path(self._copy.name))
        self._locks = folder / "locks"

    def close(self) -> None:
        super().close()
        self._copy.cleanup()

    def _is_held(self, name: str) -> bool:
        """Its owner may be tuning there."""
        try:
            with self._lock_path(name).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


def _copy_ledger(ledger: Path, copy: Path) -> None:
    if ledger.exists():
        # Without a log, nobody has it open, and SQLite must be told not to make one.
        how = "mode=ro" if Path(f"{ledger}-wal").exists() else "immutable=1"
        with (
            contextlib.closing(sqlite3.connect(f"{ledger.as_uri()}?{how}", uri=True)) as source,
            contextlib.closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
