"""Inputs and right answers for a user's function: the function as written, run on the host."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import tirx

from isotune_runner.check import sensitivity, tolerances
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.tvm.scheduling.computation import (
    TensorParameter,
    blocks,
    nodes,
    parameters_of,
)
from isotune_runner.workloads.tvm.scheduling.targets import host_target

Array = NDArray[Any]

# The second range is for functions such as log and sqrt.
_RANGES = ((-1.0, 1.0), (0.125, 1.0))
# Small enough to serve as indices, and not to overflow when summed.
_INTEGERS = 4


def written_parameters(function: Any) -> set[int]:
    return _positions(function, [each for block in blocks(function) for each in block.writes])


def _positions(function: Any, regions: list[Any]) -> set[int]:
    buffers = {region.source for region in regions}
    return {index for index, parameter in enumerate(function.params) if parameter in buffers}


def _pure_outputs(function: Any) -> set[int]:
    """The parameters that are written before anything reads them."""
    read: set[int] = set()
    pure: set[int] = set()
    for block in blocks(function):
        read |= _positions(function, block.reads)
        pure |= _positions(function, block.writes) - read
    return pure


def _indexed_extents(function: Any) -> list[int]:
    """Of each axis whose index is read from a tensor."""
    accesses = [(each.source, each.indices) for each in nodes(function.body, tvm.ir.TensorLoad)]
    return [
        int(extent)
        for buffer, indices in accesses
        for extent, index in zip(buffer.shape, indices, strict=True)
        if nodes(index, tvm.ir.TensorLoad)
    ]


def _divides_by_a_tensor(function: Any) -> bool:
    kinds = tirx.Div, tirx.Mod, tirx.FloorDiv, tirx.FloorMod
    divisors = (each.b for kind in kinds for each in nodes(function.body, kind))
    loads = (load for each in divisors for load in nodes(each, tvm.ir.TensorLoad))
    return any("int" in str(each.source.dtype) for each in loads)


class UnscheduledReference:
    def __init__(self, function: Any, fast_math: bool) -> None:
        self._compiled = tirx.build(function, host_target())
        self._parameters = parameters_of(function)
        self._written = written_parameters(function)
        self._pure = _pure_outputs(function)
        most = min([_INTEGERS, *_indexed_extents(function)])
        self._integers = int(most > 1 and _divides_by_a_tensor(function)), most
        self._rtol, self._error = _rounding(function, fast_math)

    def problem(self, seed: int) -> Problem:
        rng = np.random.default_rng(seed % 2**64)
        for bounds in _RANGES:
            # Poison survives in an output that is only partly written, so then go without.
            for poisoned in (self._pure, set[int]()):
                before = [
                    _poison(each, seed)
                    if index in poisoned
                    else _random(each, rng, bounds, self._integers)
                    for index, each in enumerate(self._parameters)
                ]
                after = self._run(before)
                if not any(np.isnan(after[index]).any() for index in self._written):
                    return Problem(self._arguments(before, after), "Unscheduled")
        raise WorkloadError(
            "spec.workload.tvm.function: as written it gives NaN, for inputs in [-1, 1] and for "
            "positive ones, so no candidate can be checked; make it defined for one of these"
        )

    def _run(self, before: list[Array]) -> dict[int, Array]:
        tensors = [tvm.runtime.tensor(array) for array in before]
        try:
            self._compiled(*tensors)
        except Exception as error:
            raise WorkloadError(
                f"spec.workload.tvm.function: as written it fails on the host ({error}); "
                "it must accept random, contiguous inputs"
            ) from error
        return {index: tensors[index].numpy() for index in self._written}

    def _arguments(self, before: list[Array], after: dict[int, Array]) -> tuple[Argument, ...]:
        names = [each.name for each in self._parameters]

        def floats(found: dict[int, Array]) -> dict[str, Array]:
            inexact = {names[n]: each for n, each in found.items() if each.dtype.kind == "f"}
            return {n: e.astype(np.result_type(e.dtype, np.float32)) for n, e in inexact.items()}

        def reference(moved: sensitivity.Arrays) -> dict[str, Array]:
            return floats(self._run([moved.get(n, e) for n, e in zip(names, before, strict=True)]))

        inputs = {names[n]: each for n, each in enumerate(before) if n not in self._pure}
        step, answers = tolerances.step([each.dtype.name for each in before]), floats(after)
        found = sensitivity.measure(reference, inputs, answers, step) if answers else {}
        arguments = []
        for index, (name, initial) in enumerate(zip(names, before, strict=True)):
            in_place = index in after and index not in self._pure
            each = Argument(name, initial, answers.get(name, after.get(index)), restored=in_place)
            if its := found.get(name):
                # A few elements tell their terms' size only roughly.
                of_terms = self._error * (1 if initial.size >= sensitivity.FEW else 4)
                atol = tolerances.within(each, its, initial.dtype.name, of_terms, self._error)
                each = replace(each, rtol=self._rtol + self._error, atol=atol)
            arguments.append(each)
        return tuple(arguments)


def _rounding(function: Any, fast_math: bool) -> tuple[float, float]:
    """Errors relative to an element itself, and to its terms, from the function's stages."""
    own = typical = 0.0
    inputs = {str(each.dtype) for each in function.params}
    for block in blocks(function):
        summed = [each for each in block.iter_vars if each.iter_type == tirx.IterVar.CommReduce]
        length = math.prod(int(each.dom.extent) for each in summed)
        for dtype in {str(each.source.dtype) for each in block.writes}:
            if not dtype.startswith("float"):
                continue
            # Twice over, since the reference rounds as much as a candidate does.
            own += 2 * tolerances.roundoff(dtype)
            if summed:
                terms = "float16" if "float16" in inputs else dtype
                typical += 2 * tolerances.signed_sum(length, terms, dtype)
            elif dtype != "float16":
                typical += tolerances.elementwise(dtype, fast_math)
            elif not _only_converts(block):
                typical += 8 * tolerances.roundoff(dtype)
    return own, min(typical, tolerances.MOST)


def _only_converts(block: Any) -> bool:
    """Whether the block stores a value that it loaded, or that it computed in another type."""
    return isinstance(block.body, tirx.BufferStore) and isinstance(
        block.body.value, tirx.Cast | tvm.ir.TensorLoad
    )


def _random(
    parameter: TensorParameter,
    rng: np.random.Generator,
    bounds: tuple[float, float],
    integers: tuple[int, int],
) -> Array:
    if parameter.dtype.startswith("float"):
        values: Array = rng.uniform(*bounds, parameter.shape)
    else:
        values = rng.integers(*((0, 2) if parameter.dtype == "bool" else integers), parameter.shape)
    return np.asarray(values).astype(parameter.dtype)


def _poison(parameter: TensorParameter, seed: int) -> Array:
    """Any integer or truth may be a right answer, so the next seed has another."""
    dtype, is_odd = np.dtype(parameter.dtype), seed % 2
    if dtype.kind in "iu":
        return np.full(parameter.shape, np.iinfo(dtype).max - 2 - is_odd, dtype)
    return np.full(parameter.shape, np.nan if dtype.kind == "f" else is_odd, dtype)
