"""One parameter's values as numbers in an array.

A value's code is its index among the parameter's values, or the value itself if the parameter is
continuous. A point is a row of codes, one for each parameter.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.schema.expressions import Scalar
from isotune.schema.space import Parameter, whole

Array = NDArray[Any]

_MIXERS = np.random.default_rng(0).integers(2**64, size=4096, dtype=np.uint64) | np.uint64(1)
# Below this, a float holds any integer.
EXACT = 2.0**53
# A stepped real range up to this long is worked out in decimal, value by value.
_TABULATED = 2**14


def fingerprints(points: Array) -> Array:
    """A 64-bit number for each point, so that sets of points are cheap."""
    bits = (points + 0.0).view(np.uint64)
    found: Array = (bits ^ (bits >> np.uint64(32))) @ _MIXERS[: points.shape[1]]
    return found


class Axis:
    def __init__(self, parameter: Parameter) -> None:
        self.parameter = parameter
        self.name = parameter.name
        self.count = parameter.count()
        self.is_range = parameter.values is None
        self.is_log = self.is_range and parameter.scale == "log"
        self.low, self.high = float(parameter.min or 0), float(parameter.max or 0)
        self.step = float(parameter.step or 1)
        self._codes = {repr(value): at for at, value in enumerate(parameter.values or ())}
        self._table: Array | None = None
        if self.count and (not self.is_range or self.count <= _TABULATED):
            values = [parameter.value(at) for at in range(self.count)]
            if all(isinstance(each, int | float) and abs(each) < EXACT for each in values):
                self._table = np.array(values, dtype=float)
            else:
                self._table = np.fromiter(values, dtype=object)

    def is_integral(self) -> bool:
        """Whether it is a range of integers."""
        return bool(self.is_range and self.count) and self.step % 1 == self.low % 1 == 0

    def values(self, codes: Array) -> Array:
        """Floats, or objects where floats can't hold the values."""
        if self._table is not None:
            return self._table[codes.astype(np.intp)]
        if self.count is None:
            return codes
        values = self.low + codes * self.step
        return values if self.is_integral() else _tidy(values)

    def decode(self, code: float) -> Scalar:
        return self.parameter.value(int(code)) if self.count else whole(float(code))

    def encode(self, value: object) -> float | None:
        if not self.is_range:
            return self._codes.get(repr(whole(value)))
        if self.count:
            return self.parameter.index(value)
        return float(value) if self.parameter.allows(value) else None  # type: ignore[arg-type]

    def draw(self, rng: np.random.Generator, count: int, *, evenly: bool = False) -> Array:
        """Codes at random: by the parameter's scale, or else `evenly`."""
        if self.count and (evenly or not self.is_log):
            return rng.integers(self.count, size=count).astype(float)
        return self.at(rng.random(count))

    def at(self, positions: Array) -> Array:
        """The codes of a range at these positions along its scale, from 0 to 1."""
        low, high = self._ends()
        values = low + np.clip(positions, 0, 1) * (high - low)
        values = np.exp(values) if self.is_log else values
        if self.count:
            values = np.floor((values - self.low) / self.step)
        codes: Array = np.clip(
            values, *((0, self.count - 1) if self.count else (self.low, self.high))
        )
        return codes

    def positions(self, codes: Array) -> Array:
        """The inverse of `at`."""
        low, high = self._ends()
        values = self.low + (codes + 0.5) * self.step if self.count else codes
        return ((np.log(values) if self.is_log else values) - low) / (high - low or 1)

    def shares(self, codes: Array) -> Array:
        """How likely `draw` is to give each, up to a factor."""
        if not self.is_log:
            return np.ones(len(codes))
        return np.log1p(self.step / (self.low + codes * self.step))

    def _ends(self) -> tuple[float, float]:
        high = self.low + self.count * self.step if self.count else self.high
        return (np.log(self.low), np.log(high)) if self.is_log else (self.low, high)


def _tidy(values: Array) -> Array:
    """Rounded to 14 digits, so that three steps of 0.1 make 0.3 here too."""
    scale = 10.0 ** (13 - np.floor(np.log10(np.maximum(np.abs(values), 1e-9))))
    tidy: Array = np.round(values * scale) / scale
    return tidy
