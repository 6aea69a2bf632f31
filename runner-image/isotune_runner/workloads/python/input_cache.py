"""Inputs and right answers, in files, so that they outlast a worker and take none of its memory."""

import hashlib
import json
import pickle
from pathlib import Path

from isotune.schema.trial import Parameters
from isotune_runner.workloads.python.snapshots import Snapshot

_PROBLEMS_KEPT = 4


class InputCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def has(self, shape: Parameters, name: str, parameters: Parameters) -> bool:
        return self._file(shape, name, parameters).exists()

    def get(self, shape: Parameters, name: str, parameters: Parameters) -> Snapshot | None:
        """`shape` holds the parameters that the inputs depend on, `parameters` any others."""
        file = self._file(shape, name, parameters)
        if not file.exists():
            return None
        file.parent.touch()
        with file.open("rb") as stream:
            found: Snapshot = pickle.load(stream)
        return found

    def put(self, shape: Parameters, name: str, parameters: Parameters, what: Snapshot) -> None:
        file = self._file(shape, name, parameters)
        file.parent.mkdir(exist_ok=True)
        # The worker may be killed at any moment.
        with (partial := self._folder / "partial").open("wb") as stream:
            pickle.dump(what, stream, pickle.HIGHEST_PROTOCOL)
        for other in file.parent.glob(f"{name}-*"):
            other.unlink()
        partial.rename(file)
        others = [each for each in self._folder.iterdir() if each != file.parent]
        # Answers go with their inputs, which might be made differently the next time.
        for old in sorted(others, key=lambda each: -each.stat().st_mtime)[_PROBLEMS_KEPT - 1 :]:
            for each in sorted(old.iterdir()):
                each.unlink()
            old.rmdir()

    def _file(self, shape: Parameters, name: str, parameters: Parameters) -> Path:
        return self._folder / _digest(shape) / f"{name}-{_digest(parameters)}"


def _digest(parameters: Parameters) -> str:
    return hashlib.sha256(json.dumps(parameters, sort_keys=True).encode()).hexdigest()[:32]
