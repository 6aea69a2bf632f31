"""Tunes a model's subgraphs as any TVM run's problems, and at the end tries the whole model."""

import pkgutil
from operator import attrgetter, methodcaller
from typing import Any

from isotune.protocol.messages import FinalsReport, Limits, Lineup
from isotune.schema.table import ModelStatus
from isotune.schema.trial import Candidate, Outcome
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.errors import CandidateError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.measurer import Measurer
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import CpuPlacement
from isotune_runner.workloads.tvm.executor import TvmExecutor
from isotune_runner.workloads.tvm.model import onnx_file

_PROBLEM = "whole-model"
_TUNED, _UNTUNED = Candidate(key="model"), Candidate(key="untuned", default=True)


class ModelExecutor(TvmExecutor):
    async def prepare(self) -> None:
        """Now, since a model that onnxruntime can't run is not worth tuning."""
        arguments = self.context.definition, self.context.folder / _PROBLEM
        self.warn(await self._apart(self.context.placements[0], "write_problem", *arguments))

    async def whole_model(self, lineup: Lineup, limits: Limits) -> FinalsReport:
        context, chosen = self.context, {each.problem_number: each for each in lineup.candidates}

        async def build(which: Candidate) -> BuiltProgram:
            try:
                program = await self.builders.call(
                    PATIENCE_SECONDS,
                    methodcaller("whole", {} if which.default else chosen, lineup.failed),
                )
            except ProcessLost as error:
                raise CandidateError(Outcome.BUILD_FAILED, f"the builder {error}") from None
            return BuiltProgram(which, context.folder / _PROBLEM, program)

        tuned, untuned = (
            e.result for e in await self.measurer.finals([_TUNED, _UNTUNED], limits, build)
        )
        if tuned.value is None:
            said = f"{tuned.outcome}, beside onnxruntime: {tuned.message:.1500}."
            return FinalsReport(number=lineup.number, standings=[], failure=said)
        assignment = context.assignment
        cores = CpuPlacement(assignment.device.cores or assignment.spare)
        threads = len(assignment.device.cores) or len(context.placements)
        theirs = await self._apart(cores, "latency", context.definition.seed, threads)
        problems = context.definition.problems.problems if context.definition.problems else []
        found = ModelStatus(
            value=tuned.value,
            low=tuned.low,
            high=tuned.high,
            untuned=untuned.value,
            onnxruntime=theirs,
            isolation=tuned.isolation.verdict,
            digest=await self.builders.call(PATIENCE_SECONDS, attrgetter("digest")),
            untunable=await self.builders.call(PATIENCE_SECONDS, methodcaller("untunable")),
            unscheduled=[str(problems[each].values["subgraph"]) for each in lineup.failed],
        )
        return FinalsReport(number=lineup.number, standings=[], model=found)

    async def _apart(self, placement: CpuPlacement, function: str, *arguments: object) -> Any:
        """In a process of its own, which takes onnxruntime's threads and memory with it."""
        child = await self.context.builders.fork(placement)
        try:
            return await child.call(PATIENCE_SECONDS, _call, function, *arguments)
        except ProcessLost as error:
            raise onnx_file.mistake(f"the process that ran it with onnxruntime {error}") from None
        finally:
            if child.alive:
                await child.stop()


def _call(model: Any, function: str, *arguments: Any) -> Any:
    """By name, since the runner's main process must not import TVM."""
    return pkgutil.resolve_name(f"{__package__}.reference:{function}")(model, *arguments)


async def start(context: ExecutorContext) -> ModelExecutor:
    executor = ModelExecutor(context, await Measurer.start(context), "Unscheduled")
    await executor.prepare()
    return executor
