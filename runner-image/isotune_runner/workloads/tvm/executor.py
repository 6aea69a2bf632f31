"""Builders turn TVM's schedules into programs, and make the inputs of each problem."""

import contextlib
from functools import partial

from isotune.protocol.messages import Limits
from isotune.schema.trial import Candidate
from isotune_runner.check import preparation
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram, ProgramLoader
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.processes.channel import ProcessLost

_PROBLEM = "problem"


class TvmExecutor(Pipeline):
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
