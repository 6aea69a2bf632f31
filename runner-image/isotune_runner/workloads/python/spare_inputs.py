"""Inputs that a trial has finished with, kept for the next trial of the same problem."""

from pathlib import Path
from typing import Any

from isotune_runner.workloads.python import snapshots

# They may be on the device, where a candidate could have used the room.
_MOST_BYTES = 2**28


class SpareInputs:
    def __init__(self) -> None:
        self._kept: dict[Path, tuple[tuple[Any, ...], int]] = {}

    def take(self, problem_file: Path) -> tuple[Any, ...]:
        """Empty if there are none. Their contents may be any draw's."""
        return self._kept.pop(problem_file, ((), 0))[0]

    def keep(self, problem_file: Path, inputs: tuple[Any, ...]) -> None:
        leaves = [each for _, each in snapshots.leaves(inputs, "")]
        # A gradient is state that no snapshot has.
        if not snapshots.is_plain(inputs) or any(getattr(e, "requires_grad", 0) for e in leaves):
            return
        self._kept[problem_file] = inputs, sum(getattr(each, "nbytes", 0) for each in leaves)
        while sum(size for _, size in self._kept.values()) > _MOST_BYTES:
            del self._kept[next(iter(self._kept))]
