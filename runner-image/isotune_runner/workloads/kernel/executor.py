"""Builders compile a user's kernel and make its problems, and the worker checks and times it."""

import contextlib
from collections.abc import Hashable, Iterable

from isotune.protocol.messages import Limits
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.expressions import Expression, all_hold
from isotune.schema.trial import Candidate, Parameters
from isotune.schema.workloads.kernel import KernelWorkload
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.check.problem_cache import ProblemFile
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram, LoadedProgram
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.workloads.kernel import problems
from isotune_runner.workloads.kernel.check import NumpyCheck
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.numpy_code import NumpyCode
from isotune_runner.workloads.kernel.reference import AdoptReference
from isotune_runner.workloads.kernel.workload import SourceWorkload


class KernelExecutor(Pipeline):
    def __init__(self, context: ExecutorContext, measurer: Measurer) -> None:
        self._spec = context.definition.workload.of(KernelWorkload)
        super().__init__(context, measurer, problems.checked_against(self._spec))
        self._deciding = problems.deciding_names(self._spec)
        self._needs_reference = self.checked_against in ("Baseline", "Default")
        self._check_is_untested = True
        self.warn(CodedWarning(each, WarningCode.WEAK_CHECK) for each in self._gaps())

    async def build(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltProgram:
        program = await self.program(candidate, limits)
        file = held.enter_context(self.problems.using(self._identity(candidate)))
        check = self._check(candidate.values)
        built = BuiltProgram(candidate, file.path, program, check)
        async with file.turn:
            await self._make(file, candidate, limits)
            if not file.answered:
                await self._adopt(file, built, limits, candidate)
            if self._check_is_untested and check:
                _, doubts = await self.measurer.ask_candidate(
                    built, limits, [LoadedProgram.run_on], candidate, then=check.test
                )
                self._check_is_untested = False
                self.warn(doubts or [])
        return built

    async def prepare(self, default: Candidate) -> None:
        """Makes the default's problem, so that mistakes and doubts show before the first trial."""
        # If the default is at fault, its trial will say so.
        with (
            contextlib.suppress(CandidateError),
            self.problems.using(self._identity(default)) as it,
        ):
            await self._make(it, default, self.context.limits)

    async def _make(self, file: ProblemFile, candidate: Candidate, limits: Limits) -> None:
        if file.made:
            return
        try:
            doubts = await self.builders.call(
                PATIENCE_SECONDS, SourceWorkload.write_problem, candidate.values, file.path
            )
        except ProcessLost as error:
            raise WorkloadError(
                f"spec.workload.kernel.arguments: the process that ran fill and expect {error}"
            ) from None
        self.warn(doubts)
        configuration = Configuration.of(self.context.definition, candidate.values)
        self.note_size(candidate, problems.elements(configuration), self._deciding)
        file.made, file.answered = True, not self._needs_reference
        if not file.answered:
            await self._ask_references(file, candidate, limits)

    async def _ask_references(
        self, file: ProblemFile, candidate: Candidate, limits: Limits
    ) -> None:
        """The baseline, then the default, each with the parameters that decide this problem."""
        default = await self.context.default_on(candidate.problem_number) or candidate
        deciding = {n: value for n, value in candidate.parameters.items() if n in self._deciding}
        chosen = default.values | deciding
        for baseline in (True, False) if self._spec.baseline else (False,):
            trouble = "breaks a constraint"
            if self._is_valid(chosen):
                update = {"parameters": default.parameters | deciding, "baseline": baseline}
                reference = default.model_copy(update=update)
                try:
                    program = await self.builders.build(reference, limits.build_timeout)
                    built = BuiltProgram(reference, file.path, program, self._check(chosen))
                    return await self._adopt(file, built, limits)
                except CandidateError as error:
                    headline = str(error).partition("\n")[0]
                    trouble = f"failed ({error.outcome}: {headline:.200})"
            if baseline:
                self.checked_against = "Default"
                text = f"the baseline {trouble}, so its results can't be compared with"
                self.warn([CodedWarning(text, WarningCode.BASELINE_UNUSABLE)])
            else:
                instead = "results are compared with those of the first that works"
                text = f"the default configuration {trouble}, so {instead}"
                self.warn([CodedWarning(text, WarningCode.DEFAULT_UNUSABLE)])
        return None

    async def _adopt(
        self,
        file: ProblemFile,
        built: BuiltProgram,
        limits: Limits,
        claimed: Candidate | None = None,
    ) -> None:
        spec = self._spec.with_dtypes(built.candidate.values)
        adopt = AdoptReference(spec, self.context.definition.sampling, file.path)
        for doubts in await self.measurer.ask_candidate(built, limits, adopt.steps(), claimed):
            self.warn(doubts)
        file.answered = True

    def _check(self, parameters: Parameters) -> NumpyCheck | None:
        if not self._spec.check:
            return None
        definition = self.context.definition
        code = NumpyCode("check", self._spec.check, self.context.files.absolute())
        return NumpyCheck(code, Configuration.of(definition, parameters), definition.seed)

    def _identity(self, candidate: Candidate) -> Hashable:
        configuration = Configuration.of(self.context.definition, candidate.values)
        return candidate.problem_number, problems.identity(configuration)

    def _is_valid(self, parameters: Parameters) -> bool:
        return all_hold(map(Expression, self.context.definition.space.constraints), parameters)

    def _gaps(self) -> Iterable[str]:
        """What the manifest leaves unchecked."""
        if self.checked_against == "Nothing":
            yield "no argument has role: output or role: inout, so no result is checked"
        if self.checked_against == "Expect" and not self._spec.check:
            for each in self._spec.arguments:
                if each.is_result and not each.expect:
                    yield f"{each.name} is not checked; give it an expect, or role: scratch"
        if self.checked_against == "Default":
            knobs = [
                each.name for each in self.context.definition.space.parameters if each.count() != 1
            ]
            if deciding := ", ".join(name for name in knobs if name in self._deciding):
                yield (
                    f"the arguments depend on {deciding}, so results are compared only among "
                    "configurations that agree there; give an expect, a check or a baseline"
                )


async def start(context: ExecutorContext) -> KernelExecutor:
    kernels = KernelExecutor(context, await Measurer.start(context))
    await kernels.prepare_any(kernels.prepare)
    return kernels
