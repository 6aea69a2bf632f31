"""Finds the tick of a timer: the step in which its readings come."""

from collections.abc import Sequence
from itertools import pairwise

# A timer may count finely, and yet give most of its readings in coarse steps. Those are its tick.
_MOST_READINGS = 0.7
_NEAR = 1 / 16
_SAME = 5e-10


def tick_of(readings: Sequence[float]) -> float:
    """The longest step of which most readings are multiples. They must be of many lengths."""
    steps = [later - earlier for earlier, later in pairwise(sorted({0.0, *readings}))]
    steps = [each for each in steps if each > _SAME]

    def divides_most(step: float) -> bool:
        near = sum(abs(each / step - round(each / step)) <= _NEAR for each in readings)
        return near >= _MOST_READINGS * len(readings)

    return max(filter(divides_most, steps), default=min(steps, default=0.0))
