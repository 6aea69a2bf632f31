"""Makes a configuration's inputs and right answers, and says which configurations share them."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

import numpy as np

from isotune.protocol.messages import Sampling
from isotune.schema.expressions import Expression
from isotune.schema.trial import CheckedAgainst
from isotune.schema.workloads.kernel import KernelArgument, KernelWorkload
from isotune.schema.workloads.kernel_dtypes import complex_literal
from isotune_runner.check import tolerances
from isotune_runner.check.problem import GUARD_ZONE, Argument, Problem
from isotune_runner.workloads.kernel import dtypes
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.contents import Arrays, Contents, fill_code
from isotune_runner.workloads.kernel.numpy_code import names_in


def checked_against(spec: KernelWorkload) -> CheckedAgainst:
    if any(each.expect for each in spec.arguments):
        return "Expect"
    if spec.check:
        return "Check"
    if not any(each.is_result for each in spec.arguments):
        return "Nothing"
    return "Baseline" if spec.baseline else "Default"


def identity(configuration: Configuration) -> Hashable:
    """Equal for configurations with the same problem."""
    numbers, spec = configuration.numbers(), configuration.spec
    read = tuple(numbers[name] for name in sorted(_read_by_code(spec)) if name in numbers)
    return tuple((configuration.shape(each), each.dtype) for each in _arrays(spec)), read


def deciding_names(spec: KernelWorkload) -> set[str]:
    """All parameters on which `identity` depends are among these."""
    read = _read_by_code(spec)
    given = [each.value for each in spec.arguments if each.name in read]
    given += [extent for each in _arrays(spec) for extent in each.shape or ()]
    typed = [*_arrays(spec), *(each for each in spec.arguments if each.name in read)]
    read |= {each.dtype_parameter for each in typed if each.dtype_parameter}
    given = [each for each in given if complex_literal(each) is None]
    return read.union(*(Expression(each).names for each in given if isinstance(each, str)))


def make(configuration: Configuration, folder: Path, seed: int) -> Problem:
    first, fresh = (_draw(Contents(configuration, folder, seed, draw)) for draw in (0, 1))
    return Problem(first, checked_against(configuration.spec), fresh, GUARD_ZONE)


def with_tolerances(problem: Problem, spec: KernelWorkload, sampling: Sampling) -> Problem:
    declared = {each.name: each for each in spec.arguments}
    inputs = [each for each in problem.arguments if declared[each.name].role != "output"]
    terms = max((each.initial.size for each in inputs), default=1)
    read = [each.dtype for each in spec.arguments if each.shape and not each.is_result]
    first, second = list[Argument](), list[Argument]()
    for one, other in zip(problem.arguments, problem.fresh, strict=True):
        rtol = atol = 0.0
        if one.expected is not None and dtypes.is_float(dtype := declared[one.name].dtype):
            floats = [dtype, *filter(dtypes.is_float, read)]
            rtol = tolerances.from_sizes(floats, terms, one.initial.size)
            # Both draws count, since a lone sum may chance to be near zero in one.
            draws = [each.expected for each in (one, other) if each.expected is not None]
            atol = rtol * tolerances.typical(draws, 0.9)
        for draw, each in ((first, one), (second, other)):
            draw.append(tolerances.overridden(replace(each, rtol=rtol, atol=atol), sampling))
    return replace(problem, arguments=tuple(first), fresh=tuple(second))


def doubts(problem: Problem) -> list[str]:
    """Why a kernel that matches these answers may still be wrong."""
    found = []
    for each in problem.arguments:
        if each.expected is None or not each.expected.size:
            continue
        advice = "so that a wrong kernel may pass; check fill, and give it a telling expect"
        if not each.expected.any():
            found.append(f"the right answer for {each.name} is all zero, {advice}")
        elif np.isnan(each.expected).any():
            found.append(f"the right answer for {each.name} has NaN or unwritten values, {advice}")
    return found


def _draw(contents: Contents) -> tuple[Argument, ...]:
    arrays = _arrays(contents.configuration.spec)
    initial: Arrays = {}
    for each in arrays:
        initial = {**initial, each.name: contents.initial(each, initial)}
    return tuple(
        Argument(
            each.name,
            initial[each.name],
            contents.expected(each, initial),
            constant=each.role == "input",
            # An output that starts filled is one that the kernel adds to.
            restored=each.role == "inout" or (each.is_result and each.fill is not None),
        )
        for each in arrays
    )


def _arrays(spec: KernelWorkload) -> list[KernelArgument]:
    """Scratch belongs to a program, so that its size may follow a knob at no cost."""
    return [each for each in spec.arguments if each.shape and each.role != "scratch"]


def _read_by_code(spec: KernelWorkload) -> set[str]:
    codes = [code for each in _arrays(spec) for code in (fill_code(each), each.expect) if code]
    return set().union(*map(names_in, codes))
