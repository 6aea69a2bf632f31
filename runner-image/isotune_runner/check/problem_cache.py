"""Keeps the problems that were used last on disk, so that each is seldom made twice."""

import asyncio
import contextlib
import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class ProblemFile:
    path: Path
    """Never used for another problem, since the worker knows the one it holds by this."""
    made: bool = False
    answered: bool = False
    users: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class ProblemFiles:
    def __init__(self, folder: Path, most_bytes: int = 2**29, most_files: int = 64) -> None:
        self._folder, self._most_bytes, self._most_files = folder, most_bytes, most_files
        self._files: dict[Hashable, ProblemFile] = {}
        self._numbers = itertools.count()

    @contextlib.contextmanager
    def using(self, identity: Hashable) -> Iterator[ProblemFile]:
        """Those in use and the latest are kept, whatever their size."""
        file = self._files.pop(identity, None)
        file = file or ProblemFile(self._folder / f"problem-{next(self._numbers)}")
        self._files[identity] = file
        file.users += 1
        try:
            yield file
        finally:
            file.users -= 1
            self._trim()

    def _trim(self) -> None:
        sizes = {key: f.path.stat().st_size if f.made else 0 for key, f in self._files.items()}
        for identity, file in list(self._files.items())[:-1]:
            if len(sizes) <= self._most_files and sum(sizes.values()) <= self._most_bytes:
                break
            if not file.users:
                file.path.unlink(missing_ok=True)
                del self._files[identity], sizes[identity]
