"""Builders compile a user's kernel and make its problems, and the worker checks and times it."""

import contextlib
import logging
from collections.abc import Hashable, Iterable, Sequence
from functools import partial

from isotune.protocol.messages import Limits, Observation
from isotune.schema.expressions import Expression, ExpressionError
from isotune.schema.trial import Candidate, CheckedAgainst, Outcome, Parameters, Result, Standing
from isotune_runner.build.builders import Builders
from isotune_runner.build.program import Program
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.check.problem_cache import ProblemFile, ProblemFiles
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.measurer import BuiltCandidate, Measurer
from isotune_runner.measure.results import failed
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.workloads.kernel import SourceWorkload, problems
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.reference import AdoptReference

_log = logging.getLogger(__name__)

_MOST_WARNINGS = 8


class KernelExecutor:
    def __init__(self, context: ExecutorContext, builders: Builders, measurer: Measurer) -> None:
        assert context.definition.workload.kernel
        self._spec = context.definition.workload.kernel
        self._context, self._builders, self._measurer = context, builders, measurer
        self._files = ProblemFiles(context.folder)
        self._deciding = problems.deciding_names(self._spec)
        self.checked_against: CheckedAgainst = problems.checked_against(self._spec)
        self._needs_reference = self.checked_against in ("Baseline", "Default")
        self.warnings: list[str] = []
        self._warn(self._gaps())

    @property
    def window(self) -> int:
        # One for each builder, one on the device, and one ready to follow it.
        return self._builders.count + 2

    def tell(self, observations: Sequence[Observation]) -> None:
        self._measurer.tell(observations)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        with contextlib.ExitStack() as files:
            try:
                entry = await self._enter(files, limits, candidate)
            except CandidateError as error:
                return failed(error.outcome, str(error))
            except WorkloadError as error:
                # A mistake that the default doesn't share, such as a grid that divides by zero.
                if candidate.default or candidate.baseline:
                    raise
                return failed(Outcome.LAUNCH_FAILED, str(error))
            return await self._measurer.measure(entry, limits)

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        with contextlib.ExitStack() as files:
            enter = partial(self._enter, files, limits)
            return await self._measurer.finals(candidates, limits, enter)

    async def _enter(
        self, files: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        """Its problem stays on disk until `files` is closed."""
        program = self._measurer.program_of(candidate)
        program = program or await self._builders.build(candidate, limits.build_timeout)
        file = files.enter_context(self._files.using(self._identity(candidate.parameters)))
        async with file.turn:
            await self._make(file, candidate.parameters, limits)
            if not file.answered:
                await self._adopt(file, program, limits, candidate)
        return BuiltCandidate(candidate, program, file.path)

    async def prepare(self) -> None:
        """Makes the default's problem, so that mistakes and doubts show before the first trial."""
        parameters = self._context.default.parameters
        # If the default is at fault, its trial will say so.
        with (
            contextlib.suppress(CandidateError),
            self._files.using(self._identity(parameters)) as file,
        ):
            await self._make(file, parameters, self._context.limits)

    async def _make(self, file: ProblemFile, parameters: Parameters, limits: Limits) -> None:
        if file.made:
            return
        try:
            doubts = await self._builders.call(
                PATIENCE_SECONDS, SourceWorkload.write_problem, parameters, file.path
            )
        except ProcessLost as error:
            raise WorkloadError(
                f"spec.workload.kernel.arguments: the process that ran fill and expect {error}"
            ) from None
        self._warn(doubts)
        file.made, file.answered = True, not self._needs_reference
        if not file.answered:
            await self._ask_references(file, parameters, limits)

    async def _ask_references(
        self, file: ProblemFile, parameters: Parameters, limits: Limits
    ) -> None:
        """The baseline, then the default, each with the parameters that decide this problem."""
        deciding = {name: value for name, value in parameters.items() if name in self._deciding}
        chosen = self._context.default.parameters | deciding
        for baseline in (True, False) if self._spec.baseline else (False,):
            trouble = "breaks a constraint"
            if self._is_valid(chosen):
                update = {"parameters": chosen, "baseline": baseline}
                reference = self._context.default.model_copy(update=update)
                try:
                    program = await self._builders.build(reference, limits.build_timeout)
                    return await self._adopt(file, program, limits)
                except CandidateError as error:
                    headline = str(error).partition("\n")[0]
                    trouble = f"failed ({error.outcome}: {headline:.200})"
            if baseline:
                self.checked_against = "Default"
                self._warn([f"the baseline {trouble}, so its results can't be compared with"])
            else:
                instead = "results are compared with those of the first that works"
                self._warn([f"the default configuration {trouble}, so {instead}"])
        return None

    async def _adopt(
        self, file: ProblemFile, program: Program, limits: Limits, claimed: Candidate | None = None
    ) -> None:
        adopt = AdoptReference(self._spec, self._context.definition.sampling, file.path)
        self._warn(await self._measurer.consult(program, file.path, limits, adopt, claimed))
        file.answered = True

    def _identity(self, parameters: Parameters) -> Hashable:
        return problems.identity(Configuration.of(self._context.definition, parameters))

    def _is_valid(self, parameters: Parameters) -> bool:
        constraints = self._context.definition.space.constraints
        try:
            return all(Expression(each).evaluate(parameters) for each in constraints)
        except ExpressionError:
            return False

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
                each.name for each in self._context.definition.space.parameters if each.count() != 1
            ]
            if deciding := ", ".join(name for name in knobs if name in self._deciding):
                yield (
                    f"the arguments depend on {deciding}, so results are compared only among "
                    "configurations that agree there; give an expect, a check or a baseline"
                )

    def _warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self.warnings and len(self.warnings) < _MOST_WARNINGS:
                _log.warning("%s", warning)
                self.warnings.append(warning)


async def start(context: ExecutorContext) -> KernelExecutor:
    builders = Builders(context.builders, context.placements, context.time_account)
    kernels = KernelExecutor(context, builders, await Measurer.start(context))
    await kernels.prepare()
    return kernels
