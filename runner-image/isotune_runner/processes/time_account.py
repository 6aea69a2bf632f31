"""Adds up where a runner's time goes."""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Literal

from isotune.schema.time_spent import TimeSpent

Activity = Literal["starting", "searching", "building", "timing"]


class TimeAccount:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._since = clock, clock()
        self._under_way: Counter[Activity] = Counter()
        self._seconds: defaultdict[str, float] = defaultdict(float)
        self._waits = False

    @contextlib.contextmanager
    def doing(self, activity: Activity) -> Iterator[None]:
        """Several at once, of one kind, count once."""
        self._settle()
        self._under_way[activity] += 1
        try:
            yield
        finally:
            self._settle()
            self._under_way[activity] -= 1

    def add_build(self, seconds: float) -> None:
        self._seconds["compiling"] += seconds

    def wait_for_quiet(self, waits: bool) -> None:
        """Meanwhile the device is neither timing nor short of builds."""
        self._settle()
        self._waits = waits

    def totals(self) -> TimeSpent:
        self._settle()
        return TimeSpent(**{name: round(each, 3) for name, each in self._seconds.items()})

    def _settle(self) -> None:
        now = self._clock()
        active: set[str] = set(+self._under_way)
        if "starting" in active:
            active = {"starting"}
        elif self._waits:
            active.discard("timing")
        elif active and "timing" not in active:
            active.add("starved")
        for name in (*active, "total"):
            self._seconds[name] += now - self._since
        self._since = now
