"""The calls to a worker of which trials and finals are made, each with its time limit."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from typing import TypeVar, TypeVarTuple

from isotune.protocol.messages import Limits, Sampling
from isotune.schema.trial import Outcome
from isotune_runner.errors import CandidateError
from isotune_runner.measure import clock, new_inputs
from isotune_runner.measure.device_session import CANDIDATE, DeviceSession
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.idle_waiter import IdleWaiter, retry_until_clean
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.memory.peaks import Peaks
from isotune_runner.measure.pruning import Timed
from isotune_runner.measure.timing import Timing
from isotune_runner.measure.worker import Worker

_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")

# After so long with no work, a device may have lowered its clocks.
_IDLE_SECONDS = 1.0
_LOOK_SECONDS = 60
# Some steps run a slow candidate, or its reference, up to so many times.
_RUNS = 3


class Steps:
    def __init__(
        self, context: ExecutorContext, worker: Worker, clock: Callable[[], float]
    ) -> None:
        self._context, self.worker, self.clock = context, worker, clock
        self.sampling = context.definition.sampling
        self._interpreted = worker.setting.loader.interpreted
        self._wants_energy = not context.definition.is_timed
        self._last_used: float | None = None

    def note_use(self) -> None:
        self._last_used = self.clock()

    async def time(
        self, limits: Limits, left: float, best: Sequence[Timed], sampling: Sampling | None = None
    ) -> Timing:
        policy = self.sampling.policy

        async def attempt() -> Timing:
            deadline = self.clock() + left
            await self.wake(CANDIDATE, limits, left, sampling)
            rest = deadline - self.clock()
            found = await self.run(limits, rest, DeviceSession.time, 0.8 * rest, best, sampling)
            if self._wants_energy and not (found.watch.spoiled and policy == "Strict"):
                found = await self.run(limits, limits.timeout, DeviceSession.energy, found)
            self.note_use()
            await self.check_clock(limits)
            return found

        with self.paused(self._interpreted):
            return await retry_until_clean(attempt, policy, self.idle_waiter(limits))

    def paused(self, wanted: bool) -> contextlib.AbstractContextManager[None]:
        """A function may compile for minutes, so for one only the timing stops other work."""
        return self._context.pausable.paused() if wanted else contextlib.nullcontext()

    @contextlib.asynccontextmanager
    async def loaded(
        self, entry: BuiltCandidate, limits: Limits, for_a_trial: bool = True, judged: bool = True
    ) -> AsyncIterator[None]:
        try:
            await self.load(CANDIDATE, entry, limits, judged)
            yield
        finally:
            await self.clear(limits, for_a_trial)

    async def load(
        self, name: str, entry: BuiltCandidate, limits: Limits, judged: bool = True
    ) -> None:
        await self.worker.open()
        if self._interpreted and judged:
            seconds = _RUNS * limits.build_timeout
            limit = f"{_RUNS} times measurement.buildTimeout ({seconds:g} s) to get right outputs"
            if not await self.worker.call(seconds, limit, DeviceSession.prepare, entry):
                await self.worker.stop()
                await self.worker.open()
        await self.build(limits, "to load", DeviceSession.load, name, entry)
        self.worker.loaded.add(name)

    async def unload(self, names: Sequence[str], limits: Limits) -> None:
        """Their trials are over, so a fault here costs only the worker."""
        with contextlib.suppress(CandidateError):
            for name in names:
                if self.worker.alive and name in self.worker.loaded:
                    self.worker.loaded.remove(name)
                    await self.worker.call(limits.timeout, "", DeviceSession.unload, name)

    async def clear(self, limits: Limits, for_a_trial: bool = True) -> None:
        """Leaves nothing of the candidate that could be charged to the next."""
        with contextlib.suppress(CandidateError):
            if self.worker.alive and not await self.worker.call(
                limits.timeout, "", DeviceSession.is_tidy, for_a_trial
            ):
                await self.worker.stop()
        await self.unload([CANDIDATE], limits)

    async def wake(
        self, name: str, limits: Limits, left: float, sampling: Sampling | None = None
    ) -> None:
        if self.was_idle() and (sampling or self.sampling).warmup is None:
            await self.run(limits, left, DeviceSession.wake, name, left / 4)

    def was_idle(self, seconds: float = _IDLE_SECONDS) -> bool:
        return self._last_used is None or self.clock() - self._last_used > seconds

    async def build(
        self,
        limits: Limits,
        doing: str,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """A step that is not timed, and may compile."""
        limit = f"measurement.buildTimeout ({limits.build_timeout:g} s) {doing}"
        return await self.worker.call(limits.build_timeout, limit, method, *arguments)

    async def check(
        self, limits: Limits, best: Sequence[Timed] = (), peaks: Peaks | None = None
    ) -> Timing | None:
        """The candidate's checked launch. Gives a timing if that has ruled it out."""
        if not self._interpreted:
            return await self.run(limits, limits.timeout, DeviceSession.check, CANDIDATE, best)
        async with peaks.following(self.worker.pid) if peaks else contextlib.nullcontext():
            await self.first_run(limits, DeviceSession.launch, CANDIDATE)
        await self.build(limits, "to be checked", DeviceSession.judge, CANDIDATE)
        return None

    async def check_clock(self, limits: Limits) -> None:
        """The worker's reading must lie between two of ours, as no user's code runs here."""
        before = clock.now()
        reading = await self.run(limits, limits.timeout, DeviceSession.read_clock)
        if not before <= reading <= clock.now():
            await self.worker.stop()
            message = "the worker's clock has been tampered with, so its times mean nothing"
            raise CandidateError(Outcome.WRONG_RESULT, message)

    async def confirm(self, name: str, limits: Limits, *, alone: bool, may_win: bool) -> None:
        """After timing. Raises `CandidateError` unless it is right, and as fast, on new inputs."""
        field = "buildTimeout" if self._interpreted else "timeout"
        seconds = _RUNS * (limits.build_timeout if self._interpreted else limits.timeout)
        limit = f"{_RUNS} times measurement.{field} ({seconds:g} s) to be checked again"
        on_host = self.worker.setting.drifts
        with contextlib.nullcontext() if self._interpreted else self.worker.undisturbed():
            found = await self.worker.call(seconds, limit, DeviceSession.check_again, name, alone)
        # An earlier function may have left its answer for the second inputs where this one looks.
        if found.is_as_fast(on_host) and not (may_win and self._interpreted):
            return
        fastest = math.inf
        for _ in range(new_inputs.TRIES):
            found = await self.worker.call(seconds, limit, DeviceSession.time_new_inputs, name)
            found = replace(found, new=(fastest := min(fastest, found.new)))
            if found.is_as_fast(on_host):
                return
        raise CandidateError(Outcome.WRONG_RESULT, found.message())

    async def first_run(
        self,
        limits: Limits,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """A step that runs the candidate on inputs that are new to it."""
        if self._interpreted:
            return await self.build(limits, "on a first call", method, *arguments)
        return await self.run(limits, limits.timeout, method, *arguments)

    async def run(
        self,
        limits: Limits,
        seconds: float,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        limit = f"measurement.timeout ({limits.timeout:g} s)"
        with self.worker.undisturbed():
            return await self.worker.call(seconds, limit, method, *arguments)

    def idle_waiter(self, limits: Limits) -> IdleWaiter:
        async def look() -> str | None:
            limit = f"{_LOOK_SECONDS} s to look for other users of the device"
            return await self.worker.call(_LOOK_SECONDS, limit, DeviceSession.look)

        return IdleWaiter(look, limits.isolation_timeout, self.clock, on_wait=self._context.on_wait)
