"""Builders turn TVM's schedules into programs, which all solve one problem."""

import contextlib

from isotune.protocol.messages import Limits
from isotune.schema.trial import Candidate
from isotune_runner.check import preparation
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram, ProgramLoader
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pipeline import Pipeline

_PROBLEM = "problem"


class TvmExecutor(Pipeline):
    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltProgram:
        program = await self.program(candidate, limits)
        return BuiltProgram(candidate, self.context.folder / _PROBLEM, program)


async def start(context: ExecutorContext) -> TvmExecutor:
    problem_file = context.folder / _PROBLEM
    prepared = await preparation.prepare(
        context.builders, context.placements[0], context.definition, problem_file
    )
    measurer = await Measurer.start(context, ProgramLoader(problem_file))
    executor = TvmExecutor(context, measurer, prepared.checked_against)
    executor.warnings += prepared.doubts
    return executor
