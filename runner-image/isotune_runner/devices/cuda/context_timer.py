"""Times whatever a user's libraries queue in their context, on any stream."""

import statistics
from collections.abc import Callable
from typing import Any

from isotune.schema.trial import Outcome
from isotune_runner.devices.cuda.driver import checked, failing_as, start_driver
from isotune_runner.devices.cuda.timer import Timer

_FIRST_TO_JOIN_STREAMS = 12050
_EMPTY_READINGS = 32


class ContextTimer(Timer):
    """It holds the default stream, which PyTorch and CuPy use, and makes all others wait for it."""

    def __init__(self) -> None:
        driver = start_driver()
        with failing_as(driver, Outcome.CRASHED, "starting the timer"):
            self._context = checked(driver.cuDevicePrimaryCtxRetain(0))
            checked(driver.cuCtxSetCurrent(self._context))
            super().__init__(driver)
            self.sees_all_streams = checked(driver.cuDriverGetVersion()) >= _FIRST_TO_JOIN_STREAMS
            self._released, self._all_work, self._joined = (self._event() for _ in range(3))
            self._slack = 2 * self.tick
            empty = [self._read(lambda: None) or (0.0, 0.0) for _ in range(_EMPTY_READINGS)]
        self._events_cost, self._join_cost = map(statistics.fmean, zip(*empty, strict=True))

    def time_call(self, call: Callable[[], object]) -> float | None:
        with failing_as(self._driver, Outcome.CRASHED, "timing the call"):
            if (reading := self._read(call)) is None:
                return None
        own, others = reading[0] - self._events_cost, reading[1] - self._join_cost
        # Joining takes a varying time even if no other stream has work.
        return own + (others if others > self._join_cost + self._slack else 0.0)

    def _read(self, call: Callable[[], Any]) -> tuple[float, float] | None:
        """The seconds until the default stream's work ended, and from then until all had."""
        self._expiries = 0
        seconds, beyond = self.time(call, hold=True).seconds, 0.0
        if self.sees_all_streams:
            checked(self._driver.cuEventSynchronize(self._joined))
            beyond = self._between(self._end, self._joined)
        return (seconds, beyond) if self._instruments and not self._expiries else None

    def _stream(self) -> Any:
        return self._driver.CUstream(0)

    def _record_start(self) -> None:
        if self.sees_all_streams:
            checked(self._driver.cuEventRecord(self._released, self.stream))
            checked(self._driver.cuCtxWaitEvent(self._context, self._released))
        super()._record_start()

    def _record_end(self) -> None:
        super()._record_end()
        if self.sees_all_streams:
            checked(self._driver.cuCtxRecordEvent(self._context, self._all_work))
            checked(self._driver.cuStreamWaitEvent(self.stream, self._all_work, 0))
            checked(self._driver.cuEventRecord(self._joined, self.stream))
