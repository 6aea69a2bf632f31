"""The executor of every workload whose candidates a worker checks and times."""

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from functools import partial

from isotune.protocol.messages import Limits, Observation
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.objective import ENERGY, TIME
from isotune.schema.trial import Candidate, CheckedAgainst, Outcome, Result, Standing
from isotune_runner.build.builders import Builders
from isotune_runner.build.cache import BuildCache
from isotune_runner.build.program import Program
from isotune_runner.check.problem_cache import ProblemCache
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.identical_programs import IdenticalPrograms
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pruning import BestTime
from isotune_runner.measure.results import failed

_log = logging.getLogger(__name__)

# Padding adds less than this.
_MORE_WORK = 1.4


class Pipeline(ABC):
    """A workload says how to `build` a candidate. The measurer does the rest."""

    def __init__(
        self, context: ExecutorContext, measurer: Measurer, checked_against: CheckedAgainst
    ) -> None:
        self.context, self.measurer, self.checked_against = context, measurer, checked_against
        cache = context.cache or BuildCache(context.folder / "builds", locks=context.folder)
        self.builders = Builders(
            context.builders, context.placements, context.time_account, cache, context.builder_pods
        )
        self._identical = IdenticalPrograms(measurer, BestTime(context.definition).prunes)
        self.problems = ProblemCache.for_run(context.folder, context.definition.problem_count)
        self.warnings: list[str] = []
        self._sizes: dict[int, tuple[Candidate, int]] = {}
        # A metric such as bytes a second may compare sizes fairly.
        self._compares_times = context.definition.objective.metric in (TIME, ENERGY)

    @property
    def window(self) -> int:
        """One on the device, one ready to follow it, and one for each builder that has work."""
        return 2 + (0 if self.measurer.loader.interpreted else self.builders.count)

    @abstractmethod
    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        """Its problem must stay on disk until `held` is closed. May raise `CandidateError`."""

    async def prepare_any(self, prepare: Callable[[Candidate], Awaitable[None]]) -> None:
        """Calls it with a default. A mistake fails the run, unless another problem lacks it."""
        count, errors = self.context.definition.problem_count, []
        for problem in dict.fromkeys([self.context.default.problem_number, count - 1, count // 2]):
            try:
                if default := await self.context.default_on(problem):
                    return await prepare(default)
            except WorkloadError as error:
                errors.append(error)
        raise errors[0]

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self.warnings:
                _log.warning("%s", warning)
                self.warnings.append(warning)

    def note_size(self, candidate: Candidate, elements: int, deciding: Collection[str]) -> None:
        """Of its inputs and outputs, which depend only on the names that are `deciding`."""
        first, size = self._sizes.setdefault(candidate.problem_number, (candidate, elements))
        if self._compares_times and max(size, elements) > _MORE_WORK * min(size, elements):
            ours, theirs = candidate.parameters, first.parameters
            names = [each for each in ours if each in deciding and ours[each] != theirs[each]]
            text = (
                f"the size of the inputs or outputs depends on {', '.join(names)}, so the least "
                "work may win; to tune for several sizes, move that to spec.problems.dimensions"
            )
            self.warn([CodedWarning(text, WarningCode.UNEQUAL_WORK)] * bool(names))

    async def program(self, candidate: Candidate, limits: Limits) -> Program:
        if isinstance(kept := self.measurer.built(candidate), BuiltProgram):
            return kept.program
        return await self.builders.build(candidate, limits.build_timeout)

    def tell(self, observations: Sequence[Observation]) -> None:
        self.measurer.tell(observations)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        return self.with_cost(await self._try_out(candidate, limits), candidate)

    def with_cost(self, result: Result, candidate: Candidate) -> Result:
        seconds = self.builders.take_seconds(candidate.key)
        return result if seconds is None else result.model_copy(update={"build_seconds": seconds})

    async def _try_out(self, candidate: Candidate, limits: Limits) -> Result:
        with contextlib.ExitStack() as held:
            try:
                built = await self.build(held, limits, candidate)
            except CandidateError as error:
                return failed(error.outcome, str(error))
            except WorkloadError as error:
                # A mistake that the default doesn't share, such as a grid that divides by zero.
                if (candidate.default or candidate.baseline) and not candidate.problem:
                    raise
                return failed(Outcome.LAUNCH_FAILED, str(error))
            if isinstance(built, BuiltProgram):
                return await self._identical.measure(built, limits)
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
