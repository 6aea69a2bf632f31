"""Whether a GPU ran slower than it should have, and why."""

import time
from collections import Counter
from collections.abc import Callable

from pydantic import JsonValue

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda.nvml import Gpu

_IDLE = 0x1
_REJECTED = {
    0x8: "hardware slowdown",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}
# The rest are harmless: idle, and clocks that an administrator or a display has set.
_RECORDED = {0x4: "power cap", 0x10: "sync boost", 0x200: "board limit", 0x400: "reliability"}
_SLOW_SHARE = 0.75
# A slowdown that outlasts so many stretches is how this GPU runs, and waiting would yield nothing.
_MOST_REJECTIONS = 2
# In seconds. Clocks take about three to settle from idle.
_LONGEST_RISE, _LONGEST_PAUSE = 3.0, 1.0
_LONGEST_THROTTLE, _NAP = 3.0, 0.05

# For each GPU, and not for each guard: every run of a command has a guard of its own.
_throttled_in_a_row = Counter[str]()


class Clocks:
    def __init__(self, gpu: Gpu, device: DeviceInfo) -> None:
        self._gpu, self._uuid = gpu, device.id
        # Not NVML's default application clock, which on a T4 is 585 MHz of 1,590.
        self._rated = device.top_clock or gpu.top_clock()
        self._stays_slow = False
        self._first_reference: tuple[float, float] | None = None
        """The reference kernel's first time, and the clock's share of its rating then."""
        self.reset()

    def reset(self) -> None:
        self._lowest: int | None = None
        self._reasons: int | None = None
        self.drift: float | None = None
        """By what share the reference kernel now takes longer than it first did."""
        self._accepted = 0
        """The reasons that stood during stretches that count."""

    def outwait_throttle(self) -> None:
        """A stretch may last a millisecond, so a count alone would call any throttle lasting."""
        if not 0 < _throttled_in_a_row[self._uuid] <= _MOST_REJECTIONS:
            return
        end = time.monotonic() + _LONGEST_THROTTLE / _MOST_REJECTIONS
        while _names(self._gpu.clock_reasons(), _REJECTED) and time.monotonic() < end:
            time.sleep(_NAP)

    def raise_from_idle(self, work: Callable[[], object]) -> None:
        """Keeps the GPU busy until its clock is up, or it is clear that it will stay down."""
        start = risen = time.monotonic()
        highest = 0
        while self._is_slow(clock := self._gpu.clock()):
            if clock and clock > highest:
                highest, risen = clock, time.monotonic()
            end = min(start + _LONGEST_RISE, risen + _LONGEST_PAUSE)
            if self._stays_slow or time.monotonic() > end:
                self._stays_slow = True
                return
            work()
        self._stays_slow = False

    def after_stretch(self) -> str | None:
        reasons, clock = self._gpu.clock_reasons(), self._gpu.clock()
        if reasons is not None:
            self._reasons = (self._reasons or 0) | reasons
        throttles = _names(reasons, _REJECTED)
        _throttled_in_a_row[self._uuid] = _throttled_in_a_row[self._uuid] + 1 if throttles else 0
        if 0 < _throttled_in_a_row[self._uuid] <= _MOST_REJECTIONS:
            return f"the GPU was throttled: {', '.join(throttles)}"
        self._accepted |= reasons or 0
        # A clock that has dropped to idle, as after a command, says nothing of the work before.
        dozing = (reasons or 0) & _IDLE and self._is_slow(clock) and not self._stays_slow
        if clock and not dozing:
            self._lowest = min(clock, self._lowest or clock)
        return None

    def note_reference(self, seconds: float) -> None:
        self._first_reference = self._first_reference or (seconds, self._share() or 1.0)
        self.drift = seconds / self._first_reference[0] - 1

    def speed(self) -> float:
        """By the clock, or by the reference kernel if that shows a slowdown that NVML does not."""
        speeds = [self._share()]
        if self._first_reference and self.drift is not None:
            speeds.append(self._first_reference[1] / (1 + self.drift))
        return min(filter(None, speeds), default=1.0)

    def _share(self) -> float | None:
        return self._lowest / self._rated if self._lowest and self._rated else None

    @property
    def reasons_known(self) -> bool:
        return self._reasons is not None

    def caveat(self) -> str:
        """For timings that count although the GPU was slow."""
        throttles = ", ".join(_names(self._accepted, _REJECTED))
        if self._is_slow(self._lowest):
            why = throttles or ", ".join(_names(self._accepted, _RECORDED))
            slow = f"the GPU's clock stayed low, at {self._lowest} of {self._rated} MHz"
            return f"{slow}, with {why}" if why else slow
        if self.drift and self.drift > 1 / _SLOW_SHARE - 1:
            return f"the GPU slowed down: a fixed kernel took {1 + self.drift:.1f} times as long"
        return f"the GPU stayed throttled: {throttles}" if throttles else ""

    def evidence(self) -> dict[str, JsonValue]:
        watts = self._gpu.watts()
        return {
            "referenceDrift": None if self.drift is None else round(self.drift, 4),
            "clockMHz": self._lowest,
            "defaultClockMHz": self._rated,
            "clockReasons": [*_names(self._reasons, _REJECTED | _RECORDED)] or None,
            "celsius": self._gpu.celsius(),
            "watts": watts and round(watts),
        }

    def _is_slow(self, clock: int | None) -> bool:
        return bool(clock and self._rated and clock < _SLOW_SHARE * self._rated)


def _names(reasons: int | None, table: dict[int, str]) -> list[str]:
    return [name for bit, name in table.items() if bit & (reasons or 0)]
