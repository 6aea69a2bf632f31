"""Temporary folders that don't pile up when their processes are killed."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "isotune-"
_LOCK = ".isotune-lock"


@contextlib.contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[Path]:
    """A new, empty one. It first removes those beside it whose processes have gone."""
    for lock in Path(parent or tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with contextlib.suppress(OSError):
            _remove_if_abandoned(lock)
    with (
        tempfile.TemporaryDirectory(None, _PREFIX, parent, ignore_cleanup_errors=True) as outer,
        Path(outer, "lock").open("w") as held,
    ):
        # It has its name only once it is locked, so that nobody takes it for abandoned.
        fcntl.flock(held, fcntl.LOCK_EX)
        Path(held.name).rename(Path(outer, _LOCK))
        (folder := Path(outer, "files")).mkdir()
        yield folder


def _remove_if_abandoned(lock: Path) -> None:
    if lock.parent.lstat().st_uid == os.getuid():
        with lock.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(lock.parent)
