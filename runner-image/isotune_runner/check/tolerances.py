"""How far rounding may move a right answer.

Worst-case bounds grow with the length of a sum, and would pass float16 sums as float32 ones.
These follow the likely error, which grows with its square root, with a wide margin for the worst
order of summing and the unluckiest of millions of elements. A workload uses the tightest that its
knowledge allows: the length of each sum, or else the sizes of the arguments, or else only types.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Sampling
from isotune_runner.check.problem import Argument

# Beyond this share of a typical value, an output of zeros could pass.
MOST = 0.4
_FAST_MATH_FACTOR = 4
_CHAIN_STEPS, _NARROW_STEPS = 32, 4
_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
# These leave room for a million terms in 32 bits, and for a few roundings in the narrow types,
# whose sums are made in 32 bits as a rule.
_BY_TYPE = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float16": 1e-2,
    "bfloat16": 4e-2,
}
_OF_8_BITS = 0.25
_LOOKED_AT = 100_000


def roundoff(dtype: str) -> float:
    """The greatest relative error of one rounding."""
    return 2.0 ** -_SIGNIFICANT_BITS[dtype]


def elementwise(dtype: str, fast_math: bool) -> float:
    """Relative error of a short chain of arithmetic and library functions such as `exp`."""
    return _CHAIN_STEPS * roundoff(dtype) * (_FAST_MATH_FACTOR if fast_math else 1)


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


def from_sizes(dtypes: Sequence[str], terms: int, size: int) -> float:
    """Relative error of a result of `size` values, where the largest input has `terms`.

    It is allowed a sum over that input, as a scan has, and more where it is smaller than the input,
    as a reduction's is. Sums of 16-bit floats are taken to be kept in float32.
    """
    coarsest = max(map(roundoff, dtypes))
    steps = _CHAIN_STEPS + 2 * math.sqrt(terms) + 4 * math.sqrt(terms / max(size, 1))
    return steps * min(coarsest, roundoff("float32")) + _NARROW_STEPS * coarsest


def from_type(dtype: str) -> float:
    """Relative error where nothing tells how long the sums are. Whole numbers must be exact."""
    return _OF_8_BITS if dtype.startswith("float8") else _BY_TYPE.get(dtype, 0.0)


def typical(arrays: Sequence[NDArray[Any]], quantile: float) -> float:
    """The size of a typical value. Terms cancel, so a small value has the error of such a one.

    It is not the greatest, behind which all others could be wrong.
    """
    sizes = np.concatenate([_sizes(each) for each in arrays])
    return float(np.quantile(sizes, quantile, method="higher")) if sizes.size else 0.0


def overridden(argument: Argument, sampling: Sampling) -> Argument:
    """With the user's `rtol` and `atol`, where they are given."""
    return replace(
        argument,
        rtol=argument.rtol if sampling.rtol is None else sampling.rtol,
        atol=argument.atol if sampling.atol is None else sampling.atol,
    )


def _sizes(values: NDArray[Any]) -> NDArray[np.float64]:
    values = values[np.isfinite(values) & (values != 0)]
    found: NDArray[np.float64] = np.abs(values[:: 1 + values.size // _LOOKED_AT]).astype(np.float64)
    return found
