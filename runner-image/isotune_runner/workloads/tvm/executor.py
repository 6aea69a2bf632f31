"""Builders turn TVM's schedules into programs, and the worker times them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from isotune.protocol.messages import Limits, Observation
from isotune.schema.trial import Candidate, CheckedAgainst, Result, Standing
from isotune_runner.build.builders import Builders
from isotune_runner.check import preparation
from isotune_runner.errors import CandidateError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.measurer import BuiltCandidate, Measurer
from isotune_runner.measure.results import failed


@dataclass(frozen=True)
class TvmExecutor:
    builders: Builders
    measurer: Measurer
    problem_file: Path
    checked_against: CheckedAgainst
    warnings: Sequence[str] = ()

    @property
    def window(self) -> int:
        # One for each builder, one on the device, and one ready to follow it.
        return self.builders.count + 2

    def tell(self, observations: Sequence[Observation]) -> None:
        self.measurer.tell(observations)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        try:
            entry = await self._enter(limits, candidate)
        except CandidateError as error:
            return failed(error.outcome, str(error))
        return await self.measurer.measure(entry, limits)

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        return await self.measurer.finals(candidates, limits, partial(self._enter, limits))

    async def _enter(self, limits: Limits, candidate: Candidate) -> BuiltCandidate:
        program = self.measurer.program_of(candidate)
        program = program or await self.builders.build(candidate, limits.build_timeout)
        return BuiltCandidate(candidate, program, self.problem_file)


async def start(context: ExecutorContext) -> TvmExecutor:
    problem_file = context.folder / "problem"
    prepared = await preparation.prepare(
        context.builders, context.placements[0], context.definition, problem_file
    )
    measurer = await Measurer.start(context, problem_file)
    builders = Builders(context.builders, context.placements, context.time_account)
    return TvmExecutor(builders, measurer, problem_file, prepared.checked_against)
