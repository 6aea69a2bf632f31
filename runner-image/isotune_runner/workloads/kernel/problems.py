"""Makes a configuration's inputs and right answers, and says which configurations share them."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path

from isotune.protocol.messages import Sampling
from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.expressions import Expression
from isotune.schema.trial import CheckedAgainst
from isotune.schema.workloads.kernel import KernelArgument, KernelWorkload
from isotune.schema.workloads.kernel_dtypes import complex_literal
from isotune_runner.check import sensitivity, tolerances, wrong_answers
from isotune_runner.check.problem import GUARD_ZONE, Argument, Problem
from isotune_runner.check.sensitivity import Sensitivity
from isotune_runner.errors import WorkloadError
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


def elements(configuration: Configuration) -> int:
    return sum(math.prod(configuration.shape(each)) for each in _arrays(configuration.spec))


def deciding_names(spec: KernelWorkload) -> set[str]:
    """All parameters on which `identity` depends are among these."""
    read = _read_by_code(spec)
    given = [each.value for each in spec.arguments if each.name in read]
    given += [extent for each in _arrays(spec) for extent in each.shape or ()]
    typed = [*_arrays(spec), *(each for each in spec.arguments if each.name in read)]
    read |= {each.dtype_parameter for each in typed if each.dtype_parameter}
    given = [each for each in given if complex_literal(each) is None]
    return read.union(*(Expression(each).names for each in given if isinstance(each, str)))


def make(
    configuration: Configuration, folder: Path, seed: int, sampling: Sampling
) -> tuple[Problem, list[CodedWarning]]:
    """With the reasons why a kernel that passes may still be wrong."""
    spec, draws = configuration.spec, []
    for draw in (0, 1):
        contents = Contents(configuration, folder, seed, draw)
        arguments = _draw(contents)
        reference = partial(_expected, contents, arguments)
        draws.append(with_tolerances(arguments, spec, sampling, reference, doubting=not draw))
    (first, doubts), (fresh, _) = draws
    if any(each.is_result for each in spec.arguments) and not any(map(_differs, first, fresh)):
        remedy = "give it an input with fill: random, or one that is drawn from rng"
        doubts.append(wrong_answers.same_inputs(remedy))
    return Problem(first, checked_against(spec), fresh, GUARD_ZONE), doubts


def with_tolerances(
    arguments: Sequence[Argument],
    spec: KernelWorkload,
    sampling: Sampling,
    reference: sensitivity.Reference,
    *,
    doubting: bool,
) -> tuple[tuple[Argument, ...], list[CodedWarning]]:
    dtype = {each.name: each.dtype for each in spec.arguments if each.shape}
    read = [each.dtype for each in spec.arguments if each.shape and not each.is_result]
    inputs = {each.name: each.initial for each in arguments if each.constant or each.restored}
    length = max((each.size for each in inputs.values()), default=1)
    inexact = {
        each.name: each.expected
        for each in arguments
        if each.expected is not None and each.expected.size and dtypes.is_float(dtype[each.name])
    }
    found: dict[str, Sensitivity] = {}
    if inexact and not tolerances.are_given(sampling):
        step = tolerances.step([dtype[name] for name in (*inputs, *inexact)])
        found = sensitivity.measure(reference, inputs, inexact, step)
    checked, doubts = [], []
    for each in arguments:
        if (its := found.get(each.name)) is not None:
            each = tolerances.allowed(each, its, dtype[each.name], read, length)
        checked.append(each := tolerances.overridden(each, sampling))
        if doubting:
            doubts += wrong_answers.against_tolerances(each, its, length)
    return tuple(checked), doubts


def _expected(contents: Contents, arguments: Sequence[Argument], moved: Arrays) -> Arrays | None:
    initial = {each.name: each.initial for each in arguments} | dict(moved)
    results = [each for each in contents.configuration.spec.arguments if each.expect]
    try:
        answers = {each.name: contents.expected(each, initial) for each in results}
    except WorkloadError:
        return None
    return {name: each for name, each in answers.items() if each is not None}


def _differs(one: Argument, other: Argument) -> bool:
    return (one.constant or one.restored) and one.initial.tobytes() != other.initial.tobytes()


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
