"""Compares a function's outputs with the right ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from isotune.protocol.messages import Sampling
from isotune.protocol.warning_codes import CodedWarning
from isotune_runner.check import tolerances, wrong_answers
from isotune_runner.check.comparison import difference
from isotune_runner.check.problem import Argument
from isotune_runner.check.sensitivity import Sensitivity
from isotune_runner.workloads.python.snapshots import Leaf, Snapshot

# A library rounds after each of its operations, and may approximate them. These leave room for it.
_LEAST_ERROR = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 2e-4,
    "complex64": 2e-4,
    "float16": 1e-2,
    "bfloat16": 4e-2,
}
_OF_8_BITS = 1e-2

Types = Mapping[str, str]
"""The names of the types of outputs, by their paths."""


@dataclass(frozen=True)
class Answers:
    outputs: Snapshot
    moved: Mapping[str, Sensitivity] = field(default_factory=dict)
    length: int = 1
    """Of the largest input."""


def mismatch(actual: Snapshot, right: Answers, types: Types, sampling: Sampling) -> str | None:
    """`types` are the narrowest that the outputs may have."""
    if actual.keys() != right.outputs.keys():
        return f"it gave {_listed(actual)}, where {_listed(right.outputs)} is right"
    found = (_differs(path, leaf, right, types, sampling) for path, leaf in actual.items())
    return next(filter(None, found), None)


def doubts(right: Answers, types: Types, sampling: Sampling) -> list[CodedWarning]:
    """Of outputs that are all zero, only if all are: a function may also return a zero flag."""
    arrays = {p: leaf.numbers for p, leaf in right.outputs.items() if leaf.numbers is not None}
    telling = [path for path, numbers in arrays.items() if numbers.any()] or [*arrays][:1]
    return [
        doubt
        for path in telling
        for doubt in wrong_answers.against_tolerances(
            _argument(path, right, types.get(path), sampling), right.moved.get(path), right.length
        )
    ]


def coarser(one: str, other: str) -> str:
    """Of two types, `one` unless both are floats and `other` has fewer bits."""
    both = tolerances.is_inexact(one) and tolerances.is_inexact(other)
    return other if both and tolerances.roundoff(other) > tolerances.roundoff(one) else one


def _listed(snapshot: Snapshot) -> str:
    return ", ".join(list(snapshot)[:8]) or "nothing"


def _differs(
    path: str, actual: Leaf, answers: Answers, types: Types, sampling: Sampling
) -> str | None:
    right = answers.outputs[path]
    if actual.numbers is None or right.numbers is None:
        if actual.same_as(right):
            return None
        given, wanted = ((each.text or each.kind)[:200] for each in (actual, right))
        return f"{path} is {given}, where {wanted} is right"
    if actual.numbers.shape != right.numbers.shape:
        return f"{path} has shape {actual.numbers.shape}, where {right.numbers.shape} is right"
    kind = types.get(path, right.kind)
    if sampling.rtol is not None or sampling.atol is not None:
        kind = actual.kind
    elif _is_narrower(actual.kind, kind):
        return (
            f"{path} is {actual.kind}, which is narrower than the default configuration's {kind}; "
            "if that is meant, set measurement.rtol and measurement.atol"
        )
    numbers = np.atleast_1d(actual.numbers)
    if numbers.dtype.kind in "biu" and right.numbers.dtype.kind not in "biu":
        numbers = numbers.astype(np.float64)
    return difference(_argument(path, answers, kind, sampling), numbers)


def _is_narrower(one: str, other: str) -> bool:
    if "int" in one and "int" in other:
        return np.dtype(one).itemsize < np.dtype(other).itemsize
    return coarser(other, one) != other


def _argument(path: str, answers: Answers, kind: str | None, sampling: Sampling) -> Argument:
    """A reference is often computed in a wider type than `kind`. Whole numbers must be exact."""
    right = answers.outputs[path]
    assert right.numbers is not None
    argument = Argument(path, numbers := np.atleast_1d(right.numbers), numbers)
    if moved := answers.moved.get(path):
        kind = coarser(right.kind, kind or right.kind)
        least = _LEAST_ERROR.get(kind, _OF_8_BITS)
        argument = tolerances.allowed(argument, moved, kind, (), answers.length, least)
    return tolerances.overridden(argument, sampling)
