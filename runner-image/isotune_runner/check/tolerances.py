"""How far rounding may move each element of a right answer.

Worst-case bounds grow with the length of a sum, and would pass float16 sums as float32 ones.
These follow the likely error, which grows with its square root, with a wide margin for the worst
order of summing and the unluckiest of millions of elements. An element may be out by a share of its
own size, and by a share of the size of its terms, which `sensitivity` finds.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from isotune.protocol.messages import Sampling
from isotune_runner.check import sensitivity
from isotune_runner.check.problem import Argument
from isotune_runner.check.sensitivity import Sensitivity

# Beyond this share of a typical value, an output of zeros could pass.
MOST = 0.4
_FAST_MATH_FACTOR = 4
_CHAIN_STEPS, _NARROW_STEPS = 32, 4
# Tensor cores cut float32 factors to 11 bits. This is about 15 times what that does to a sum.
_TF32 = 2.0**-8
_SMALLEST_STEP = 2.0**-8
# An ill-conditioned element is still held to this share of the output's larger values.
_MOST_ABSOLUTE = 0.1


def is_inexact(dtype: str) -> bool:
    return dtype.startswith(("float", "bfloat", "complex"))


def roundoff(dtype: str) -> float:
    """The greatest relative error of one rounding."""
    return float(_limits(dtype).eps) / 2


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


def step(dtypes: Collection[str]) -> float:
    """By how much `sensitivity` must move inputs, for the change to show in all these types."""
    return max(_SMALLEST_STEP, 8 * _coarsest(dtypes))


def allowed(
    argument: Argument,
    found: Sensitivity,
    dtype: str,
    inputs: Collection[str],
    length: int,
    least: float = 0.0,
) -> Argument:
    """With the tolerances for a result of `dtype`, from inputs of those types.

    No sum is taken to have more than `length` terms, and sums of narrow floats are taken to be kept
    in float32. `least` is the least relative error to allow.
    """
    assert argument.expected is not None
    coarsest = _coarsest([dtype, *inputs])
    unit = min(coarsest, roundoff("float32"))
    steps = _CHAIN_STEPS + 2 * math.sqrt(length)
    if abs(found.drop - 1) > 0.1:
        # Squares and products include many tiny terms, which a large total swallows whole.
        steps += 10 * math.sqrt(length / max(argument.expected.size, 1))
    own = of_terms = max(steps * unit + _NARROW_STEPS * coarsest, least)
    if found.is_sum:
        of_terms = max(16 * math.sqrt(length) * unit + 2 * _NARROW_STEPS * coarsest, own)
    if tf32 := found.is_sum and coarsest == roundoff("float32"):
        of_terms = max(of_terms, _TF32)
    rtol = max(own, 2 * roundoff(dtype))
    absolute = within(argument, found, dtype, of_terms, own)
    return replace(argument, rtol=rtol, atol=absolute, tf32=tf32)


def within(
    argument: Argument, found: Sensitivity, dtype: str, of_terms: float, of_hidden: float
) -> sensitivity.Array | float:
    """The absolute error of each element, given as shares of what was found."""
    expected = argument.expected
    assert expected is not None
    error = of_terms * found.terms
    if isinstance(error, np.ndarray) and expected.size >= sensitivity.FEW:
        larger = np.fmax(abs(expected), sensitivity.typical(expected, 0.999))
        error = np.minimum(error, max(_MOST_ABSOLUTE, of_terms) * larger, dtype=error.dtype)
    return error + (of_hidden * found.hidden + float(_limits(dtype).smallest_subnormal))


def are_given(sampling: Sampling) -> bool:
    """Whether the manifest leaves nothing for us to choose."""
    return sampling.rtol is not None and sampling.atol is not None


def overridden(argument: Argument, sampling: Sampling) -> Argument:
    """With the user's `rtol` and `atol`, where they are given."""
    return replace(
        argument,
        rtol=argument.rtol if sampling.rtol is None else sampling.rtol,
        atol=argument.atol if sampling.atol is None else sampling.atol,
        tf32=argument.tf32 and sampling.rtol is None and sampling.atol is None,
    )


def _limits(dtype: str) -> Any:
    return ml_dtypes.finfo(getattr(ml_dtypes, dtype, dtype))  # type: ignore[no-untyped-call]


def _coarsest(dtypes: Collection[str]) -> float:
    """8-bit floats are only stored. Arithmetic on them is at least as good as float16's."""
    computed = ("float16" if each.startswith("float8") else each for each in dtypes)
    return max((roundoff(each) for each in computed if is_inexact(each)), default=0.0)
