"""Each of a manifest's types as a device stores it, and as NumPy code sees it."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from isotune.schema.workloads.kernel import Dtype

# A kernel may leave any byte in a bool, and NumPy would take every one but 0 for a right "true".
_STORED: dict[Dtype, type[np.generic]] = {"bool": np.uint8, "bfloat16": ml_dtypes.bfloat16}
# NumPy sums 16-bit floats in 16 bits, and slowly. An answer made so is worse than a kernel's.
_SEEN = {"float16": np.float32, "bfloat16": np.float32}
_RANDOM_INTEGERS = 100
_POISON_BYTES = (0xA5, 0x5A)


def stored(dtype: Dtype) -> np.dtype[Any]:
    return np.dtype(_STORED.get(dtype, dtype))


def seen(dtype: Dtype) -> np.dtype[Any]:
    return np.dtype(_SEEN.get(dtype, dtype))


def is_float(dtype: Dtype) -> bool:
    return "float" in dtype


def random(dtype: Dtype, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[Any]:
    if not is_float(dtype):
        limit = 2 if dtype == "bool" else _RANDOM_INTEGERS
        return rng.integers(0, limit, shape, np.uint8).astype(stored(dtype))
    values = rng.random(shape, seen(dtype))
    values *= 2
    values -= 1
    return values.astype(stored(dtype), copy=False)


def poison(dtype: Dtype, shape: tuple[int, ...], draw: int) -> NDArray[Any]:
    """For an output. Any integer may be a right answer, so each draw has another."""
    if is_float(dtype):
        return np.full(shape, np.nan, stored(dtype))
    pattern = bytes([_POISON_BYTES[draw]]) * stored(dtype).itemsize
    return np.full(shape, np.frombuffer(pattern, stored(dtype))[0])
