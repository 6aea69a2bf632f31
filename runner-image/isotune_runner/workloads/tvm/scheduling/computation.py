"""What is to be computed, before any schedule: a built-in operator or a user's function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tvm_ffi
from tvm import s_tir

from isotune_runner.check.problem import Problem


@dataclass(frozen=True)
class TensorParameter:
    name: str
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Computation:
    name: str
    """A C identifier, after which the kernels are named."""
    function: Any
    """The unscheduled PrimFunc."""
    parameters: tuple[TensorParameter, ...]
    """In the function's order. The problem's arguments have the same names."""
    problem: Callable[[int], Problem]

    @property
    def dtypes(self) -> set[str]:
        """The types of its parameters and of all that it stores on the way."""
        stored = {write.source.dtype for block in blocks(self.function) for write in block.writes}
        return {str(dtype) for dtype in stored} | {each.dtype for each in self.parameters}


def nodes(root: Any, kind: type) -> list[Any]:
    """The nodes of one kind in a piece of TVM's IR, in the order in which they end."""
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append))
    return found


def blocks(function: Any) -> list[Any]:
    return nodes(function.body, s_tir.SBlock)


def parameters_of(function: Any) -> tuple[TensorParameter, ...]:
    """TVM tells buffers apart by identity, so equal names get a number here."""
    found: dict[str, TensorParameter] = {}
    for position, buffer in enumerate(function.params):
        name = buffer.name
        while name in found:
            name = f"{name}_{position}"
        shape = tuple(int(extent) for extent in buffer.shape)
        found[name] = TensorParameter(name, shape, str(buffer.dtype))
    return tuple(found.values())
