"""How far rounding may move a right answer, when nothing is known of the kernel but its arguments.

The likely error of a sum grows with the square root of its length. Every result is allowed a sum
over the largest input, as a scan has, and more where it is smaller than that input, as a
reduction's is. Sums of 16-bit floats are taken to be kept in float32.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Sampling
from isotune.schema.workloads.kernel import KernelArgument, KernelWorkload
from isotune_runner.build.program import Argument, Problem
from isotune_runner.workloads.kernel import dtypes

_CHAIN_STEPS = 32
_NARROW_STEPS = 4
_LOOKED_AT = 100_000


def with_tolerances(problem: Problem, spec: KernelWorkload, sampling: Sampling) -> Problem:
    declared = {each.name: each for each in spec.arguments}
    inputs = [each for each in problem.arguments if declared[each.name].role != "output"]
    terms = max((each.initial.size for each in inputs), default=1)
    first, second = [], []
    for one, other in zip(problem.arguments, problem.fresh, strict=True):
        rtol = atol = 0.0
        if one.expected is not None and dtypes.is_float(declared[one.name].dtype):
            rtol = _relative(declared[one.name], spec, terms, one.initial.size)
            # Terms cancel, so a small value has the error of a typical one.
            atol = rtol * _typical([one, other])
        rtol = rtol if sampling.rtol is None else sampling.rtol
        atol = atol if sampling.atol is None else sampling.atol
        first.append(replace(one, rtol=rtol, atol=atol))
        second.append(replace(other, rtol=rtol, atol=atol))
    return replace(problem, arguments=tuple(first), fresh=tuple(second))


def _relative(result: KernelArgument, spec: KernelWorkload, terms: int, size: int) -> float:
    involved = [result, *(each for each in spec.arguments if each.shape and not each.is_result)]
    coarsest = max(dtypes.roundoff(each.dtype) for each in involved if dtypes.is_float(each.dtype))
    summing = min(coarsest, dtypes.roundoff("float32"))
    steps = _CHAIN_STEPS + 2 * math.sqrt(terms) + 4 * math.sqrt(terms / max(size, 1))
    return steps * summing + _NARROW_STEPS * coarsest


def _typical(draws: Sequence[Argument]) -> float:
    """Both draws count, since a lone sum may chance to be near zero in one."""
    parts = [_magnitudes(each.expected) for each in draws if each.expected is not None]
    magnitudes = np.concatenate(parts)
    # Not the greatest, behind which all others could be wrong.
    return float(np.sort(magnitudes)[magnitudes.size * 9 // 10]) if magnitudes.size else 0.0


def _magnitudes(values: NDArray[Any]) -> NDArray[np.float64]:
    values = values[np.isfinite(values) & (values != 0)]
    found: NDArray[np.float64] = np.abs(values[:: 1 + values.size // _LOOKED_AT].astype(np.float64))
    return found
