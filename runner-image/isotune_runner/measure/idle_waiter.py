"""What `Strict` does about a spoiled attempt: it waits for a quiet device, and tries again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from isotune.schema.spec import IsolationPolicy
from isotune_runner.errors import NotExclusive
from isotune_runner.measure.timing import GuardReport, Timing

# So many attempts may fail on a device that looks quiet, before the trial is given up.
_ATTEMPTS = 4
_BETWEEN_LOOKS = 0.2


@dataclass
class IdleWaiter:
    """For one trial, or for one hold-up in the finals. It lives in the runner's main process."""

    look: Callable[[], Awaitable[str | None]]
    """Calls `Guard.look`, wherever the guard is."""
    timeout: float
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
    on_wait: Callable[[str | None], None] = lambda seen: None
    """As `ExecutorContext.on_wait`."""
    waited: float = 0.0
    seen: str = ""
    _since: float | None = None
    _unexplained: int = 0

    async def wait(self) -> bool:
        """After a spoiled attempt, tells whether to make another. May raise `NotExclusive`."""
        start, was_busy = self.clock(), False
        self._since = start if self._since is None else self._since
        while seen := await self.look():
            self.seen, was_busy = seen, True
            if self.clock() - self._since >= self.timeout:
                raise NotExclusive(seen)
            self.on_wait(seen)
            await self.sleep(_BETWEEN_LOOKS)
        self.on_wait(None)
        self.waited += self.clock() - start
        self._unexplained += not was_busy
        return self._unexplained < _ATTEMPTS


async def retry_until_clean(
    attempt: Callable[[], Awaitable[Timing]], policy: IsolationPolicy, idle_waiter: IdleWaiter
) -> Timing:
    """The first attempt that is not spoiled, or else the last. May raise `NotExclusive`."""
    timing, earlier = await attempt(), GuardReport()
    while policy == "Strict" and timing.watch.spoiled and await idle_waiter.wait():
        lost = earlier.dropped + timing.watch.dropped + len(timing.samples)
        earlier = GuardReport(dropped=lost, seen=timing.watch.seen)
        timing = await attempt()
    last = timing.watch
    watch = replace(
        last,
        dropped=earlier.dropped + last.dropped,
        seen=last.seen if last.spoiled else idle_waiter.seen or last.seen or earlier.seen,
        waited=idle_waiter.waited,
    )
    return replace(timing, watch=watch)
