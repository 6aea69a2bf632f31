"""One worker checks and times a user's Python function. It is replaced when a trial spoils it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from isotune.protocol.messages import Limits, Observation, Sampling
from isotune.schema.trial import Candidate, CheckedAgainst, Outcome, Parameters, Result, Standing
from isotune.schema.workloads.python import PythonWorkload
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.devices import confinement
from isotune_runner.devices.cuda.memory_usage import GpuMemory
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.idle_waiter import IdleWaiter, retry_until_clean
from isotune_runner.measure.memory.host import HostMemory
from isotune_runner.measure.memory.monitor import MemoryWatch
from isotune_runner.measure.memory.peaks import Peaks
from isotune_runner.measure.pruning import BestTime, Timed
from isotune_runner.measure.results import failed, timed
from isotune_runner.measure.sequential_finals import finals_by_turns
from isotune_runner.measure.timing import Timing
from isotune_runner.processes import process_tree
from isotune_runner.processes.channel import ProcessLost, TimedOut
from isotune_runner.processes.fork_server import Child
from isotune_runner.workloads.python.loader import FunctionSession, Setup

_Value = TypeVar("_Value")
_Arguments = TypeVarTuple("_Arguments")

_FIELD = "spec.workload.python"
_DOING = {
    "answer": "to get the right outputs",
    "load": "to make its inputs",
    "first_call": "on its first call",
    "judge": "to be checked",
    "check_again": "to be checked again",
}
_ENOUGH_FOR_FINALS = 10.0


class PythonExecutor:
    # One on the device, and one ready to follow it.
    window = 2

    def __init__(
        self, context: ExecutorContext, workload: PythonWorkload, watch: MemoryWatch
    ) -> None:
        self._context, self._watch = context, watch
        definition, device = context.definition, context.assignment.device
        input_cache = context.folder / "inputs"
        self._setup = Setup(
            workload, context.files, input_cache, device, definition.seed, definition.sampling
        )
        self._gpu = GpuMemory.of(device)
        self._child: Child[FunctionSession] | None = None
        self._its_own: set[int] = set()
        self._best = BestTime(definition)
        self._in_finals = False
        self._turn = asyncio.Lock()
        self._standard: Parameters | None = context.default.parameters
        """The configuration that gives the right outputs where nothing else does."""
        self.checked_against = _checked_against(workload)
        self.warnings: list[str] = []

    async def open(self) -> None:
        """Finds the mistakes in the user's files that would fail every trial."""
        default = self._context.default.parameters
        try:
            async with self._worker() as child:
                names = await child.call(PATIENCE_SECONDS, FunctionSession.names, default)
        except CandidateError as error:
            raise WorkloadError(f"{_FIELD}: loading its files failed: {error}") from None
        if unused := [name for name in default if not any(name in n for n in names.values())]:
            self.warnings.append(f"No function names the parameter {', '.join(unused)}.")
        if self._context.assignment.device.kind == "opencl":
            self.warnings.append("On opencl, only work that the function waits for is timed.")
        role = "inputs"
        try:
            async with self._worker() as child:
                await child.call(PATIENCE_SECONDS, FunctionSession.inspect, default)
                if self.checked_against != "Check":
                    role = self.checked_against.lower()
                    await self._first_answer(child, default)
        except CandidateError as error:
            if role == "default":
                self._standard = None
                self.warnings.append(
                    "The default configuration failed, so outputs are compared with those of the "
                    "first that works on each runner."
                )
            elif not (error.outcome is Outcome.OUT_OF_MEMORY and names["inputs"]):
                # Otherwise another configuration's inputs may fit.
                text, field = str(error), f"{_FIELD}.{role}"
                raise WorkloadError(
                    text if text.startswith(field) else f"{field}: {text}"
                ) from None

    async def _first_answer(self, child: Child[FunctionSession], default: Parameters) -> None:
        if await _build(child, self._context.limits, FunctionSession.answer, default, default):
            self.warnings.append(
                f"The {self.checked_against.lower()}'s outputs are all zero, so a function that "
                "computes nothing may pass; check the inputs."
            )

    def tell(self, observations: Sequence[Observation]) -> None:
        self._best.tell(observations)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        async with self._turn, self._context.on_device(candidate):
            started, peaks = datetime.now(UTC), Peaks(self._gpu)
            standard, sampling = self._standard_for(candidate), self._setup.sampling
            try:
                await self._answer(candidate, limits)
                async with self._worker() as child:
                    await self._check(child, candidate, limits, peaks)
                    best = self._best.to_beat(candidate)
                    timing = await self._time(child, sampling, limits, best)
                    result = timed(timing, started, sampling.policy)
                    await asyncio.to_thread(peaks.sample, child.pid)
                    # One that can't win is not worth a second check.
                    if result.outcome is Outcome.MEASURED and result.value is not None:
                        await _build(child, limits, FunctionSession.check_again, standard)
                        speed = timing.watch.findings.speed
                        self._best.note(candidate, Timed(result.value, speed))
                    self._standard = standard
            except CandidateError as error:
                result = failed(error.outcome, str(error), started)
            metrics = result.metrics | peaks.metrics()
            return result.model_copy(update={"metrics": metrics, "finished_at": datetime.now(UTC)})

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        sampling = self._setup.sampling

        async def turn(candidate: Candidate, round: int) -> Timing:
            one = {"max_samples": 1, "warmup": None if round else sampling.warmup}
            async with self._worker() as child:
                await _build(child, limits, FunctionSession.load, candidate)
                await _build(child, limits, FunctionSession.first_call)
                return await self._time(child, sampling.model_copy(update=one), limits, ())

        async def confirm(candidate: Candidate) -> None:
            await self._answer(candidate, limits)
            standard = self._standard_for(candidate)
            async with self._worker() as child:
                await _build(child, limits, FunctionSession.load, candidate)
                await _build(child, limits, FunctionSession.first_call)
                await _build(child, limits, FunctionSession.judge, standard)
                await _build(child, limits, FunctionSession.check_again, standard)

        async with self._turn:
            idle_waiter = partial(self._idle_waiter, limits)
            self._in_finals = True
            try:
                return await finals_by_turns(
                    candidates, turn, sampling.policy, idle_waiter, _ENOUGH_FOR_FINALS, confirm
                )
            finally:
                self._in_finals = False

    def _standard_for(self, candidate: Candidate) -> Parameters:
        return candidate.parameters if self._standard is None else self._standard

    async def _answer(self, candidate: Candidate, limits: Limits) -> None:
        """Apart from the trial, which gets a new worker if the judge has opened the GPU."""
        standard = self._standard_for(candidate)
        async with self._worker() as child:
            await _build(child, limits, FunctionSession.answer, candidate.parameters, standard)

    async def _check(
        self, child: Child[FunctionSession], candidate: Candidate, limits: Limits, peaks: Peaks
    ) -> None:
        await _build(child, limits, FunctionSession.load, candidate)
        async with peaks.following(child.pid):
            await _build(child, limits, FunctionSession.first_call)
        await _build(child, limits, FunctionSession.judge, self._standard_for(candidate))

    async def _time(
        self,
        child: Child[FunctionSession],
        sampling: Sampling,
        limits: Limits,
        best: Sequence[Timed],
    ) -> Timing:
        timeout = limits.timeout

        async def attempt() -> Timing:
            found = await child.call(timeout, FunctionSession.time, sampling, 0.8 * timeout, best)
            is_void = found.watch.spoiled and sampling.policy == "Strict"
            if self._context.definition.is_timed or is_void:
                return found
            return await child.call(timeout, FunctionSession.energy, found)

        try:
            with self._context.pausable.paused():
                return await retry_until_clean(
                    attempt, sampling.policy, self._idle_waiter(limits, child)
                )
        except TimedOut:
            message = f"took longer than measurement.timeout ({timeout:g} s)"
            raise CandidateError(Outcome.TIMED_OUT, message) from None

    def _idle_waiter(
        self, limits: Limits, child: Child[FunctionSession] | None = None
    ) -> IdleWaiter:
        async def look() -> str | None:
            if child:
                return await child.call(PATIENCE_SECONDS, FunctionSession.look)
            async with self._worker() as idle:
                return await idle.call(PATIENCE_SECONDS, FunctionSession.look)

        return IdleWaiter(look, limits.isolation_timeout, on_wait=self._context.on_wait)

    @contextlib.asynccontextmanager
    async def _worker(self) -> AsyncIterator[Child[FunctionSession]]:
        """A watched worker. Whatever ends it is raised as a `CandidateError`."""
        child, self._child = self._child, None
        process = child or await self._context.workers.fork(
            confinement.placement(self._context.assignment)
        )
        with self._watch.over(process.pid) as monitored:
            try:
                child = child or await self._load(process)
                try:
                    yield child
                except CandidateError as error:
                    if not error.spoils_process:
                        await self._keep(child)
                    raise
                await self._keep(child)
            except (ProcessLost, CandidateError) as error:
                crashed = not isinstance(error, CandidateError) or error.outcome is Outcome.CRASHED
                if crashed and (cause := self._watch.explain(monitored)):
                    raise CandidateError(Outcome.OUT_OF_MEMORY, cause) from None
                if isinstance(error, ProcessLost):
                    raise CandidateError(Outcome.CRASHED, f"the worker {error}") from None
                raise
            finally:
                if monitored.killed_because:
                    self._child = None
                if self._child is None and process.alive:
                    await process.stop()

    async def _load(self, process: Child[Any]) -> Child[FunctionSession]:
        environment = confinement.environment(self._context.assignment)
        fresh = await process.restart(PATIENCE_SECONDS, environment)
        child = await fresh.become(PATIENCE_SECONDS, FunctionSession, self._setup)
        self._its_own = set(process_tree.members(child.pid))
        return child

    async def _keep(self, child: Child[FunctionSession]) -> None:
        """For the next trial, unless this one left something running."""
        if child.alive and set(process_tree.members(child.pid)) <= self._its_own:
            with contextlib.suppress(ProcessLost):
                timeout = self._context.limits.build_timeout
                if await child.call(timeout, FunctionSession.unload, not self._in_finals):
                    self._child = child


def _checked_against(workload: PythonWorkload) -> CheckedAgainst:
    if workload.check:
        return "Check"
    if workload.reference:
        return "Reference"
    return "Baseline" if workload.baseline else "Default"


async def _build(
    child: Child[FunctionSession],
    limits: Limits,
    step: Callable[[FunctionSession, *_Arguments], _Value],
    *arguments: *_Arguments,
) -> _Value:
    """A step that is not timed, and may compile."""
    try:
        return await child.call(limits.build_timeout, step, *arguments)
    except TimedOut:
        limit = f"measurement.buildTimeout ({limits.build_timeout:g} s)"
        raise CandidateError(
            Outcome.TIMED_OUT, f"took longer than {limit} {_DOING[step.__name__]}"
        ) from None


async def start(context: ExecutorContext) -> PythonExecutor:
    workload = context.definition.workload.python
    assert workload
    device = context.assignment.device
    if context.definition.sampling.cache == "cold" and not (
        device.on_host or device.kind == "cuda"
    ):
        raise WorkloadError(
            "spec.measurement.cache: isotune has no way into a function's OpenCL context, so it "
            "can't flush that device's cache; remove it"
        )
    executor = PythonExecutor(context, workload, MemoryWatch(HostMemory()))
    await executor.open()
    return executor
