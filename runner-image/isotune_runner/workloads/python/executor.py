"""The worker makes a function's inputs and right outputs, and calls it."""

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
from isotune_runner.workloads.python.comparison import Types
from isotune_runner.workloads.python.device_clock import WAITS
from isotune_runner.workloads.python.loaded_function import LoadedFunction
from isotune_runner.workloads.python.loader import FunctionLoader
from isotune_runner.workloads.python.problems import FunctionCall

FIELD = "spec.workload.python"
PATIENCE = PATIENCE_SECONDS, f"{PATIENCE_SECONDS} s"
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
        self._compares_clocks = bool(monitor_of(context.assignment.device).call_timer())

    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> FunctionCall:
        await self._prepare_for(candidate)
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

    async def _prepare_for(self, candidate: Candidate) -> None:
        if (problem := candidate.problem_number) not in self._standards:
            await self.prepare(await self.context.default_on(problem) or candidate)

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
            return await ask(*PATIENCE, FunctionLoader.types_of_inputs, call)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        async with self._turn:  # The first that works may be the standard for the next.
            return await self._try_in_turn(candidate, limits)

    async def _try_in_turn(self, candidate: Candidate, limits: Limits) -> Result:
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
                await self._require_fit(call)
                if self.checked_against != "Check":
                    role = self.checked_against.lower()
                seconds = _REFERENCE_RUNS * limits.build_timeout
                limit = f"{_REFERENCE_RUNS} times measurement.buildTimeout ({seconds:g} s)"
                await ask(seconds, limit, FunctionLoader.complete, call)
                call = await self._with_types(call, limits)
                self.warn(await ask(*PATIENCE, FunctionLoader.doubts, call))
                await self._compare_clocks(call)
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
                text, field = str(error), f"{FIELD}.{role}"
                raise WorkloadError(
                    text if text.startswith(field) else f"{field}: {text}"
                ) from None

    async def _require_fit(self, call: FunctionCall) -> None:
        await self.measurer.ask_loader(*PATIENCE, FunctionLoader.require_fit, call)

    async def _compare_clocks(self, default: FunctionCall) -> None:
        """On each problem, since dispatch matters most in the smallest, until it has told."""
        if not self._compares_clocks:
            return
        clock, asks = self.context.definition.sampling.clock, [LoadedFunction.run_once]
        with contextlib.suppress(CandidateError):  # Its trial will tell of it.
            *_, found = await self.measurer.ask_candidate(
                default, self.context.limits, asks, then=LoadedFunction.by_both_clocks
            )
            assert found
            if found.device is None and clock == "device":
                raise WorkloadError(f"spec.measurement.clock: {WAITS}")
            self.warn(warnings := found.warnings(clock))
            self._compares_clocks = clock == "wall" and found.device is not None and not warnings


def _checked_against(workload: PythonWorkload) -> CheckedAgainst:
    if workload.check:
        return "Check"
    if workload.reference:
        return "Reference"
    return "Baseline" if workload.baseline else "Default"
