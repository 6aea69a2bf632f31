"""How far rounding may move a right answer.

Worst-case bounds grow with the length of a sum, and would pass float16 sums as float32 ones.
These follow the likely error, which grows with its square root, with a wide margin for the worst
order of summing and the unluckiest of millions of elements.
"""

import math

import numpy as np

# Beyond this share of a typical value, an output of zeros could pass.
MOST = 0.4
_FAST_MATH_FACTOR = 4


def roundoff(dtype: str) -> float:
    """The greatest relative error of one rounding."""
    return float(np.finfo(dtype).eps) / 2


def elementwise(dtype: str, fast_math: bool) -> float:
    """Relative error of a short chain of arithmetic and library functions such as `exp`."""
    return 32 * roundoff(dtype) * (_FAST_MATH_FACTOR if fast_math else 1)


def signed_sum(length: int, dtype: str, accumulate: str) -> float:
    """Error of a sum of `dtype` terms of either sign, relative to a typical such sum."""
    steps = 8 * (math.sqrt(length) + 2)
    if dtype == "float16" and accumulate == "float32":
        # Tensor cores truncate, once for each 16 terms, and truncations don't cancel.
        steps += length / 4
    return min(steps * roundoff(accumulate), MOST)


def positive_sum(length: int, accumulate: str) -> float:
    """Relative error of a sum of positive terms."""
    unit = roundoff(accumulate)
    # The second part is for small terms, which a large total swallows whole.
    return min(4 * (math.sqrt(length) + 2) * unit + (length * unit) ** 2, MOST)
