"""`activeDeadlineSeconds` under `isotune run`: it stops the run as Ctrl-C would."""

import os
import signal
from typing import Self


class Deadline:
    def __init__(self, seconds: int | None) -> None:
        self._seconds = seconds or 0
        self.passed = False

    def __enter__(self) -> Self:
        self._before = signal.signal(signal.SIGALRM, self._expire)
        signal.alarm(self._seconds)
        return self

    def __exit__(self, *_: object) -> None:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, self._before)

    def _expire(self, *_: object) -> None:
        self.passed = True
        os.kill(os.getpid(), signal.SIGINT)
