"""Builders turn TVM's schedules into programs, and make the inputs of each problem."""

import contextlib
import math
import statistics
from collections import deque
from functools import partial

from isotune.protocol.messages import Limits
from isotune.schema.trial import Candidate, CheckedAgainst, Outcome, Result
from isotune_runner.check import preparation
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram, ProgramLoader
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.processes.channel import ProcessLost

_PROBLEM = "problem"
_FEWEST_BUILDS, _TIMES_USUAL, _LEAST_PATIENCE = 8, 10, 5.0


class TvmExecutor(Pipeline):
    def __init__(
        self, context: ExecutorContext, measurer: Measurer, checked_against: CheckedAgainst
    ) -> None:
        super().__init__(context, measurer, checked_against)
        self._build_seconds: deque[float] = deque(maxlen=8 * _FEWEST_BUILDS)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        """There are always more schedules, so one that is very slow to build is given up."""
        longest = math.inf
        if len(self._build_seconds) >= _FEWEST_BUILDS and not candidate.default:
            longest = max(_TIMES_USUAL * statistics.median(self._build_seconds), _LEAST_PATIENCE)
        own = limits.model_copy(update={"build_timeout": min(longest, limits.build_timeout)})
        result = await super().try_out(candidate, own)
        if result.outcome is Outcome.TIMED_OUT and own != limits and not result.started_at:
            said = f"was given up after {longest:.0f} s, far longer than others take to build"
            return result.model_copy(update={"message": said})
        self._build_seconds.extend(filter(None, [result.build_seconds]))
        return result

    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltProgram:
        program = await self.program(candidate, limits)
        if not candidate.problem:
            return BuiltProgram(candidate, self.context.folder / _PROBLEM, program)
        file = held.enter_context(self.problems.using(number := candidate.problem_number))
        async with file.turn:
            if not file.made:
                write = partial(preparation.write_problem, number=number)
                try:
                    prepared = await self.builders.call(
                        preparation.PATIENCE_SECONDS, write, self.context.definition, file.path
                    )
                except ProcessLost as error:
                    raise WorkloadError(f"the process that computed the answers {error}") from None
                file.made = True
                self.warn(prepared.doubts)
        return BuiltProgram(candidate, file.path, program)


async def start(context: ExecutorContext) -> TvmExecutor:
    if context.definition.problems:
        return TvmExecutor(context, await Measurer.start(context), "NumPy")
    problem_file = context.folder / _PROBLEM
    prepared = await preparation.prepare(
        context.builders, context.placements[0], context.definition, problem_file
    )
    measurer = await Measurer.start(context, ProgramLoader(problem_file))
    executor = TvmExecutor(context, measurer, prepared.checked_against)
    executor.warnings += prepared.doubts
    return executor
