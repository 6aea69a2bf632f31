"""The digests of the files that a run uses, and which of them have changed since."""

import contextlib
import hashlib
import os
from pathlib import Path

from isotune.protocol.provenance import is_system_file
from isotune_runner.build.cache import stamp

# Of a larger file only this much is read at each end. A binary's build ID lies near its start.
_ENDS = 16 * 2**20


class Digests:
    def __init__(self, whole: bool = False) -> None:
        """With `whole`, all of each file counts, however large, unless it is the system's."""
        self._reads_whole = whole
        self.by_path: dict[str, str] = {}
        self.outputs: set[str] = set()
        """The paths that the run itself writes to."""
        self._stamps: dict[str, object] = {}
        self._whole: set[str] = set()
        self._changed: list[str] = []
        self.may_be_incomplete = False
        """Whether a source names a file in a way that only its compiler can follow."""

    def add(self, path: str) -> bytes | None:
        """The file's content, unless it is known already, is an output, or can't be read."""
        if path in self.by_path or path in self.outputs or not os.path.isabs(path):
            return None
        before, content = stamp(path), _read(path)
        if content is not None:
            self.by_path[path] = _digest(content)
            if not is_system_file(path):
                self._stamps[path] = before
                if self._reads_whole and len(content) > 2 * _ENDS:
                    self.add_whole(path)
        return content

    def add_whole(self, path: str) -> None:
        """For weights and libraries, which may change while their files' ends stay the same."""
        self._whole.add(path)
        self._stamps[path], self.by_path[path] = stamp(path), self._digest_of(path)

    def _digest_of(self, path: str) -> str:
        if path in self._whole:
            with contextlib.suppress(OSError), Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return _digest(_read(path) or b"")

    def stamps(self) -> dict[str, object]:
        return dict(self._stamps)

    def changed(self) -> list[str]:
        """Those that have at some time been seen to differ. Cheap enough for every trial."""
        for path, before in [*self._stamps.items()]:
            if (now := stamp(path)) != before:
                self._stamps[path] = now
                if self._digest_of(path) != self.by_path[path]:
                    self._changed.append(path)
                    del self._stamps[path]
        return self._changed


def _read(path: str) -> bytes | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= 2 * _ENDS:
            return file.read()
        start = file.read(_ENDS)
        file.seek(-_ENDS, os.SEEK_END)
        return b"%b%b%d" % (start, file.read(), size)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
