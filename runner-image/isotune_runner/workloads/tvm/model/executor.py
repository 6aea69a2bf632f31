"""Tunes a model's subgraphs as any TVM run's problems, and at the end tries the whole model."""

import contextlib
import pkgutil
import re
from collections.abc import Collection, Mapping
from operator import attrgetter, methodcaller
from typing import Any

from isotune.protocol.messages import FinalsReport, Limits, Lineup
from isotune.schema.table import ModelStatus
from isotune.schema.trial import NO_ANSWERS, Candidate, Outcome
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.measurer import Measurer
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import CpuPlacement
from isotune_runner.workloads.tvm.executor import TvmExecutor
from isotune_runner.workloads.tvm.model import onnx_file

_PROBLEM, _ATTEMPTS = "whole-model", 3
_TUNED, _UNTUNED = Candidate(key="model"), Candidate(key="untuned", default=True)


class ModelExecutor(TvmExecutor):
    _untuned: BuiltProgram | None = None

    async def prepare(self) -> None:
        """Now, since a model is not worth tuning if TVM and onnxruntime disagree on it."""
        context = self.context
        arguments = context.definition, context.folder / _PROBLEM
        self.warn(await self._apart(context.placements[0], "write_problem", *arguments))
        every = range(context.definition.problem_count)
        for unscheduled in ((), every):
            try:
                built = await self._whole(_UNTUNED, {}, unscheduled)
                await self.measurer.check(built, context.limits)
            except CandidateError as error:
                if unscheduled and error.outcome is Outcome.WRONG_RESULT:
                    raise onnx_file.mistake(
                        "even with no schedule, TVM's outputs are not onnxruntime's "
                        f"({await self._named(str(error))}). If that is only rounding, widen "
                        "measurement.rtol or atol; otherwise TVM imports an operator wrongly"
                    ) from None
            else:
                self._untuned = None if unscheduled else built
                return

    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltProgram:
        try:
            return await super().build(held, limits, candidate)
        except WorkloadError as error:
            said = str(error).removeprefix("spec.workload.tvm.function: ").partition(";")[0]
            raise CandidateError(Outcome.LAUNCH_FAILED, f"{NO_ANSWERS}: {said}") from None

    async def whole_model(self, lineup: Lineup, limits: Limits) -> FinalsReport:
        context, chosen = self.context, {each.problem_number: each for each in lineup.candidates}

        async def build(which: Candidate) -> BuiltProgram:
            if which.default and self._untuned and not lineup.failed:
                return self._untuned
            return await self._whole(which, {} if which.default else chosen, lineup.failed)

        for _ in range(_ATTEMPTS):
            standings = await self.measurer.finals([_TUNED, _UNTUNED], limits, build)
            tuned, untuned = (each.result for each in standings)
            if tuned.outcome is not Outcome.DISTURBED:
                break
        if tuned.value is None:
            said = f"{tuned.outcome}: {await self._named(tuned.message)}."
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

    async def _whole(
        self, which: Candidate, chosen: Mapping[int, Candidate], unscheduled: Collection[int]
    ) -> BuiltProgram:
        try:
            whole = methodcaller("whole", chosen, unscheduled)
            program = await self.builders.call(PATIENCE_SECONDS, whole)
        except ProcessLost as error:
            raise CandidateError(Outcome.BUILD_FAILED, f"the builder {error}") from None
        return BuiltProgram(which, self.context.folder / _PROBLEM, program)

    async def _named(self, message: str) -> str:
        """With the model's own name for the output that it blames."""
        names = await self.builders.call(PATIENCE_SECONDS, methodcaller("output_names"))
        return re.sub(r"\bbuffer\d+", lambda found: names.get(found[0], found[0]), message)[:1500]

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
    try:
        return pkgutil.resolve_name(f"{__package__}.reference:{function}")(model, *arguments)
    except MemoryError as error:
        said = f"the model's tensors don't fit in memory ({error}); give smaller sizes"
        raise onnx_file.mistake(said, "inputShapes") from None


async def start(context: ExecutorContext) -> ModelExecutor:
    executor = ModelExecutor(context, await Measurer.start(context), "Unscheduled")
    await executor.prepare()
    return executor
