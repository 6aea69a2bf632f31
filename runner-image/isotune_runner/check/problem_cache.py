"""Keeps the problems that were used last on disk, so that each is seldom made twice.

There they outlast a worker, and take none of its memory.
"""

import asyncio
import contextlib
import itertools
import os
import pickle
import shutil
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from isotune_runner.errors import Unavailable

_MOST_BYTES, _MOST_FILES = 2**29, 64
_MOST_FOR_MANY = 2**33


@dataclass
class ProblemFile:
    path: Path
    """Never used for another problem, since the worker knows the one it holds by this. A problem
    in several parts adds a suffix for each."""
    made: bool = False
    answered: bool = False
    users: int = 0
    size: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def measure(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # Another user is still writing it.
            self.size = sum(each.stat().st_size for each in self.parts())

    def parts(self) -> list[Path]:
        names = os.listdir(self.path.parent)  # noqa: PTH208 (paths of thousands cost milliseconds)
        return [self.path.parent / e for e in names if e.partition(".")[0] == self.path.name]


class ProblemCache:
    def __init__(
        self,
        folder: Path,
        most_bytes: int = _MOST_BYTES,
        most_files: int = _MOST_FILES,
        fewest: int = 1,
    ) -> None:
        self._fewest = fewest
        self._folder, self._most_bytes, self._most_files = folder, most_bytes, most_files
        self._files: dict[Hashable, ProblemFile] = {}
        self._numbers = itertools.count()

    @classmethod
    def for_run(cls, folder: Path, problems: int, fewest: int = 1) -> Self:
        """A search over several problems keeps coming back to each, so it gets room for them."""
        if problems == 1:
            return cls(folder, fewest=fewest)
        room = min(shutil.disk_usage(folder).free // 4, _MOST_FOR_MANY)
        return cls(folder, max(room, _MOST_BYTES), _MOST_FILES + problems, fewest)

    @contextlib.contextmanager
    def using(self, identity: Hashable) -> Iterator[ProblemFile]:
        """Those in use and the `fewest` latest are kept, whatever their size."""
        file = self._files.pop(identity, None)
        file = file or ProblemFile(self._folder / f"problem-{next(self._numbers)}")
        self._files[identity] = file
        file.users += 1
        try:
            yield file
        finally:
            for used in (each for each in self._files.values() if each.users):
                used.measure()
            file.users -= 1
            self._trim()

    def _trim(self) -> None:
        for identity, file in list(self._files.items())[: -self._fewest]:
            size = sum(each.size for each in self._files.values())
            if len(self._files) <= self._most_files and size <= self._most_bytes:
                break
            if not file.users:
                for part in self._files.pop(identity).parts():
                    part.unlink()


def save(problem: object, file: Path) -> None:
    """Whole or not at all, as its process may be killed at any moment."""
    try:
        with (partial := file.with_suffix(".partial")).open("wb") as stream:
            pickle.dump(problem, stream, pickle.HIGHEST_PROTOCOL)
        partial.rename(file)
    except OSError as error:
        advice = "give the folder for temporary files more room, or set TMPDIR"
        raise Unavailable(f"the inputs can't be stored ({error.strerror}); {advice}") from None


def load(file: Path) -> Any:
    with file.open("rb") as stream:
        return pickle.load(stream)
