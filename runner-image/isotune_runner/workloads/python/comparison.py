"""Compares a function's outputs with the right ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Sampling
from isotune_runner.build.program import Argument
from isotune_runner.check.comparison import difference
from isotune_runner.workloads.python.snapshots import Leaf, Snapshot

# Nothing tells how long a function's sums are. These leave room for a million terms in 32 bits,
# and for a few roundings in the narrow types, whose sums are made in 32 bits as a rule.
_RTOL = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float16": 1e-2,
    "bfloat16": 4e-2,
}
_RTOL_OF_8_BITS = 0.25
_ENOUGH_FOR_A_MEDIAN = 100_000


def mismatch(actual: Snapshot, expected: Snapshot, sampling: Sampling) -> str | None:
    if actual.keys() != expected.keys():
        return f"it gave {_listed(actual)}, where {_listed(expected)} is right"
    found = (_differs(path, actual[path], right, sampling) for path, right in expected.items())
    return next(filter(None, found), None)


def all_zero(outputs: Snapshot) -> bool:
    arrays = [each.numbers for each in outputs.values() if each.numbers is not None]
    return bool(arrays) and not any(array.any() for array in arrays)


def _listed(snapshot: Snapshot) -> str:
    return ", ".join(list(snapshot)[:8]) or "nothing"


def _differs(path: str, actual: Leaf, right: Leaf, sampling: Sampling) -> str | None:
    if actual.numbers is None or right.numbers is None:
        if actual.same_as(right):
            return None
        given, wanted = ((each.text or each.kind)[:200] for each in (actual, right))
        return f"{path} is {given}, where {wanted} is right"
    if actual.numbers.shape != right.numbers.shape:
        return f"{path} has shape {actual.numbers.shape}, where {right.numbers.shape} is right"
    # The narrower type decides, as a reference is often computed in a wider one. Whole numbers
    # must be exact, whatever type they come in.
    usual = _usual_rtol(right.kind) and max(_usual_rtol(actual.kind), _usual_rtol(right.kind))
    rtol = usual if sampling.rtol is None else sampling.rtol
    # A sum that cancels is small, but has the error of a typical one.
    atol = usual and usual * _typical(right.numbers) if sampling.atol is None else sampling.atol
    numbers, expected = np.atleast_1d(actual.numbers, right.numbers)
    if numbers.dtype.kind in "biu" and expected.dtype.kind not in "biu":
        numbers = numbers.astype(np.float64)
    return difference(Argument(path, numbers, expected, rtol, atol), numbers)


def _usual_rtol(kind: str) -> float:
    return _RTOL_OF_8_BITS if kind.startswith("float8") else _RTOL.get(kind, 0.0)


def _typical(numbers: NDArray[Any]) -> float:
    """A median, which a few huge values such as a mask's can't raise."""
    sizes = np.abs(numbers.reshape(-1)[:: numbers.size // _ENOUGH_FOR_A_MEDIAN + 1])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes.astype(np.float64))) if sizes.size else 0.0
