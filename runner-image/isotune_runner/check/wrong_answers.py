"""Checks the checker: makes wrong answers from the right one, and warns of any that would pass."""

from collections.abc import Callable, Iterator

import numpy as np

from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune_runner.check import comparison
from isotune_runner.check.problem import Argument
from isotune_runner.check.sensitivity import Array, Sensitivity

_BLOCKS = 64
_MANY_TERMS = 2000


def same_inputs(remedy: str) -> CodedWarning:
    return CodedWarning(
        "the inputs are the same for every seed, so a candidate that only remembers its answer may "
        f"win; {remedy}",
        WarningCode.SAME_INPUTS,
    )


def against_tolerances(
    argument: Argument, moved: Sensitivity | None = None, length: int = 1
) -> list[CodedWarning]:
    """`length` is that of the largest input."""
    right = argument.expected
    if right is None or not right.size:
        return []
    if not right.any():
        return _weak(
            f"the right answer for {argument.name} is all zero, so a candidate that computes "
            "nothing may pass; give it more telling inputs"
        )
    found = against(
        argument.name,
        right,
        lambda wrong: comparison.is_close(argument, wrong),
        "lower measurement.rtol and measurement.atol, or give it more telling inputs",
    )
    if not found and right.dtype.kind in "fc" and np.isnan(right).any():
        return _weak(
            f"the right answer for {argument.name} has NaN or unwritten values, so a wrong "
            "candidate may pass; give it inputs for which it is defined"
        )
    return found or (_of_long_sum(argument, moved, length) if moved else [])


def against(
    name: str, right: Array, passes: Callable[[Array], bool], remedy: str
) -> list[CodedWarning]:
    for title, wrong in _made_from(right):
        if passes(wrong.reshape(right.shape)):
            return _weak(f"{title} would pass as {name}, so a wrong candidate may win; {remedy}")
    return []


def _of_long_sum(argument: Argument, found: Sensitivity, length: int) -> list[CodedWarning]:
    """Where terms don't cancel, each is a known share of the total."""
    right = argument.expected
    if right is None or found.drop < 0.5:
        return []
    with np.errstate(all="ignore"):
        share = argument.rtol + float(np.median(argument.atol / abs(right)))
    if not (lost := share * length / right.size) >= _MANY_TERMS:
        return []
    return _weak(
        f"a sum that lacks {lost:,.0f} terms would pass as {argument.name}, as rounding can move "
        "it as far; use small whole numbers as inputs, and set measurement.rtol and "
        "measurement.atol to 0"
    )


def _made_from(right: Array) -> Iterator[tuple[str, Array]]:
    flat = right.reshape(-1)
    if not flat.any():
        return
    yield "all zeros", np.zeros_like(flat)
    if flat.size == 1:
        return
    yield "one constant", np.full_like(flat, flat[flat.size // 2])
    shifted = np.concatenate([flat[:1], flat[:-1]])
    if not np.array_equal(shifted, flat, equal_nan=flat.dtype.kind in "fc"):
        yield "the right answer shifted by one place", shifted
    # The block whose values are smallest is the one most easily missed.
    starts = np.arange(0, flat.size, length := -(-flat.size // _BLOCKS))
    sizes = np.fmax.reduceat(abs(flat).astype(np.float64), starts)
    if (filled := np.flatnonzero(sizes > 0)).size:
        start, lacking = starts[filled[sizes[filled].argmin()]], flat.copy()
        lacking[start : start + length] = 0
        end = min(start + length, flat.size) - 1
        yield f"the right answer with zeros in elements {start} to {end}", lacking


def _weak(text: str) -> list[CodedWarning]:
    return [CodedWarning(text, WarningCode.WEAK_CHECK)]
