"""Finds, from its loops alone, a GPU schedule that could not launch or is not worth compiling.

MetaSchedule itself holds a schedule only to the limits on threads and shared memory.
"""

import math
from typing import Any

from tvm import s_tir, tirx

from isotune_runner.devices.cuda.limits import LARGEST_BLOCK, LARGEST_GRID
from isotune_runner.workloads.tvm.scheduling.computation import nodes

# Twice what a thread's registers hold. Such schedules are also those that take minutes to compile.
MOST_SUMS = 512
_LARGEST = {
    f"{level}.{axis}": most
    for level, limits in (("blockIdx", LARGEST_GRID), ("threadIdx", LARGEST_BLOCK))
    for axis, most in zip("xyz", limits, strict=True)
}


def exceeded(function: Any) -> bool:
    own: dict[Any, int] = {}
    for loop in nodes(function.body, tirx.For):
        if isinstance(loop.extent, tirx.IntImm):
            tag = loop.thread_binding.thread_tag if loop.thread_binding is not None else ""
            if loop.extent.value > _LARGEST.get(tag, math.inf):
                return True
            own[loop.loop_var] = 1 if tag in _LARGEST else loop.extent.value
    return any(_sums(call, own) > MOST_SUMS for call in nodes(function.body, s_tir.SBlockRealize))


def _sums(call: Any, extents: dict[Any, int]) -> int:
    """How many of a stage's sums one thread keeps at once."""
    axes = list(zip(call.block.iter_vars, call.iter_values, strict=True))
    is_summed = any(axis.iter_type == tirx.IterVar.CommReduce for axis, _ in axes)
    if not (is_summed and any(each.source.scope() == "local" for each in call.block.writes)):
        return 0
    spatial = (value for axis, value in axes if axis.iter_type == tirx.IterVar.DataPar)
    return math.prod(extents.get(v, 1) for v in {v for e in spatial for v in nodes(e, tirx.Var)})
