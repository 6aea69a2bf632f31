"""Has builders compile what a function will launch, side by side, before its trial.

Only a real call shows how Triton specialises a kernel. So the worker makes a dry run, which ends
at the first kernel with no binary, and makes another once a builder has compiled that one.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from isotune.protocol.messages import Definition, Limits
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.trial import Candidate, Outcome, Result, Standing, split_key
from isotune.space.configurations import ListedSpace
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.results import failed
from isotune_runner.workloads.python.executor import PATIENCE, PythonExecutor
from isotune_runner.workloads.python.problems import FunctionCall
from isotune_runner.workloads.python.triton.compiler import (
    Built,
    Request,
    binaries_beside,
    failure_of,
)
from isotune_runner.workloads.python.triton.forcing import DryRun
from isotune_runner.workloads.python.triton.loader import TritonLoader

_MOST_KERNELS = 64
_INTERPRETED = (
    "Triton's interpreter ran the kernel on the CPU. That checks its results, but these times "
    "mean nothing for a GPU, and neither does the winner."
)


async def with_list(definition: Definition, measurer: Measurer) -> Definition:
    """The worker reads it, since a list often depends on the GPU."""
    listed = await measurer.ask_loader(*PATIENCE, TritonLoader.autotune_list)
    return definition.model_copy(update={"space": ListedSpace.of(listed)})


class TritonExecutor(PythonExecutor):
    def __init__(self, context: ExecutorContext, measurer: Measurer, shaping: list[str]) -> None:
        super().__init__(context, measurer, shaping)
        self._last_built: dict[str, dict[str, float]] = {}
        """Each configuration's metrics, for a trial whose dry run fails."""
        if context.assignment.device.on_host:
            self.warn([CodedWarning(_INTERPRETED, WarningCode.INTERPRETED)])

    @property
    def window(self) -> int:
        return super().window + (
            0 if self.context.assignment.device.on_host else self.builders.count
        )

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        if candidate.baseline:
            return await super().try_out(candidate, limits)
        seen = DryRun()
        try:
            async with self._compiled(candidate, limits, seen, self._turn):
                result = await self._try_in_turn(candidate, limits)
        except CandidateError as error:
            result = failed(error.outcome, str(error))
        except WorkloadError as error:
            result = failed(Outcome.LAUNCH_FAILED, str(error))
        metrics = seen.metrics or self._last_built.get(split_key(candidate.key)[0], {})
        changes = {"metrics": result.metrics | metrics, "launches": seen.launches}
        if seen.replaced and result.outcome in (Outcome.WRONG_RESULT, Outcome.CRASHED):
            changes["message"] = f"{result.message}\n{_replacing(seen)}"
        return self.with_cost(result.model_copy(update=changes), candidate)

    async def checked(
        self, held: contextlib.ExitStack, limits: Limits, candidate: Candidate
    ) -> BuiltCandidate:
        await self._compile(candidate, limits, self._turn)
        return await super().checked(held, limits, candidate)

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        await asyncio.gather(*(self._compile(each, limits, self._turn) for each in candidates))
        return await super().finals(candidates, limits)

    async def _require_fit(self, call: FunctionCall) -> None:
        """The default's outputs are needed next, and whoever prepares a problem has the turn."""
        await super()._require_fit(call)
        await self._compile(call.candidate, self.context.limits, contextlib.nullcontext())

    async def _compile(
        self, candidate: Candidate, limits: Limits, turn: AbstractAsyncContextManager[Any]
    ) -> None:
        with contextlib.suppress(CandidateError):  # Whatever runs it next will tell of it.
            if not candidate.baseline:
                async with self._compiled(candidate, limits, DryRun(), turn):
                    pass

    @contextlib.asynccontextmanager
    async def _compiled(
        self,
        candidate: Candidate,
        limits: Limits,
        seen: DryRun,
        turn: AbstractAsyncContextManager[Any],
    ) -> AsyncIterator[None]:
        """The last dry run has run the kernel, so no other trial may come before its own."""
        for _ in range(_MOST_KERNELS):
            async with turn:
                vars(seen).update(vars(await self._dry_run(candidate, limits)))
                if not seen.missing:
                    yield
                    return
            await self._build(seen.missing, limits, candidate)
        message = f"its calls needed over {_MOST_KERNELS} kernels, or another one each time"
        raise CandidateError(Outcome.BUILD_FAILED, message)

    async def _dry_run(self, candidate: Candidate, limits: Limits) -> DryRun:
        await self._prepare_for(candidate)
        limit = f"measurement.buildTimeout ({limits.build_timeout:g} s) on a first call"
        # A problem's default is run before any runner has claimed it.
        marked = self.context.on_device(candidate) if candidate.number else contextlib.nullcontext()
        with contextlib.ExitStack() as held:
            async with marked:
                ask, call = self.measurer.ask_loader, self._call(held, candidate)
                found = await ask(limits.build_timeout, limit, TritonLoader.dry_run, call)
        self.warn(_warnings(found))
        return found

    async def _build(self, request: Request, limits: Limits, candidate: Candidate) -> None:
        binaries, device = binaries_beside(self.context.files), self.context.assignment.device
        try:
            built: Built = await self.builders.compile(request, limits.build_timeout, candidate.key)
            if request.is_tuned:
                self._last_built[split_key(candidate.key)[0]] = built.metrics
            if built.too_large:
                raise CandidateError(
                    Outcome.LAUNCH_FAILED,
                    f"{request.name} needs {built.too_large} bytes of shared memory, and "
                    f"{device.model} has {device.max_shared_memory_per_block}; smaller blocks or "
                    "fewer stages need less",
                )
        except CandidateError as error:
            # Or a worker that needs its outputs would try for itself.
            binaries.keep(Built, failure_of(request.key), error)
            raise
        binaries.keep(Built, request.key, built)


def _replacing(seen: DryRun) -> str:
    return (
        f"The function passes {', '.join(seen.replaced)} itself, and isotune changes only the "
        "launch. If the value matters elsewhere too, take it as an argument of that name."
    )


def _warnings(seen: DryRun) -> list[str]:
    found = [
        f"{name} has @triton.autotune too. It is held at the first configuration that it allows, "
        "and its time counts in each trial; tune it in a run of its own."
        for name in sorted(seen.held)
    ]
    found += [
        f"No builder can compile {name} ({why:.200}), so the worker does, one at a time."
        for name, why in seen.compiled_here.items()
    ]
    if seen.replaced and seen.has_fixed_grid:
        found.append(f"The kernel's grid is no function of its configuration. {_replacing(seen)}")
    return found
