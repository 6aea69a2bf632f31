"""What a builder holds: it turns candidates into programs, and makes their problems."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from isotune.protocol.messages import Definition
from isotune.schema.trial import Candidate, Outcome, Parameters
from isotune.schema.workloads.kernel import KernelWorkload
from isotune_runner.build.macro_clashes import Macros
from isotune_runner.build.program import Launch, Program
from isotune_runner.check import problem_cache
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.kernel import c_program, cuda_program, opencl_program, problems
from isotune_runner.workloads.kernel.configuration import Configuration, mistake
from isotune_runner.workloads.kernel.contents import Contents


class SourceWorkload:
    def __init__(self, definition: Definition, folder: Path, device: DeviceInfo) -> None:
        self._spec = definition.workload.of(KernelWorkload)
        self._definition, self._folder, self._device = definition, folder, device

    def build(self, candidate: Candidate) -> Program:
        configuration = Configuration.of(self._definition, candidate.values)
        seed = self._definition.seed
        launches = configuration.launches(baseline=candidate.baseline)
        try:
            program = self._compile(configuration, launches)
        except CandidateError as error:
            log = Macros(configuration.macros(), self._folder).explained(str(error))
            raise CandidateError(error.outcome, log) from None
        scratch = [each for each in configuration.spec.arguments if each.role == "scratch"]
        contents = Contents(configuration, self._folder, seed, draw=0)
        with _within_memory():
            filled = {
                e.name: contents.initial(e, {}).tobytes() for e in scratch if e.fill is not None
            }
        return replace(
            program,
            scalars={name: value.tobytes() for name, value in configuration.scalars().items()},
            scratch={each.name: configuration.size(each) for each in scratch},
            filled=filled,
        )

    def write_problem(self, parameters: Parameters, file: Path) -> list[str]:
        """Returns the doubts about its answers."""
        configuration = Configuration.of(self._definition, parameters)
        with _within_memory():
            seed, sampling = self._definition.seed, self._definition.sampling
            problem, doubts = problems.make(configuration, self._folder, seed, sampling)
            problem_cache.save(problem, file)
            return [*doubts]

    def _compile(self, configuration: Configuration, launches: list[Launch]) -> Program:
        files, folder = self._definition.files, self._folder
        source = files[self._spec.file]
        if self._spec.language == "c":
            return c_program.build(configuration, launches, files)
        if self._spec.language == "opencl":
            return opencl_program.build(configuration, launches, source, folder)
        return cuda_program.build(
            configuration, launches, source, folder, self._device.architecture
        )


@contextlib.contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        message = f"the host has no room for its arguments: {error}"
        raise CandidateError(Outcome.OUT_OF_MEMORY, message) from None


def load(definition: Definition, folder: Path, device: DeviceInfo) -> SourceWorkload:
    """`folder` holds the run's files."""
    spec = definition.workload.of(KernelWorkload)
    if device.kind not in spec.kinds():
        advice = f"set spec.device.kind to {spec.kinds()[0]}"
        raise mistake("language", f"{spec.language} can't run on {device.kind}; {advice}")
    return SourceWorkload(definition, folder.absolute(), device)
