"""How far the timer alone may have put a sample from the truth.

A timer counts in ticks, of about a microsecond on a GPU, so one reading is up to a tick out. Runs
start at any point between two ticks, so those errors average out over many readings.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_FEWEST_TICKS = 200


@dataclass(frozen=True)
class TimerError:
    """In seconds for one run."""

    step: float = 0.0
    """Samples differ only by multiples of this, so no interval may be narrower."""
    margin: float = 0.0
    """The sample is very unlikely to be too long by more."""


class Ticks:
    """Follows the readings of one candidate."""

    def __init__(self, tick: float) -> None:
        self._tick, self._varies = tick, False
        self.error = TimerError()
        """Of the latest sample."""

    def shortest_sample(self, precision: float) -> float:
        """So long that a tick is at most half a percent of it, and a quarter of `precision`."""
        return self._tick * max(_FEWEST_TICKS, 4 / precision)

    def note(self, readings: Sequence[float], runs: int, host_seconds: float) -> None:
        """The readings of a sample of so many runs. `host_seconds` of them may be the host's."""
        # If all readings agree, runs may start in step with the timer, and nothing averages out.
        self._varies |= max(readings) - min(readings) > self._tick / 2
        count = len(readings)
        step, margin = (1, math.sqrt(count)) if self._varies else (count, count)
        self.error = TimerError(
            step * self._tick / runs, (margin * self._tick + host_seconds) / runs
        )
