"""Keeps what a runner's builders have compiled, so that one binary serves many problems."""

import contextlib
import fcntl
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

_Built = TypeVar("_Built")

_MOST_BYTES = 2**29


class Binaries:
    def __init__(self, folder: Path | None = None) -> None:
        """`folder` is the runner's own. With none, nothing is kept."""
        self._folder = folder
        if folder:
            folder.mkdir(exist_ok=True)

    def once(self, inputs: object, build: Callable[[], _Built]) -> _Built:
        """The `repr` of `inputs` has all that can differ within a run.

        A failure is not kept, since it may be the machine's.
        """
        if not self._folder:
            return build()
        path = self._folder / _name(inputs)
        with path.open("a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # Another builder may be making it.
            file.seek(0)
            # It is cut short if that builder was killed, or found the disk full.
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                built: _Built = pickle.loads(file.readall())
                path.touch()
                return built
            built = build()
            with contextlib.suppress(OSError):
                file.truncate(0)
                file.write(pickle.dumps(built))
                _trim(self._folder)
        return built

    def find(self, inputs: object) -> Any:
        """What `once` has kept, or None. It does not wait for a builder."""
        with contextlib.suppress(FileNotFoundError, EOFError, pickle.UnpicklingError):
            if self._folder:
                return pickle.loads((self._folder / _name(inputs)).read_bytes())
        return None


def _name(inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def _trim(folder: Path) -> None:
    """Those that were used last stay."""
    found, size = [(each.stat(), each) for each in folder.iterdir()], 0
    for status, path in sorted(found, key=lambda each: -each[0].st_mtime):
        if (size := size + status.st_size) > _MOST_BYTES:
            path.unlink(missing_ok=True)
