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
        self.problems = ProblemCache(context.folder, fewest=4)
        self._shaping, self._turn = shaping, asyncio.Lock()
        self._standard: Parameters | None = context.default.parameters
        self._needs_types = self._check_is_untested = False
        self._types: dict[str, Types] = {}

    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> FunctionCall:
        parameters = candidate.parameters
        identity = json.dumps([parameters.get(name) for name in self._shaping])
        file = held.enter_context(self.problems.using(identity))
        standard = parameters if self._standard is None else self._standard
        call = FunctionCall(candidate, file.path, standard, {})
        if self._needs_types and identity not in self._types:
            self._types[identity] = await self._default_types(call, limits)
        call = replace(call, types=self._types.get(identity, {}))
        if self._check_is_untested:
            asks = LoadedFunction.run_once, LoadedFunction.judge_and_keep
            *_, doubts = await self.measurer.ask_candidate(
                call, limits, asks, candidate, then=LoadedFunction.test_check
            )
            self.warnings += doubts or []
            self._check_is_untested = False
        return call

    async def _default_types(self, call: FunctionCall, limits: Limits) -> Types:
        ask, seconds = self.measurer.ask_loader, limits.build_timeout
        try:
            return await ask(seconds, "", FunctionLoader.default_types, call)
        except CandidateError:  # Its own trial will tell of it.
            return await ask(*_PATIENCE, FunctionLoader.types_of_inputs, call)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        async with self._turn:  # The first that works may be the standard for the next.
            result = await super().try_out(candidate, limits)
            if self._standard is None and result.outcome in _WORKED:
                self._standard = candidate.parameters
            return result

    async def checked(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        async with self._turn:
            built = await super().checked(held, limits, candidate)
            if self._standard is None:
                self._standard = candidate.parameters
            return built

    async def prepare(self) -> None:
        """Finds the mistakes in the user's files that would fail every trial."""
        role, limits, ask = "inputs", self.context.limits, self.measurer.ask_loader
        try:
            with contextlib.ExitStack() as held:
                call = await self.build(held, limits, self.context.default)
                await ask(*_PATIENCE, FunctionLoader.require_fit, call)
                if self.checked_against != "Check":
                    role = self.checked_against.lower()
                seconds = _REFERENCE_RUNS * limits.build_timeout
                limit = f"{_REFERENCE_RUNS} times measurement.buildTimeout ({seconds:g} s)"
                await ask(seconds, limit, FunctionLoader.complete, call)
                self._needs_types = self.checked_against in ("Reference", "Baseline")
                call = await self.build(held, limits, self.context.default)
                self.warnings += await ask(*_PATIENCE, FunctionLoader.doubts, call)
        except CandidateError as error:
            if role == "default":
                self._standard = None
                text = (
                    "The default configuration failed, so outputs are compared with those of the "
                    "first that works on each runner."
                )
                self.warnings.append(CodedWarning(text, WarningCode.DEFAULT_UNUSABLE))
            elif not (error.outcome is Outcome.OUT_OF_MEMORY and self._shaping):
                # Otherwise another configuration's inputs may fit.
                text, field = str(error), f"{_FIELD}.{role}"
                raise WorkloadError(
                    text if text.startswith(field) else f"{field}: {text}"
                ) from None
        self._needs_types = self.checked_against in ("Reference", "Baseline")
        self._check_is_untested = self.checked_against == "Check"


def _checked_against(workload: PythonWorkload) -> CheckedAgainst:
    if workload.check:
        return "Check"
    if workload.reference:
        return "Reference"
    return "Baseline" if workload.baseline else "Default"


class PythonAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> PythonExecutor:
        definition, default = context.definition, context.default.parameters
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
        await executor.prepare()
        return executor
