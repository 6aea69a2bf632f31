"""Finds out, from a reference alone, how much of its inputs' error reaches each element it gives.

The reference is run on inputs whose floats are each a little larger or smaller, at random. An
element that is a sum then moves by the size of its terms, however much they cancel. One that is a
mask's constant does not move at all.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Reference = Callable[[Arrays], Arrays | None]
"""The answers when those inputs are replaced, or None if it can't take them."""

LONG_SUM = 2**16
"""From so many inputs to each output, the rounding of a float32 sum can hide whole terms."""
FEW = 64
"""An output with fewer elements says little about what is typical of it."""

# After one, two and three runs, an element's own figure may by chance be so many times too small,
# for one element in ten billion. It is raised towards its neighbours' by at most as much.
_UNDERESTIMATE = (6000.0, 170.0, 31.0)
_ENOUGH_SECONDS = 2.0
_ONE_IN = 16
_LOOKED_AT = 2**14


@dataclass(frozen=True)
class Sensitivity:
    terms: Array | float = 0.0
    """For each element, the root of the sum of the squares of what each input adds to it."""
    hidden: float = 0.0
    """The size of values that may cancel unseen, such as the 1 in `1 + tanh(x)`."""
    is_sum: bool = False
    """Whether most elements owe something to each of many inputs."""
    drop: float = 0.0
    """In a long sum, how much it falls when some inputs are halved, beside a plain sum's fall."""


def measure(
    reference: Reference, inputs: Arrays, answers: Arrays, step: float
) -> dict[str, Sensitivity]:
    """`step` is the share by which inputs are moved. It must be several roundings of each type."""
    moved = {name: each for name, each in inputs.items() if _can_move(each)}
    rng, end = np.random.default_rng(0), time.monotonic() + _ENOUGH_SECONDS

    def changes(factor: Callable[[int], Array]) -> Arrays | None:
        found = reference({name: _scaled(each, factor(each.size)) for name, each in moved.items()})
        if found is None or any(np.shape(found.get(n, ())) != v.shape for n, v in answers.items()):
            return None
        return {name: _finite(found[name] - right) for name, right in answers.items()}

    def either_way(size: int) -> Array:
        bits = np.unpackbits(np.frombuffer(rng.bytes(-(-size // 8)), np.uint8), count=size)
        return bits * np.float32(2 * step) + np.float32(1 - step)

    def one_in_16(size: int) -> Array:
        factors = np.float32(0.5) if is_long else either_way(size)
        return np.where(rng.integers(0, _ONE_IN, size, "u1") == 0, factors, np.float32(1))

    largest = max((each.size for each in moved.values()), default=0)
    is_long = largest >= LONG_SUM * max(each.size for each in answers.values())
    with np.errstate(all="ignore"):
        runs, totals = 0, dict[str, Array]()
        while moved and runs < len(_UNDERESTIMATE) and not (runs and time.monotonic() > end):
            if (found := changes(either_way)) is None:
                break
            for name, each in found.items():
                totals[name] = np.hypot(totals[name], abs(each)) if runs else abs(each)
            runs += 1
        if not runs:
            return {name: _unknown(right) for name, right in answers.items()}

        some = changes(one_in_16)
        all_moved = not any(each.size > 1 for name, each in inputs.items() if name not in moved)
        result = {}
        for name, right in answers.items():
            own = _finite(totals[name] / (step * runs**0.5))
            if not own.any():
                result[name] = _unknown(right)
                continue
            partial = some[name] / (0.5 if is_long else step) if some else np.zeros_like(own)
            low, high = _quantiles(own, (0.25, 0.9))
            result[name] = Sensitivity(
                _evened(own, _finite(abs(right)), _UNDERESTIMATE[runs - 1]),
                # Whole numbers are not moved, so sums of those may cancel unseen too.
                hidden=max(min(high, 1.0), 0.0 if all_moved else 4 * low),
                is_sum=_is_sum(own, partial) or (own.size < FEW and largest >= _ONE_IN * own.size),
                drop=_drop(right, own, partial) if is_long else 0.0,
            )
        return result


def typical(values: Array, quantile: float) -> float:
    """Of the magnitudes that occur. Each counts once, so a mask's constant does not decide it."""
    return _quantiles(np.unique(_finite(abs(_some(values)))), [quantile])[0]


def _unknown(right: Array) -> Sensitivity:
    return Sensitivity(hidden=2 * typical(right, 0.5))


def _can_move(values: Array) -> bool:
    """Floats that are all whole may be indices or a mask, and 8-bit ones move only in leaps."""
    if values.dtype.kind in "biu" or values.itemsize == 1:
        return False
    return any(_has_fractions(each) for each in (_some(values), values))


def _has_fractions(values: Array) -> bool:
    wide = _finite(values.astype(np.result_type(np.float32, values.dtype)))
    return bool((wide != np.round(wide)).any())


def _scaled(values: Array, factors: Array) -> Array:
    return np.asarray(values * factors.reshape(values.shape)).astype(values.dtype, copy=False)


def _is_sum(own: Array, partial: Array) -> bool:
    """One input in 16 was moved. That leaves most of an elementwise result as it was."""
    own, partial = _some(own), _some(partial)
    return bool(np.mean(abs(partial[own > 0]) > own[own > 0] / 20) > 0.4)


def _drop(right: Array, own: Array, partial: Array) -> float:
    """Zero where terms cancel, as such a sum may fall by any share."""
    shares = np.where(abs(right) > 20 * own, _finite(-partial / right).real, 0)
    return float(np.median(shares)) * _ONE_IN


def _evened(own: Array, size: Array, most: float) -> Array:
    """Raised towards the geometric mean along each axis, which a few huge values don't decide."""
    counted = own > 0
    logarithms = np.log(own, out=np.zeros_like(own), where=counted)
    around = np.zeros_like(own)
    for axis in range(own.ndim):
        count = counted.sum(axis, keepdims=True)
        mean = np.exp(logarithms.sum(axis, keepdims=True, dtype=np.float64) / count)
        np.maximum(around, _finite(mean).astype(own.dtype), out=around)
    np.minimum(around, most * np.maximum(own, size), out=around)
    return np.maximum(own, around, out=around)


def _quantiles(sizes: Array, which: Iterable[float]) -> list[float]:
    sizes = _some(sizes)
    sizes = sizes[sizes > 0]
    return [float(np.quantile(sizes, q, method="lower")) if sizes.size else 0.0 for q in which]


def _some(values: Array) -> Array:
    """Drawn at random, as any stride might meet only one column."""
    if values.size <= _LOOKED_AT:
        return values.reshape(-1)
    return values.flat[np.random.default_rng(0).integers(0, values.size, _LOOKED_AT)]


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, values.dtype.type(0))
