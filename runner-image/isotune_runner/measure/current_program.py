"""Which of a worker's programs is on the device, kept where it outlasts the worker."""

import os
from pathlib import Path

_ROOM = 1024


class CurrentProgram:
    def __init__(self, file: Path) -> None:
        self._file = os.open(file, os.O_WRONLY | os.O_CREAT, 0o600)
        self._name: str | None = None

    def set(self, name: str) -> None:
        if name != self._name:
            os.pwrite(self._file, name.encode().ljust(_ROOM, b"\0"), 0)
            self._name = name


def current_program_in(file: Path) -> str:
    return file.read_bytes().rstrip(b"\0").decode(errors="replace")
