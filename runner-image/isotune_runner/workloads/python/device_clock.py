"""Times a function's calls on its GPU's clock, which leaves out Python's dispatch."""

import functools
import statistics
from collections.abc import Callable
from dataclasses import dataclass

from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.trial import Outcome
from isotune_runner.devices.monitor import CallTimer, Monitor
from isotune_runner.errors import CandidateError

WAITS = (
    "the function waits for the GPU, so the device's clock can't time it. .item(), .cpu(), "
    "synchronize(), CUDA_LAUNCH_BLOCKING and about a thousand launches in one call all do that. "
    "Take the wait out, or set measurement.clock: wall"
)
_NO_WORK = (
    "the function gave its GPU no work to time; if that is meant, set measurement.clock: wall"
)
# An allocator that has to grow may wait once.
_TRIES = 3
# In seconds. Even an empty kernel takes longer.
_LEAST_WORK = 3e-7
_DOUBTFUL, _READINGS_IN_DOUBT = 5e-6, 32

Step = Callable[[], object]


@dataclass(frozen=True)
class ClockReadings:
    """In seconds for one call."""

    wall: float
    device: float | None
    """None if the function waits for the device."""
    sees_all_streams: bool

    def warnings(self, clock: str) -> list[CodedWarning]:
        if clock == "device" and not self.sees_all_streams:
            text = (
                "This driver is older than 555, so the device's clock counts work on another "
                "stream only if that stream waits for the default one, and is waited for by it."
            )
            return [CodedWarning(text, WarningCode.UNTIMED_WORK)]
        if (
            clock == "wall"
            and self.device is not None
            and _LEAST_WORK < self.device < self.wall / 2
        ):
            text = (
                f"The default configuration keeps the GPU busy for only {self.device * 1e6:.3g} µs "
                f"of a call's {self.wall * 1e6:.3g} µs, so these times are mostly Python's "
                "dispatch. To leave that out, set measurement.clock: device."
            )
            return [CodedWarning(text, WarningCode.MOSTLY_DISPATCH)]
        return []


class DeviceClock:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    @functools.cached_property
    def timer(self) -> CallTimer:
        make = self._monitor.call_timer()
        if not (make and self._monitor.is_open()):
            raise CandidateError(Outcome.DEVICE_UNUSED, _NO_WORK)
        return make()

    def attempt(self, get_ready: Step, call: Step) -> float | None:
        """None if the function keeps waiting for the device."""
        for _ in range(_TRIES):
            get_ready()
            if (seconds := self.timer.time_call(call)) is not None:
                return seconds
        return None

    def read(self, get_ready: Step, call: Step) -> float:
        if (seconds := self.attempt(get_ready, call)) is None:
            raise CandidateError(Outcome.LAUNCH_FAILED, WAITS)
        return seconds

    def require_work(self, get_ready: Step, call: Step) -> None:
        """A function that computes on the host would take no time at all, and win."""
        if self.read(get_ready, call) < _DOUBTFUL:
            readings = [self.read(get_ready, call) for _ in range(_READINGS_IN_DOUBT)]
            if statistics.fmean(readings) < _LEAST_WORK:
                raise CandidateError(Outcome.DEVICE_UNUSED, _NO_WORK)
