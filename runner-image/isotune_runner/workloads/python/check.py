"""`check`: a user's verdict on what a function gave."""

import copy
from functools import partial
from typing import Any

from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.trial import Outcome, Parameters
from isotune_runner.check import wrong_answers
from isotune_runner.check.sensitivity import Array
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.workloads.python import libraries, snapshots
from isotune_runner.workloads.python.faults import describe, outcome_of
from isotune_runner.workloads.python.functions import Function
from isotune_runner.workloads.python.problems import OUTPUTS


def verdict_of(
    check: Function, inputs: tuple[Any, ...], results: Any, parameters: Parameters
) -> str | None:
    try:
        verdict = check.call(inputs, results, **check.named(parameters))
    except (NameError, ImportError) as error:  # No output could have caused these.
        raise WorkloadError(f"{check.field} raised {describe(error)}") from None
    except BaseException as error:
        outcome = outcome_of(error)
        raise CandidateError(
            outcome if outcome is Outcome.OUT_OF_MEMORY else Outcome.WRONG_RESULT,
            f"{check.field} raised {describe(error)}",
            spoils_process=True,
        ) from None
    numbers = snapshots.leaf(verdict).numbers
    if numbers is None or numbers.size != 1:
        raise WorkloadError(
            f"{check.field}: it returned a {type(verdict).__name__}; return True or False"
        )
    return None if numbers.item() else f"{check.field} returned False"


def doubts(
    check: Function, inputs: tuple[Any, ...], results: Any, parameters: Parameters
) -> list[CodedWarning]:
    """Feeds it wrong results, made from these right ones, and leaves them changed."""

    def passes(output: Any, wrong: Array) -> bool:
        try:
            is_written = libraries.overwrite(output, wrong)
            return is_written and not verdict_of(check, copy.deepcopy(inputs), results, parameters)
        except (CandidateError, WorkloadError, RuntimeError, ValueError):
            return False

    found, right = list[CodedWarning](), snapshots.take(results, OUTPUTS)
    for path, output in snapshots.leaves(results, OUTPUTS):
        if (numbers := right[path].numbers) is not None and numbers.ndim:
            remedy = "make check stricter, or give a reference"
            found += wrong_answers.against(path, numbers, partial(passes, output), remedy)
            if not passes(output, numbers):
                break
    return found
