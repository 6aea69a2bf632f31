"""Each of a manifest's types as a device stores it, and as NumPy code sees it."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from isotune.schema.workloads.kernel_dtypes import DTYPES, Dtype

_NARROW = [each for each in DTYPES if each == "bfloat16" or each.startswith("float8")]
# A kernel may leave any byte in a bool, and NumPy would take every one but 0 for a right "true".
_STORED: dict[Dtype, type[np.generic]] = {
    "bool": np.uint8,
    **{each: getattr(ml_dtypes, each) for each in _NARROW},
}
# NumPy sums 16-bit floats in 16 bits, and slowly. An answer made so is worse than a kernel's.
_SEEN = dict.fromkeys(["float16", *_NARROW], np.float32)
_RANDOM_INTEGERS = 100
_POISON_BYTES = (0xA5, 0x5A)


def stored(dtype: Dtype) -> np.dtype[Any]:
    return np.dtype(_STORED.get(dtype, dtype))


def seen(dtype: Dtype) -> np.dtype[Any]:
    return np.dtype(_SEEN.get(dtype, dtype))


def is_float(dtype: Dtype) -> bool:
    """Complex types count."""
    return "float" in dtype or is_complex(dtype)


def is_complex(dtype: Dtype) -> bool:
    return "complex" in dtype


def widened(values: NDArray[Any]) -> NDArray[Any]:
    """In a type that NumPy's own functions know."""
    return values.astype(np.float32) if values.dtype.name in _NARROW else values


def random(dtype: Dtype, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[Any]:
    if not is_float(dtype):
        limit = 2 if dtype == "bool" else _RANDOM_INTEGERS
        return rng.integers(0, limit, shape, np.uint8).astype(stored(dtype))
    if is_complex(dtype):
        parts = random("float32" if dtype == "complex64" else "float64", (*shape, 2), rng)
        return parts.view(stored(dtype)).reshape(shape)
    values = rng.random(shape, seen(dtype))
    values *= 2
    values -= 1
    if dtype == "float8_e8m0fnu":  # It holds scales, which are positive powers of two.
        values = np.exp2(2 * values)
    return values.astype(stored(dtype), copy=False)


def poison(dtype: Dtype, shape: tuple[int, ...], draw: int) -> NDArray[Any]:
    """For an output. Any value may be a right answer, NaN too, so each draw has another."""
    if is_float(dtype) and not draw % 2:
        nan = complex(np.nan, np.nan) if is_complex(dtype) else np.nan
        return np.full(shape, nan, stored(dtype))
    pattern = bytes([_POISON_BYTES[draw % len(_POISON_BYTES)]]) * stored(dtype).itemsize
    return np.full(shape, np.frombuffer(pattern, stored(dtype))[0])
