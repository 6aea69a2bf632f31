"""Pure functions over samples."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

FEWEST_FOR_AN_INTERVAL = 6
"""With fewer, even the least and the greatest hold the median less than 95% of the time."""


@dataclass(frozen=True)
class MedianEstimate:
    median: float
    interval: tuple[float, float] | None

    def is_within(self, precision: float) -> bool:
        if self.interval is None:
            return False
        low, high = self.interval
        return max(self.median - low, high - self.median) <= precision * self.median


def estimate(samples: Sequence[float], step: float = 0.0) -> MedianEstimate:
    """The median, and its 95% interval by order statistics, which assume no distribution.

    Samples that come in steps can agree and yet all be a `step` from the truth.
    """
    ordered = sorted(samples)
    median = statistics.median(ordered)
    if len(ordered) < FEWEST_FOR_AN_INTERVAL:
        return MedianEstimate(median, None)
    rank = _outermost_rank(len(ordered))
    low, high = ordered[rank], ordered[-1 - rank]
    if step:
        # A time stays above zero.
        low, high = min(low, max(median - step, median / 100)), max(high, median + step)
    return MedianEstimate(median, (low, high))


def _outermost_rank(count: int) -> int:
    """The greatest k for which at most k heads in `count` tosses has a chance of 2.5% or less."""
    if count > 1000:
        return math.floor((count - 1.96 * math.sqrt(count) - 1) / 2)
    ways, rank = 1, 0
    while 40 * (ways := ways + math.comb(count, rank + 1)) <= 2**count:
        rank += 1
    return rank
