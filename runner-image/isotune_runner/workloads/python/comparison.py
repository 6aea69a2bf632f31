"""Compares a function's outputs with the right ones."""

import numpy as np

from isotune.protocol.messages import Sampling
from isotune_runner.check import tolerances
from isotune_runner.check.comparison import difference
from isotune_runner.check.problem import Argument
from isotune_runner.workloads.python.snapshots import Leaf, Snapshot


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
    of_right = tolerances.from_type(right.kind)
    rtol = of_right and max(tolerances.from_type(actual.kind), of_right)
    numbers, expected = np.atleast_1d(actual.numbers, right.numbers)
    # The median, which huge values such as a mask's can't raise.
    atol = rtol and rtol * tolerances.typical([expected], 0.5)
    if numbers.dtype.kind in "biu" and expected.dtype.kind not in "biu":
        numbers = numbers.astype(np.float64)
    argument = Argument(path, numbers, expected, rtol, atol)
    return difference(tolerances.overridden(argument, sampling), numbers)
