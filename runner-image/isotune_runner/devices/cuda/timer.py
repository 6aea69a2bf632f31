"""Times work on the GPU's own clock, without the time that the host takes to launch it."""

import ctypes
import functools
import random
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from isotune_runner.devices.cuda.driver import DriverError, checked
from isotune_runner.devices.cuda.driver_library import instruments
from isotune_runner.devices.cuda.timer_tick import tick_of

MOST_HELD_LAUNCHES = 128
"""A launch into a full queue waits. It has room for about a thousand with small arguments."""

# Far longer than queueing takes, and far shorter than a display's watchdog allows.
_HOLD_NANOSECONDS = 250_000_000
_MOST_EXPIRIES = 3
_SWEPT, _LONGEST_SWEPT = 48, 3000
_USUAL_TICK = 1.024e-6


class TimerReading(NamedTuple):
    seconds: float
    host_seconds: float
    """For up to so many of them the GPU may have waited for the host, unless it was held."""


class _Instruments:
    """Our own kernels. The hold keeps the stream waiting until the host writes to pinned memory."""

    def __init__(self, driver: Any, stream: Any) -> None:
        self._driver, self._stream = driver, stream
        self._module = checked(driver.cuModuleLoadData(instruments()))
        self._hold, self._work = (
            checked(driver.cuModuleGetFunction(self._module, name))
            for name in (b"isotune_hold", b"isotune_reference")
        )
        # The hold's two flags, then room for what the other kernel writes.
        self._host = int(checked(driver.cuMemHostAlloc(24, driver.CU_MEMHOSTALLOC_DEVICEMAP)))
        self._flags = (ctypes.c_uint32 * 2).from_address(self._host)
        self._address = int(checked(driver.cuMemHostGetDevicePointer(self._host, 0)))
        self._values = (ctypes.c_uint64 * 2)()
        first = ctypes.addressof(self._values)
        self._places = (ctypes.c_void_p * 2)(first, first + 8)

    def hold(self) -> None:
        """The last one must have ended."""
        self._flags[:] = [0, 0]
        self._launch(self._hold, self._address, _HOLD_NANOSECONDS)

    def work(self, steps: int) -> None:
        """A step takes a few nanoseconds."""
        self._launch(self._work, self._address + 8, steps)

    def _launch(self, function: Any, address: int, amount: int) -> None:
        self._values[:] = [address, amount]
        one_thread, places = (1, 1, 1, 1, 1, 1, 0), ctypes.addressof(self._places)
        checked(self._driver.cuLaunchKernel(function, *one_thread, self._stream, places, 0))

    def release(self) -> None:
        self._flags[0] = 1

    def expired(self) -> bool:
        return bool(self._flags[1])

    def close(self) -> None:
        self._driver.cuMemFreeHost(self._host)
        self._driver.cuModuleUnload(self._module)


class Timer:
    """A stream, and a pair of events."""

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        self.stream, self._start, self._end = self._stream(), self._event(), self._event()
        self._instruments: _Instruments | None = None
        self._expiries = 0
        try:
            self._instruments = _Instruments(driver, self.stream)
        except DriverError as error:
            _warn(f"the kernel that holds the stream did not load: {error}")

    def _stream(self) -> Any:
        blocking = int(self._driver.CUstream_flags.CU_STREAM_DEFAULT)
        return checked(self._driver.cuStreamCreate(blocking))

    def _event(self) -> Any:
        return checked(self._driver.cuEventCreate(int(self._driver.CUevent_flags.CU_EVENT_DEFAULT)))

    def _record_start(self) -> None:
        checked(self._driver.cuEventRecord(self._start, self.stream))

    def _record_end(self) -> None:
        checked(self._driver.cuEventRecord(self._end, self.stream))

    def _between(self, start: Any, end: Any) -> float:
        return 1e-3 * float(checked(self._driver.cuEventElapsedTime(start, end)))

    def time(self, queue: Callable[[], None], *, hold: bool) -> TimerReading:
        """Times what `queue` launches. With `hold` none of it starts until all is queued."""
        driver = self._driver
        held = self._instruments if hold and self._expiries < _MOST_EXPIRIES else None
        if held:
            held.hold()
        try:
            start = time.perf_counter()
            self._record_start()
            queue()
            self._record_end()
            queueing = time.perf_counter() - start
        finally:
            self.release()
        checked(driver.cuEventSynchronize(self._end))
        if held:
            self._expiries = self._expiries + 1 if held.expired() else 0
            if self._expiries == _MOST_EXPIRIES:
                _warn("each launch waits for the GPU, as with CUDA_LAUNCH_BLOCKING or a profiler")
        seconds = self._between(self._start, self._end)
        return TimerReading(seconds, 0.0 if held and not held.expired() else min(queueing, seconds))

    def sweep(self) -> list[float]:
        """Readings of a kernel of many lengths, up to some tens of microseconds."""
        if (kernels := self._instruments) is None:
            return []
        self.time(functools.partial(kernels.work, 1), hold=False)
        lengths = random.Random(0).sample(range(1, _LONGEST_SWEPT), _SWEPT)
        return [self.time(functools.partial(kernels.work, n), hold=True).seconds for n in lengths]

    @functools.cached_property
    def tick(self) -> float:
        return tick_of(self.sweep()) or _USUAL_TICK

    def release(self) -> None:
        if self._instruments:
            self._instruments.release()

    def close(self) -> None:
        if self._instruments:
            self._instruments.close()
        self._instruments = None
        self._driver.cuEventDestroy(self._start)
        self._driver.cuEventDestroy(self._end)
        self._driver.cuStreamDestroy(self.stream)


def _warn(cause: str) -> None:
    print(f"times include the launches' overhead, because {cause}", file=sys.stderr)
