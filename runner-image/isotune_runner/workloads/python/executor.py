"""A function needs no builder. The worker makes its inputs and right outputs, and calls it."""

import asyncio
import contextlib
import json
from dataclasses import replace

from isotune.protocol.messages import Limits
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.trial import Candidate, CheckedAgainst, Outcome, Parameters, Result
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.check.problem_cache import ProblemCache
from isotune_runner.devices import monitor_of
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.workloads.adapter import WorkloadAdapter
from isotune_runner.workloads.python.comparison import Types
from isotune_runner.workloads.python.loaded_function import LoadedFunction
from isotune_runner.workloads.python.loader import FunctionLoader
from isotune_runner.workloads.python.problems import FunctionCall

_FIELD = "spec.workload.python"
_PATIENCE = PATIENCE_SECONDS, f"{PATIENCE_SECONDS} s"
# A slow reference is run so many times on each draw, to find its tolerances.
_REFERENCE_RUNS = 3
_WORKED = (Outcome.MEASURED, Outcome.PRUNED, Outcome.DISTURBED)


class PythonExecutor(Pipeline):
    def __init__(self, context: ExecutorContext, measurer: Measurer, shaping: list[str]) -> None:
        """`shaping` names the parameters on which the inputs depend."""
        workload = context.definition.workload.of(PythonWorkload)
        super().__init__(context, measurer, _checked_against(workload))
        # A user's reference may be slow, however large its outputs.
        count = context.definition.problem_count
        self.problems = ProblemCache.for_run(context.folder, count, fewest=4)
        self._shaping, self._turn = shaping, asyncio.Lock()
        self._standards: dict[int, Parameters | None] = {}
        """For each problem that has been prepared. None while nothing has worked there."""
        self._check_is_untested = self.checked_against == "Check"
        self._types: dict[str, Types] = {}
        self._sized: set[str] = set()

    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> FunctionCall:
        if (problem := candidate.problem_number) not in self._standards:
            await self.prepare(await self.context.default_on(problem) or candidate)
        call = await self._with_types(self._call(held, candidate), limits)
        is_shaped = not candidate.parameters.keys().isdisjoint(self._shaping)
        if is_shaped and (identity := self._identity(candidate)) not in self._sized:
            self._sized.add(identity)
            with contextlib.suppress(CandidateError):  # Its trial will tell of it.
                ask, seconds = self.measurer.ask_loader, limits.build_timeout
                elements = await ask(seconds, "", FunctionLoader.elements, call)
                self.note_size(candidate, elements, self._shaping)
        if self._check_is_untested:
            asks = LoadedFunction.run_once, LoadedFunction.judge_and_keep
            *_, doubts = await self.measurer.ask_candidate(
                call, limits, asks, candidate, then=LoadedFunction.test_check
            )
            self.warn(doubts or [])
            self._check_is_untested = False
        return call

    def _identity(self, candidate: Candidate) -> str:
        shaping = [candidate.values.get(name) for name in self._shaping]
        return json.dumps([candidate.problem_number, shaping])

    def _call(self, held: contextlib.ExitStack, candidate: Candidate) -> FunctionCall:
        file = held.enter_context(self.problems.using(self._identity(candidate)))
        standard = self._standards[candidate.problem_number]
        return FunctionCall(candidate, file.path, standard or candidate.values, {})

    async def _with_types(self, call: FunctionCall, limits: Limits) -> FunctionCall:
        if self.checked_against not in ("Reference", "Baseline"):
            return call
        if (identity := self._identity(call.candidate)) not in self._types:
            self._types[identity] = await self._default_types(call, limits)
        return replace(call, types=self._types[identity])

    async def _default_types(self, call: FunctionCall, limits: Limits) -> Types:
        ask, seconds = self.measurer.ask_loader, limits.build_timeout
        try:
            return await ask(seconds, "", FunctionLoader.default_types, call)
        except CandidateError:  # Its own trial will tell of it.
            return await ask(*_PATIENCE, FunctionLoader.types_of_inputs, call)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        async with self._turn:  # The first that works may be the standard for the next.
            result = await super().try_out(candidate, limits)
            if result.outcome in _WORKED:
                self._has_worked(candidate)
            return result

    async def checked(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        async with self._turn:
            built = await super().checked(held, limits, candidate)
            self._has_worked(candidate)
            return built

    def _has_worked(self, candidate: Candidate) -> None:
        if self._standards[candidate.problem_number] is None:
            self._standards[candidate.problem_number] = candidate.values

    async def prepare(self, default: Candidate) -> None:
        """Finds the mistakes in the user's files that would fail every trial of its problem."""
        self._standards[default.problem_number] = default.values
        role, limits, ask = "inputs", self.context.limits, self.measurer.ask_loader
        try:
            with contextlib.ExitStack() as held:
                call = self._call(held, default)
                await ask(*_PATIENCE, FunctionLoader.require_fit, call)
                if self.checked_against != "Check":
                    role = self.checked_against.lower()
                seconds = _REFERENCE_RUNS * limits.build_timeout
                limit = f"{_REFERENCE_RUNS} times measurement.buildTimeout ({seconds:g} s)"
                await ask(seconds, limit, FunctionLoader.complete, call)
                call = await self._with_types(call, limits)
                self.warn(await ask(*_PATIENCE, FunctionLoader.doubts, call))
        except CandidateError as error:
            if role == "default":
                self._standards[default.problem_number] = None
                text = (
                    "The default configuration failed, so outputs are compared with those of the "
                    "first that works on each runner."
                )
                self.warn([CodedWarning(text, WarningCode.DEFAULT_UNUSABLE)])
            elif not (error.outcome is Outcome.OUT_OF_MEMORY and self._shaping):
                # Otherwise another configuration's inputs may fit.
                text, field = str(error), f"{_FIELD}.{role}"
                raise WorkloadError(
                    text if text.startswith(field) else f"{field}: {text}"
                ) from None


def _checked_against(workload: PythonWorkload) -> CheckedAgainst:
    if workload.check:
        return "Check"
    if workload.reference:
        return "Reference"
    return "Baseline" if workload.baseline else "Default"


class PythonAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> PythonExecutor:
        definition, default = context.definition, context.default.values
        monitor = monitor_of(device := context.assignment.device)
        if definition.sampling.cache == "cold" and not monitor.flusher():
            raise WorkloadError(
                f"spec.measurement.cache: isotune has no way into a function's {device.kind} "
                "context, so it can't flush that device's cache; remove it"
            )
        loader = FunctionLoader(
            definition.workload.of(PythonWorkload), context.files, definition.seed
        )
        try:
            measurer = await Measurer.start(context, loader)
            names = await measurer.ask_loader(*_PATIENCE, FunctionLoader.names, default)
        except CandidateError as error:
            raise WorkloadError(f"{_FIELD}: loading its files failed: {error}") from None
        executor = PythonExecutor(context, measurer, names["inputs"])
        if unused := [name for name in default if not any(name in n for n in names.values())]:
            text = f"No function names the parameter {', '.join(unused)}."
            executor.warnings.append(CodedWarning(text, WarningCode.UNUSED_PARAMETER))
        if not monitor.synchronizer():
            text = f"On {device.kind}, only work that the function waits for is timed."
            executor.warnings.append(CodedWarning(text, WarningCode.UNTIMED_WORK))
        await executor.prepare_any(executor.prepare)
        return executor
