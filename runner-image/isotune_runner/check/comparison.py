"""Compares an output with the right answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune_runner.check.problem import Argument

# So many elements at a time stay in a core's cache.
_PART = 2**15
# Truncating both factors of every product shrinks a sum by up to this.
_MOST_SHRINKAGE, _FEWEST_TO_FIT = 2.0**-9, 64
_BEYOND_FLOAT16 = 2**13 - 1


def difference(argument: Argument, actual: NDArray[Any]) -> str | None:
    """How `actual` differs from what `argument` expects, if by more than is allowed."""
    expected = argument.expected
    assert expected is not None
    if is_close(argument, actual):
        return _narrowed(argument, actual)
    wrong = np.concatenate([*_wrong(argument, actual, 1.0)]).reshape(expected.shape)
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    atol = np.broadcast_to(argument.atol, expected.shape)[place]
    given, right = widened(actual)[place], expected[place]
    digits = 7 if _shown(given) != _shown(right) else 17
    return (
        f"{argument.name}: {wrong.sum()} of {wrong.size} values are wrong; the first, at "
        f"{[int(index) for index in place]}, is {_shown(given, digits)} where "
        f"{_shown(right, digits)} is right (rtol {argument.rtol:.2g}, atol {atol:.2g})"
    )


def is_close(argument: Argument, actual: NDArray[Any]) -> bool:
    def fits(factor: float) -> bool:
        return not any(part.any() for part in _wrong(argument, actual, factor))

    if fits(1.0):
        return True
    return argument.tf32 and actual.size >= _FEWEST_TO_FIT and fits(_shrinkage(argument, actual))


def _wrong(argument: Argument, actual: NDArray[Any], factor: float) -> Iterator[NDArray[np.bool_]]:
    assert argument.expected is not None
    given, right = actual.reshape(-1), argument.expected.reshape(-1)
    atol = np.reshape(argument.atol, -1) if np.ndim(argument.atol) else argument.atol
    is_exact = given.dtype.kind in "biu" and not (argument.rtol or np.any(atol))
    for start in range(0, right.size, _PART):
        part = slice(start, start + _PART)
        one, other = widened(given[part]), right[part]
        if is_exact:
            yield one != other
            continue
        with np.errstate(all="ignore"):
            other = other * factor if factor != 1 or other.dtype.kind in "biu" else other
            room = argument.rtol * abs(other)
            room = room + (atol[part] if isinstance(atol, np.ndarray) else atol)
            # Strictly less, which no infinity or NaN is. Those must be equal.
            if (wrong := ~(abs(one - other) < room)).any():
                wrong &= ~((abs(one - other) <= room) & np.isfinite(other))
                wrong &= ~((one == other) | (np.isnan(one) & np.isnan(other)))
        yield wrong


def _shrinkage(argument: Argument, actual: NDArray[Any]) -> float:
    """The factor by which TF32 may have scaled the whole output, as it truncates towards zero."""
    assert argument.expected is not None
    stride = 1 + actual.size // _PART | 1
    with np.errstate(all="ignore"):
        ratios = (actual.reshape(-1)[::stride] / argument.expected.reshape(-1)[::stride]).real
    ratios = ratios[np.isfinite(ratios) & (ratios != 1)]
    return float(np.clip(np.median(ratios), 1 - _MOST_SHRINKAGE, 1)) if ratios.size else 1.0


def _narrowed(argument: Argument, actual: NDArray[Any]) -> str | None:
    """A result that was rounded to 16 bits and widened again is about as close as TF32's."""
    if not (argument.tf32 and actual.dtype == np.float32):
        return None
    assert argument.expected is not None
    stride = 1 + actual.size // _PART | 1
    given, right = (each.reshape(-1)[::stride] for each in (actual, argument.expected))
    with np.errstate(all="ignore"):
        right = right.real.astype(np.float32)
    telling = given[(given != right) & (right.view(np.uint32) & _BEYOND_FLOAT16 != 0)]
    if telling.size < _FEWEST_TO_FIT // 2 or (telling.view(np.uint32) & _BEYOND_FLOAT16).any():
        return None
    return (
        f"{argument.name}: its float32 values have only the precision of 16-bit floats; if that is "
        "meant, set measurement.rtol and measurement.atol"
    )


def widened(values: NDArray[Any]) -> NDArray[Any]:
    """NumPy's own functions don't know bfloat16 or float8 as floats, and are slow on float16."""
    is_narrow = "float" in values.dtype.name and values.itemsize < 4
    return values.astype(np.float32) if is_narrow else values


def _shown(value: Any, digits: int = 7) -> str:
    return str(value) if isinstance(value, np.integer | np.bool_) else f"{value:.{digits}g}"
