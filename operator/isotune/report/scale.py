"""Places values between 0 and 1, and chooses round ticks. Charts, bars and thinning share it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Below this ratio of the ends, a logarithmic axis looks linear and has no round ticks.
_LEAST_RATIO = 8
_LARGEST = 1e300


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    log: bool = False

    @classmethod
    def around(cls, values: ArrayLike) -> "Scale":
        """With a margin, and logarithmic if the values are positive and far apart."""
        bounded = np.clip(values, -_LARGEST, _LARGEST)
        low, high = float(bounded.min()), float(bounded.max())
        if low > 1 / _LARGEST and high >= _LEAST_RATIO * low:
            room = min(math.exp(0.05 * (math.log(high) - math.log(low))), 10)
            return cls(low / room, high * room, log=True)
        room = max(0.06 * (high - low), 1e-5 * abs(high)) if high > low else 0.05 * abs(high)
        room = room if room > 1 / _LARGEST else 1
        return cls(low - room, high + room)

    def places(self, values: ArrayLike) -> NDArray[np.float64]:
        inside = np.clip(np.asarray(values, float), self.low, self.high)
        if self.log:
            start = math.log(self.low)
            return np.asarray((np.log(inside) - start) / (math.log(self.high) - start))
        return np.asarray((inside - self.low) / (self.high - self.low))

    def place(self, value: float) -> float:
        return round(float(self.places(value)), 4)

    def ticks(self, most: int) -> list[float]:
        return self._decades(most) if self.log else self._steps(most)

    def labelled(self, ticks: Iterable[float], text: Callable[[float], str]) -> dict[float, str]:
        return {self.place(each): text(each) for each in ticks}

    def _steps(self, most: int) -> list[float]:
        least = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * each for each in (1, 2, 5, 10, 20) if power * each >= least)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [each * step for each in range(first, last + 1)]

    def _decades(self, most: int) -> list[float]:
        powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for leads in ((1, 2, 5), (1, 3), (1,)):
            every = (lead * 10.0**power for power in powers for lead in leads)
            found = [each for each in every if self.low <= each <= self.high]
            if len(found) <= most:
                return found
        return found[:: math.ceil(len(found) / most)]
