"""Runs a candidate until its time has stopped falling."""

import statistics
import time
from collections.abc import Callable, Sequence

from isotune_runner.measure.timed_call import TimedCall

_MOST_DISCARDED = 10
_LEAST_GAIN = 0.005
# The first window and the limit, in seconds. A GPU's clocks may take 3 s to settle from idle.
_WAKING = {True: (0.01, 0.3), False: (0.05, 3.0)}


def steady(samples: Sequence[float], precision: float) -> list[float]:
    """Without the leading samples that were each slower than the next."""
    first, last = 0, min(len(samples) - 1, _MOST_DISCARDED)
    while first < last and samples[first + 1] < samples[first] * (1 - precision):
        first += 1
    return list(samples[first:])


def run_for(
    timed_call: TimedCall, seconds: float, clock: Callable[[], float] = time.monotonic
) -> float:
    """Returns the median of its samples, of which there is at least one."""
    end, samples = clock() + seconds, list[float]()
    while not samples or clock() < end:
        timed_call.get_ready()
        samples.append(timed_call.sample())
    return statistics.median(samples)


def wake(
    timed_call: TimedCall,
    on_host: bool,
    allowance: float,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """For a device that has been idle. Windows double, as a slow ramp hides between neighbours."""
    window, limit = _WAKING[on_host]
    end = clock() + min(limit, allowance)
    earlier = run_for(timed_call, window, clock)
    while (left := end - clock()) > earlier:
        window = min(2 * window, left)
        later = run_for(timed_call, window, clock)
        if later > earlier * (1 - _LEAST_GAIN):
            return
        earlier = later
