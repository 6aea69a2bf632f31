"""Finds the schedules on which TVM fails with "!load_remap_.count(alloc_key)".

StorageRewrite lifts a cross-thread reduction's result buffer out of the loops around it.
UnrollLoop then copies the reduction, and LowerThreadAllreduce can't give one buffer to several.
The search leaves such schedules out; each has a twin that isn't unrolled.
"""

from typing import Any

from tvm import s_tir, tirx

from isotune_runner.workloads.tvm.scheduling.computation import nodes


def present(function: Any) -> bool:
    loops = nodes(function.body, tirx.For)
    if not any("pragma_auto_unroll_max_step" in loop.annotations for loop in loops):
        return False
    summed = _reduction_variables(function)
    across_threads = {
        loop for loop in loops if loop.thread_binding is not None and loop.loop_var in summed
    }
    return bool(across_threads) and any(
        not across_threads.isdisjoint(nodes(loop.body, tirx.For))
        for loop in loops
        if loop.thread_binding is None and int(loop.extent) > 1 and loop.loop_var not in summed
    )


def _reduction_variables(function: Any) -> set[Any]:
    return {
        variable
        for call in nodes(function.body, s_tir.SBlockRealize)
        for axis, value in zip(call.block.iter_vars, call.iter_values, strict=True)
        if axis.iter_type == tirx.IterVar.CommReduce
        for variable in nodes(value, tirx.Var)
    }
