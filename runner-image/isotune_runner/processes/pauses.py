"""Lends a device's cores to other processes, and stops those whenever the device is timing."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator


class PausableProcesses:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._paused_at: float | None = None
        self._paused_for = 0.0

    def add(self, group: int) -> None:
        self._groups.add(group)
        if self._paused_at is not None:
            self._signal(signal.SIGSTOP)

    def discard(self, group: int) -> None:
        self._groups.discard(group)

    def clock(self) -> float:
        """Stands still in a pause, so that no build times out for having waited."""
        return (self._paused_at or time.monotonic()) - self._paused_for

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._paused_at = time.monotonic()
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)
            self._paused_for += time.monotonic() - self._paused_at
            self._paused_at = None

    def _signal(self, number: signal.Signals) -> None:
        for group in self._groups:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(group, number)
