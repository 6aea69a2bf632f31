"""Builders turn TVM's schedules into programs, and the worker times them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from isotune.protocol.messages import Lesson, Limits
from isotune.schema.trial import Candidate, CheckedAgainst, Result, Standing
from isotune_runner.build.builders import Builders
from isotune_runner.check import preparation
from isotune_runner.errors import CandidateError
from isotune_runner.measure.executor import Site
from isotune_runner.measure.measurer import Entry, Timekeeper
from isotune_runner.measure.results import failed


@dataclass(frozen=True)
class Programs:
    builders: Builders
    timekeeper: Timekeeper
    problem_file: Path
    checked_against: CheckedAgainst
    warnings: Sequence[str] = ()

    @property
    def window(self) -> int:
        # One for each builder, one on the device, and one ready to follow it.
        return self.builders.count + 2

    def tell(self, lessons: Sequence[Lesson]) -> None:
        self.timekeeper.tell(lessons)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        try:
            entry = await self._enter(limits, candidate)
        except CandidateError as error:
            return failed(error.outcome, str(error))
        return await self.timekeeper.measure(entry, limits)

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        return await self.timekeeper.finals(candidates, limits, partial(self._enter, limits))

    async def _enter(self, limits: Limits, candidate: Candidate) -> Entry:
        program = self.timekeeper.program_of(candidate)
        program = program or await self.builders.build(candidate, limits.build_timeout)
        return Entry(candidate, program, self.problem_file)


async def start(site: Site) -> Programs:
    problem_file = site.folder / "problem"
    prepared = await preparation.prepare(
        site.builders, site.seats[0], site.definition, problem_file
    )
    timekeeper = await Timekeeper.start(site, problem_file)
    builders = Builders(site.builders, site.seats, site.timesheet)
    return Programs(builders, timekeeper, problem_file, prepared.checked_against)
