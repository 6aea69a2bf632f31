"""The executor of every workload whose candidates a worker checks and times."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from isotune.protocol.messages import Limits, Observation
from isotune.schema.trial import Candidate, CheckedAgainst, Outcome, Result, Standing
from isotune_runner.build.builders import Builders
from isotune_runner.build.program import Program
from isotune_runner.check.problem_cache import ProblemCache
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.results import failed


class Pipeline(ABC):
    """A workload says how to `build` a candidate. The measurer does the rest."""

    def __init__(
        self, context: ExecutorContext, measurer: Measurer, checked_against: CheckedAgainst
    ) -> None:
        self.context, self.measurer, self.checked_against = context, measurer, checked_against
        self.builders = Builders(context.builders, context.placements, context.time_account)
        self.problems = ProblemCache(context.folder)
        self.warnings: list[str] = []
        # One on the device, one ready to follow it, and one for each builder that has work.
        self.window = 2 + (0 if measurer.loader.interpreted else self.builders.count)

    @abstractmethod
    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        """Its problem must stay on disk until `held` is closed. May raise `CandidateError`."""

    async def program(self, candidate: Candidate, limits: Limits) -> Program:
        if isinstance(kept := self.measurer.built(candidate), BuiltProgram):
            return kept.program
        return await self.builders.build(candidate, limits.build_timeout)

    def tell(self, observations: Sequence[Observation]) -> None:
        self.measurer.tell(observations)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        with contextlib.ExitStack() as held:
            try:
                built = await self.build(held, limits, candidate)
            except CandidateError as error:
                return failed(error.outcome, str(error))
            except WorkloadError as error:
                # A mistake that the default doesn't share, such as a grid that divides by zero.
                if candidate.default or candidate.baseline:
                    raise
                return failed(Outcome.LAUNCH_FAILED, str(error))
            return await self.measurer.measure(built, limits)

    async def checked(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        """Built and checked, but not timed. Raises `CandidateError` unless it is right."""
        built = await self.build(held, limits, candidate)
        await self.measurer.check(built, limits)
        return built

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        with contextlib.ExitStack() as held:
            return await self.measurer.finals(candidates, limits, partial(self.build, held, limits))
