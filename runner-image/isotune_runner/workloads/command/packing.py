"""Decides when a trial may join others on the device."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from isotune_runner.measure.memory.peaks import Peaks

# So that one large configuration does not hold packing back for the rest of the run.
_PEAKS_REMEMBERED = 16
_LOOK_AGAIN_SECONDS = 1.0

Free = Callable[[], int | None]


@dataclass(eq=False)
class Place:
    """One trial's stay on the device."""

    peaks: Peaks
    alone: bool
    had_company: bool = False
    typical: bool = False
    """Set by its holder, if the trial ran far enough to show what a trial needs."""
    seconds: float = 0.0
    trial_seconds: float = 0.0

    @property
    def concurrency(self) -> float:
        return self.trial_seconds / self.seconds if self.had_company and self.seconds else 1.0


class PackingPolicy:
    """First come, first served. Until one trial has shown what it needs, each runs alone."""

    def __init__(
        self,
        most: int,
        free_on_host: Free,
        free_on_device: Free,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._most, self._clock = most, clock
        self._free = (free_on_host, free_on_device)
        self._free_when_empty: list[int | None] = []
        self._seen: deque[Peaks] = deque(maxlen=_PEAKS_REMEMBERED)
        self._present: list[Place] = []
        self._door, self._departure = asyncio.Lock(), asyncio.Event()
        self._counted_until = clock()

    @contextlib.asynccontextmanager
    async def place(self, peaks: Peaks, *, alone: bool = False) -> AsyncIterator[Place]:
        place = Place(peaks, alone)
        async with self._door:
            while not self._admits(place):
                self._departure.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._departure.wait(), _LOOK_AGAIN_SECONDS)
        if not self._present:
            self._free_when_empty = [free() for free in self._free]
        self._count()
        self._present.append(place)
        for each in self._present:
            each.had_company |= len(self._present) > 1
        try:
            yield place
        finally:
            self._count()
            self._present.remove(place)
            if place.typical:
                self._seen.append(peaks)
            self._departure.set()

    def _admits(self, place: Place) -> bool:
        if not (count := len(self._present)):
            return True
        if count >= self._most or not self._seen or any(p.alone for p in (place, *self._present)):
            return False
        known = [*self._seen, *(each.peaks for each in self._present)]
        needs = (max(each.host for each in known), max(each.device for each in known))
        for need, free, when_empty in zip(needs, self._free, self._free_when_empty, strict=True):
            # Those that are present may not have reached their peak yet.
            if when_empty is not None and need * (count + 1) > when_empty:
                return False
            if (now := free()) is not None and need > now:
                return False
        return True

    def _count(self) -> None:
        now = self._clock()
        elapsed, self._counted_until = now - self._counted_until, now
        for each in self._present:
            each.seconds += elapsed
            each.trial_seconds += elapsed * len(self._present)
