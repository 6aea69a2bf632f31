"""Takes built programs through a worker: one trial at a time, and at the end the finals."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Self, TypeVar, TypeVarTuple

from isotune.protocol.messages import Limits, Observation
from isotune.schema.trial import Candidate, DeviceKind, Outcome, Result, Standing
from isotune_runner.build.program import Program
from isotune_runner.devices import backend
from isotune_runner.devices.base import Backend
from isotune_runner.errors import CandidateError
from isotune_runner.measure import round_batch
from isotune_runner.measure.device_session import BEST, CANDIDATE, DeviceSession, Setting
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.finals import FinalistFailed, hold_finals
from isotune_runner.measure.idle_waiter import IdleWaiter, retry_until_clean
from isotune_runner.measure.pruning import BestTime, Timed
from isotune_runner.measure.results import failed, timed
from isotune_runner.measure.timing import Timing
from isotune_runner.measure.worker import Worker
from isotune_runner.processes.fork_server import CpuPlacement

_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")

# After so long with no work, a device may have lowered its clocks.
_IDLE_SECONDS = 1.0
# A first run is believed only on a GPU that was at work this recently. One that waits has time.
_BUSY_SECONDS = 0.1
_LOOK_SECONDS = 60


@dataclass(frozen=True)
class BuiltCandidate:
    candidate: Candidate
    program: Program
    problem_file: Path


class Measurer:
    def __init__(
        self, context: ExecutorContext, worker: Worker, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._context, self._worker, self._clock = context, worker, clock
        self._sampling, self._device = context.definition.sampling, context.assignment.device
        self._turn = asyncio.Lock()
        self._best = BestTime(context.definition)
        self._wants_energy = not context.definition.is_timed
        self._kept: dict[str, tuple[float, BuiltCandidate]] = {}
        """The likely finalists and the one to beat, with their seconds."""
        self._leader: tuple[float, BuiltCandidate] | None = None
        """On the host, the best that this runner has timed, to be timed again beside others."""
        self._last_used: float | None = None

    @classmethod
    async def start(cls, context: ExecutorContext, problem_file: Path | None = None) -> Self:
        device, spare = context.assignment.device, context.assignment.spare
        await context.workers.prepare(_backend, device.kind)
        for parent in (context.workers, context.builders):
            parent.pin(spare or device.cores)
        setting = Setting(
            device, context.definition.sampling, context.folder / "turn", problem_file
        )
        worker = Worker(
            context.workers, CpuPlacement(device.cores or spare), setting, crowded=not spare
        )
        await worker.open()
        return cls(context, worker)

    def tell(self, observations: Sequence[Observation]) -> None:
        self._best.tell(observations)

    def program_of(self, candidate: Candidate) -> Program | None:
        """If it has been kept for the finals."""
        return kept[1].program if (kept := self._kept.get(candidate.key)) else None

    async def measure(self, entry: BuiltCandidate, limits: Limits) -> Result:
        """May raise `NotExclusive`."""
        async with self._turn, self._context.on_device(entry.candidate):
            while True:
                started = None
                try:
                    await self._load_candidate(entry, limits)
                    with self._context.pausable.paused():
                        started = datetime.now(UTC)
                        return await self._trial(entry, limits, started)
                except CandidateError as error:
                    if self._leader and self._worker.at_fault() == BEST:
                        self._leader = None  # The finals will find it out.
                        await self._worker.stop()
                        continue
                    await self._clear(limits)
                    return failed(error.outcome, str(error), started)

    async def consult(
        self,
        program: Program,
        problem_file: Path,
        limits: Limits,
        ask: Callable[[DeviceSession], _Answer],
        claimed: Candidate | None = None,
    ) -> _Answer:
        """Calls `ask` in the worker, with the program loaded. May raise `CandidateError`."""
        marked = self._context.on_device(claimed) if claimed else contextlib.nullcontext()
        async with self._turn, marked:
            try:
                await self._load(CANDIDATE, program, problem_file, limits)
                return await self._run(limits, limits.timeout, ask)
            finally:
                await self._clear(limits)

    async def finals(
        self,
        candidates: Sequence[Candidate],
        limits: Limits,
        enter: Callable[[Candidate], Awaitable[BuiltCandidate]],
    ) -> list[Standing]:
        """`enter` may raise `CandidateError`, which drops that finalist."""
        entered = await asyncio.gather(*(_or_error(enter(each)) for each in candidates))
        entries = {each.key: entry for each, entry in zip(candidates, entered, strict=True)}
        first_runs: dict[str, float] = {}

        async def assemble(keys: Sequence[str]) -> None:
            """In a new worker too, after one has fallen."""
            await self._worker.open()
            for key in sorted(set(keys) - self._worker.loaded, key=list(entries).index):
                try:
                    if isinstance(entry := entries[key], CandidateError):
                        raise entry
                    await self._load(key, entry.program, entry.problem_file, limits)
                    start = self._clock()
                    await self._run(limits, limits.timeout, DeviceSession.check, key)
                    first_runs[key] = self._clock() - start
                except CandidateError as error:
                    raise FinalistFailed(key, error) from None

        async def play(orders: list[list[str]]) -> round_batch.RoundBatch:
            await assemble(keys := list({key for order in orders for key in order}))
            rounds = 2 * round_batch.TRIES * sum(first_runs[key] for key in keys)
            try:
                await self._wake(min(keys, key=first_runs.__getitem__), limits, limits.timeout)
                seconds = limits.timeout + round_batch.LONGEST_BATCH + rounds
                played = await self._run(limits, seconds, DeviceSession.play, orders)
            except CandidateError as error:
                culprit = self._worker.at_fault()
                raise FinalistFailed(culprit if culprit in keys else keys[0], error) from None
            self._last_used = self._clock()
            return played

        async def confirm(keys: list[str]) -> None:
            await assemble(keys)
            for key in keys:
                try:
                    await self._run(limits, limits.timeout, DeviceSession.confirm, key)
                except CandidateError as error:
                    raise FinalistFailed(key, error) from None

        async with self._turn:
            with self._context.pausable.paused():
                await self._unload(list(self._worker.loaded), limits)
                policy, idle_waiter = self._sampling.policy, partial(self._idle_waiter, limits)
                standings = await hold_finals(
                    candidates, play, policy, idle_waiter, confirm, self._clock
                )
            await self._worker.stop()
            return standings

    async def _trial(self, entry: BuiltCandidate, limits: Limits, started: datetime) -> Result:
        best, start = self._best.to_beat(entry.candidate), self._clock()
        at_once = best if self._first_run_tells() else ()
        timing = await self._run(limits, limits.timeout, DeviceSession.check, CANDIDATE, at_once)
        left = limits.timeout - (self._clock() - start)

        async def attempt() -> Timing:
            deadline = self._clock() + left
            await self._wake(CANDIDATE, limits, left)
            rest = deadline - self._clock()
            found = await self._run(limits, rest, DeviceSession.time, 0.8 * rest, best)
            if self._wants_energy and not (
                found.watch.spoiled and self._sampling.policy == "Strict"
            ):
                found = await self._run(
                    limits, deadline - self._clock(), DeviceSession.energy, found
                )
            self._last_used = self._clock()
            return found

        timing = timing or await retry_until_clean(
            attempt, self._sampling.policy, self._idle_waiter(limits)
        )
        self._last_used = self._clock()
        result = timed(timing, started, self._sampling.policy)
        seconds = result.value if result.outcome is Outcome.MEASURED else None
        leads = self._leads(entry, seconds)
        if not await self._run(limits, limits.timeout, DeviceSession.finish, timing.pruned, leads):
            await self._worker.stop()
            leads = False
        self._worker.loaded.discard(CANDIDATE)
        if seconds is not None:
            self._best.note(entry.candidate, Timed(seconds, timing.watch.findings.speed))
            self._note(entry, seconds, leads)
        return result.model_copy(update={"finished_at": datetime.now(UTC)})

    def _first_run_tells(self) -> bool:
        """PoCL compiles during a first run, and a GPU that was idle is slow in one."""
        is_busy = not (self._device.on_host or self._was_idle(_BUSY_SECONDS))
        is_warm = self._device.kind == "cpu" or is_busy
        return is_warm and self._sampling.warmup is None

    def _leads(self, entry: BuiltCandidate, seconds: float | None) -> bool:
        if seconds is None or entry.candidate.baseline:
            return False
        is_needed = self._best.prunes and self._device.on_host
        return is_needed and (self._leader is None or seconds < self._leader[0])

    def _note(self, entry: BuiltCandidate, seconds: float, leads: bool) -> None:
        if leads:
            self._leader = seconds, entry
            self._worker.loaded.add(BEST)
        to_beat = entry.candidate.default or entry.candidate.baseline
        self._kept[entry.candidate.key] = 0.0 if to_beat else seconds, entry
        if len(self._kept) > self._sampling.finalists + 2:
            del self._kept[max(self._kept, key=lambda key: self._kept[key][0])]

    async def _load_candidate(self, entry: BuiltCandidate, limits: Limits) -> None:
        """With the best beside it, if they have one problem: two might not fit in memory."""
        await self._worker.open()
        leader = self._leader and self._leader[1]
        if not leader or leader.problem_file != entry.problem_file:
            await self._unload([BEST], limits)
        elif BEST not in self._worker.loaded:
            await self._load(BEST, leader.program, leader.problem_file, limits)
        await self._load(CANDIDATE, entry.program, entry.problem_file, limits)

    async def _load(self, name: str, program: Program, file: Path, limits: Limits) -> None:
        await self._worker.open()
        seconds = limits.build_timeout
        limit = f"measurement.buildTimeout ({seconds:g} s) to load"
        await self._worker.call(seconds, limit, DeviceSession.load, name, program, file)
        self._worker.loaded.add(name)

    async def _unload(self, names: Sequence[str], limits: Limits) -> None:
        """Their trials are over, so a fault here costs only the worker."""
        with contextlib.suppress(CandidateError):
            for name in names:
                if self._worker.alive and name in self._worker.loaded:
                    self._worker.loaded.remove(name)
                    await self._worker.call(limits.timeout, "", DeviceSession.unload, name)

    async def _clear(self, limits: Limits) -> None:
        """Leaves nothing of the candidate that could be charged to the next."""
        with contextlib.suppress(CandidateError):
            if self._worker.alive and not await self._worker.call(
                limits.timeout, "", DeviceSession.is_tidy
            ):
                await self._worker.stop()
        await self._unload([CANDIDATE], limits)

    async def _wake(self, name: str, limits: Limits, left: float) -> None:
        if self._was_idle() and self._sampling.warmup is None:
            await self._run(limits, left, DeviceSession.wake, name, left / 4)

    def _was_idle(self, seconds: float = _IDLE_SECONDS) -> bool:
        return self._last_used is None or self._clock() - self._last_used > seconds

    async def _run(
        self,
        limits: Limits,
        seconds: float,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        limit = f"measurement.timeout ({limits.timeout:g} s)"
        with self._worker.undisturbed():
            return await self._worker.call(seconds, limit, method, *arguments)

    def _idle_waiter(self, limits: Limits) -> IdleWaiter:
        async def look() -> str | None:
            limit = f"{_LOOK_SECONDS} s to look for other users of the device"
            return await self._worker.call(_LOOK_SECONDS, limit, DeviceSession.look)

        return IdleWaiter(
            look, limits.isolation_timeout, self._clock, on_wait=self._context.on_wait
        )


def _backend(kind: DeviceKind) -> Backend:
    """To call this the workers' parent imports this module, which then no new worker has to."""
    return backend(kind)


async def _or_error(entry: Awaitable[BuiltCandidate]) -> BuiltCandidate | CandidateError:
    try:
        return await entry
    except CandidateError as error:
        return error
