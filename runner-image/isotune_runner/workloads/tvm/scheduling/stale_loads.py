"""Keeps TVM's CUDA printer from reusing a vector that has since been overwritten.

To convert a vector or select from it, the printer loads it into a temporary, and remembers that
by the load's text, whatever is stored in between. Once a loop is unrolled, later passes over one
tile of shared memory then get the first pass's values. Tensor-core schedules that round float32
sums to float16 meet this. A variable of its own for each such operand makes every text unique.
"""

from typing import Any

import tvm_ffi
from tvm import tirx


def prevent(kernels: Any) -> Any:
    def rewrite(kernel: Any, _module: Any, _context: Any) -> Any:
        callbacks = [(tirx.Cast, _cast), (tirx.Select, _select)]
        return kernel.with_body(tvm_ffi.structural_map(kernel.body, callbacks))

    return tirx.transform.prim_func_pass(rewrite, opt_level=0)(kernels)


def _cast(node: Any) -> Any:
    return tirx.Cast(node.ty.dtype, _own_variable(node.value)) if _is_vector(node) else node


def _select(node: Any) -> Any:
    if not _is_vector(node):
        return node
    return tirx.Select(*map(_own_variable, (node.condition, node.true_value, node.false_value)))


def _is_vector(node: Any) -> bool:
    return bool(node.ty.dtype.lanes > 1)


def _own_variable(value: Any) -> Any:
    variable = tirx.Var("operand", value.ty.dtype)
    return tirx.Let(variable, value, variable)
