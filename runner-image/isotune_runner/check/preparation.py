"""Makes what every trial of a runner shares: the run's files, its inputs and its right answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from isotune.protocol.messages import Definition, Sampling
from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.files import check_names
from isotune.schema.trial import Candidate, CheckedAgainst
from isotune_runner.check import problem_cache, tolerances, wrong_answers
from isotune_runner.check.problem import GUARD_ZONE, Argument, Problem
from isotune_runner.errors import WorkloadError
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import CpuPlacement, ForkServer

PATIENCE_SECONDS = 900


class SingleProblem(Protocol):
    """A workload whose inputs depend on no parameter, but only on the problem's number."""

    def default(self) -> Candidate:
        """The untuned candidate."""

    def problem(self, seed: int, number: int) -> Problem:
        """Inputs, and right answers that owe nothing to any candidate."""


@dataclass(frozen=True)
class Prepared:
    default: Candidate
    checked_against: CheckedAgainst
    doubts: list[CodedWarning]


def write_files(files: Mapping[str, str], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, text in check_names(dict(files)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


async def prepare(
    fork_server: ForkServer[SingleProblem],
    placement: CpuPlacement,
    definition: Definition,
    problem_file: Path,
) -> Prepared:
    """Leaves the problem in a file, from which a new worker loads it without the compiler."""
    child = await fork_server.fork(placement)
    try:
        prepared = await child.call(PATIENCE_SECONDS, write_problem, definition, problem_file)
    except ProcessLost as error:
        raise WorkloadError(
            f"spec.workload: the process that computed the right answers {error}"
        ) from None
    await child.stop()
    return prepared


def write_problem(
    workload: SingleProblem, definition: Definition, problem_file: Path, number: int = 0
) -> Prepared:
    try:
        first, fresh = (workload.problem(definition.seed + draw, number) for draw in (0, 1))
    except MemoryError as error:
        raise WorkloadError(
            f"spec.workload: the host has no room for the inputs and right answers ({error}); "
            "use smaller shapes, or give the runner more memory"
        ) from None
    arguments, again = (_strict(each.arguments, definition.sampling) for each in (first, fresh))
    problem_cache.save(Problem(arguments, first.reference, again, GUARD_ZONE), problem_file)
    doubts = [doubt for each in arguments for doubt in wrong_answers.against_tolerances(each)]
    return Prepared(workload.default(), first.reference, doubts)


def _strict(arguments: Sequence[Argument], sampling: Sampling) -> tuple[Argument, ...]:
    """With the user's tolerances, and inputs that must not change."""
    return tuple(
        replace(tolerances.overridden(each, sampling), constant=each.expected is None)
        for each in arguments
    )
