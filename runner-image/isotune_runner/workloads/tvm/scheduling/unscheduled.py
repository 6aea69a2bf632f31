"""Inputs and right answers for a user's function: the function as written, run on the host."""

import math
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import tirx

from isotune_runner.check import tolerances
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.tvm.scheduling.computation import (
    TensorParameter,
    blocks,
    parameters_of,
)
from isotune_runner.workloads.tvm.scheduling.targets import host_target

Array = NDArray[Any]

# The second range is for functions such as log and sqrt.
_RANGES = ((-1.0, 1.0), (0.125, 1.0))
# Small enough to serve as indices, and not to overflow when summed.
_INTEGERS = 4
# Fewer values than this may all lie near zero by chance, and say nothing of a typical size.
_ENOUGH_VALUES = 8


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


class UnscheduledReference:
    def __init__(self, function: Any, fast_math: bool) -> None:
        self._compiled = tirx.build(function, host_target())
        self._parameters = parameters_of(function)
        self._written = written_parameters(function)
        self._pure = _pure_outputs(function)
        self._rtol, self._error = _rounding(function, fast_math)

    def problem(self, seed: int) -> Problem:
        rng = np.random.default_rng(seed % 2**64)
        for bounds in _RANGES:
            # Poison survives in an output that is only partly written, so then go without.
            for poisoned in (self._pure, set[int]()):
                before, after = self._run(rng, bounds, poisoned)
                if not any(np.isnan(after[index]).any() for index in self._written):
                    sizes = self._typical_sizes(after, rng, bounds, poisoned)
                    return Problem(self._arguments(before, after, sizes), "Unscheduled")
        raise WorkloadError(
            "spec.workload.tvm.function: as written it gives NaN, for inputs in [-1, 1] and for "
            "positive ones, so no candidate can be checked; make it defined for one of these"
        )

    def _run(
        self, rng: np.random.Generator, bounds: tuple[float, float], poisoned: set[int]
    ) -> tuple[list[Array], dict[int, Array]]:
        before = [
            _poison(each) if index in poisoned else _random(each, rng, bounds)
            for index, each in enumerate(self._parameters)
        ]
        tensors = [tvm.runtime.tensor(array) for array in before]
        try:
            self._compiled(*tensors)
        except Exception as error:
            raise WorkloadError(
                f"spec.workload.tvm.function: as written it fails on the host ({error}); "
                "it must accept random, contiguous inputs"
            ) from error
        return before, {index: tensors[index].numpy() for index in self._written}

    def _typical_sizes(
        self,
        first: dict[int, Array],
        rng: np.random.Generator,
        bounds: tuple[float, float],
        poisoned: set[int],
    ) -> dict[int, float]:
        more = (_ENOUGH_VALUES - 1) // min(each.size for each in first.values())
        runs = [first, *(self._run(rng, bounds, poisoned)[1] for _ in range(more))]
        return {index: _typical(np.stack([run[index] for run in runs])) for index in first}

    def _arguments(
        self, before: list[Array], after: dict[int, Array], sizes: dict[int, float]
    ) -> tuple[Argument, ...]:
        arguments = []
        for index, (parameter, initial) in enumerate(zip(self._parameters, before, strict=True)):
            rtol = atol = 0.0
            if index in after and initial.dtype.kind == "f":
                rtol = self._rtol + self._error
                atol = self._error * sizes[index] + float(
                    np.finfo(initial.dtype).smallest_subnormal
                )
            in_place = index in after and index not in self._pure
            arguments.append(
                Argument(parameter.name, initial, after.get(index), rtol, atol, restored=in_place)
            )
        return tuple(arguments)


def _rounding(function: Any, fast_math: bool) -> tuple[float, float]:
    """Errors relative to an element itself, and to a typical one, from the function's stages."""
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


def _typical(values: Array) -> float:
    """The median size of what is finite and not zero, so that no outlier loosens the check."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)].astype(np.float64))
    # For normal values, 1.5 medians are a standard deviation.
    return 1.5 * float(np.median(sizes)) if sizes.size else 0.0


def _random(
    parameter: TensorParameter, rng: np.random.Generator, bounds: tuple[float, float]
) -> Array:
    if parameter.dtype.startswith("float"):
        values: Array = rng.uniform(*bounds, parameter.shape)
    else:
        values = rng.integers(0, 2 if parameter.dtype == "bool" else _INTEGERS, parameter.shape)
    return np.asarray(values).astype(parameter.dtype)


def _poison(parameter: TensorParameter) -> Array:
    dtype = np.dtype(parameter.dtype)
    if dtype.kind in "iu":
        return np.full(parameter.shape, np.iinfo(dtype).max - 2, dtype)
    return np.full(parameter.shape, np.nan if dtype.kind == "f" else True, dtype)
