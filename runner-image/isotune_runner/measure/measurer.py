"""Takes built candidates through a worker: one trial at a time, and at the end the finals."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self, TypeVar, TypeVarTuple

from isotune.protocol.messages import Limits, Observation, Sampling
from isotune.schema.trial import Candidate, Outcome, Result, Standing
from isotune_runner.devices import monitor_of
from isotune_runner.errors import CandidateError
from isotune_runner.measure import round_batch
from isotune_runner.measure.device_session import BEST, CANDIDATE, DeviceSession, Setting
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.finals import FinalistFailed, hold_finals
from isotune_runner.measure.idle_waiter import IdleWaiter, retry_until_clean
from isotune_runner.measure.loaded_program import ProgramLoader
from isotune_runner.measure.loader import BuiltCandidate, Loader
from isotune_runner.measure.memory.peaks import Peaks
from isotune_runner.measure.pruning import BestTime, Timed
from isotune_runner.measure.results import failed, timed
from isotune_runner.measure.sequential_finals import finals_by_turns
from isotune_runner.measure.timing import Timing
from isotune_runner.measure.worker import Worker

_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")

# After so long with no work, a device may have lowered its clocks.
_IDLE_SECONDS = 1.0
# A first run is believed only on a GPU that was at work this recently. One that waits has time.
_BUSY_SECONDS = 0.1
_LOOK_SECONDS = 60
# In seconds. Each sample of such finals pays for new inputs and an untimed call.
_ENOUGH_IN_SEQUENCE = 10.0


class Measurer:
    def __init__(
        self, context: ExecutorContext, worker: Worker, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._context, self._worker, self._clock = context, worker, clock
        self._sampling, self._device = context.definition.sampling, context.assignment.device
        self._interpreted = worker.setting.loader.interpreted
        # Only a user's code allocates memory that its manifest does not declare.
        self._memory = monitor_of(self._device).memory() if self._interpreted else None
        self._turn = asyncio.Lock()
        self._best = BestTime(context.definition)
        self._wants_energy = not context.definition.is_timed
        self._kept: dict[str, tuple[float, BuiltCandidate]] = {}
        """The likely finalists and the one to beat, with their seconds."""
        self._leader: tuple[float, BuiltCandidate] | None = None
        """Where times drift, this runner's best, to be timed again beside others."""
        self._last_used: float | None = None

    @classmethod
    async def start(cls, context: ExecutorContext, loader: Loader | None = None) -> Self:
        """May raise `CandidateError`, if the loader runs a user's files as it opens."""
        device, spare = context.assignment.device, context.assignment.spare
        for parent in (context.workers, context.builders):
            parent.pin(spare or device.cores)
        turn, loader = context.folder / "turn", loader or ProgramLoader()
        setting = Setting(device, context.definition.sampling, turn, loader)
        worker = Worker(context.workers, context.assignment, setting)
        await worker.open()
        return cls(context, worker)

    @property
    def loader(self) -> Loader:
        return self._worker.setting.loader

    async def release_device(self) -> None:
        await self._worker.stop()

    def tell(self, observations: Sequence[Observation]) -> None:
        self._best.tell(observations)

    def built(self, candidate: Candidate) -> BuiltCandidate | None:
        """If it has been kept for the finals."""
        return kept[1] if (kept := self._kept.get(candidate.key)) else None

    async def measure(self, entry: BuiltCandidate, limits: Limits) -> Result:
        """May raise `NotExclusive`."""
        async with self._turn, self._context.on_device(entry.candidate):
            peaks = Peaks(self._memory)
            while True:
                # Making a function's inputs is work on the device already.
                started = datetime.now(UTC) if self._interpreted else None
                try:
                    await self._load_candidate(entry, limits)
                    with self._paused(not self._interpreted):
                        started = started or datetime.now(UTC)
                        result = await self._trial(entry, limits, started, peaks)
                except CandidateError as error:
                    if self._leader and self._worker.at_fault() == BEST:
                        self._leader = None  # The finals will find it out.
                        await self._worker.stop()
                        continue
                    await self._clear(limits)
                    result = failed(error.outcome, str(error), started)
                return result.model_copy(update={"metrics": result.metrics | peaks.metrics()})

    async def check(self, entry: BuiltCandidate, limits: Limits) -> None:
        """Runs it once, untimed. Raises `CandidateError` unless it is right."""
        async with self._turn, self._loaded(entry, limits):
            await self._first_run(limits, DeviceSession.check, CANDIDATE)

    async def ask_candidate(
        self,
        entry: BuiltCandidate,
        limits: Limits,
        ask: Callable[[Any], _Answer],
        claimed: Candidate | None = None,
    ) -> _Answer:
        """Calls `ask` in the worker, with the loaded candidate. May raise `CandidateError`."""
        marked = self._context.on_device(claimed) if claimed else contextlib.nullcontext()
        async with self._turn, marked, self._loaded(entry, limits):
            return await self._run(limits, limits.timeout, DeviceSession.ask_candidate, ask)

    async def ask_loader(
        self, seconds: float, limit: str, ask: Callable[..., _Answer], *arguments: object
    ) -> _Answer:
        """Calls `ask` in the worker, with its loader. May raise `CandidateError`."""
        async with self._turn:
            await self._worker.open()
            try:
                call: Callable[..., Any] = DeviceSession.ask_loader
                answer: _Answer = await self._worker.call(seconds, limit, call, ask, *arguments)
                return answer
            finally:
                await self._clear(self._context.limits)

    async def finals(
        self,
        candidates: Sequence[Candidate],
        limits: Limits,
        enter: Callable[[Candidate], Awaitable[BuiltCandidate]],
    ) -> list[Standing]:
        """`enter` may raise `CandidateError`, which drops that finalist."""
        entered = await asyncio.gather(*(_or_error(enter(each)) for each in candidates))
        entries = {each.key: entry for each, entry in zip(candidates, entered, strict=True)}

        def built(key: str) -> BuiltCandidate:
            if isinstance(entry := entries[key], CandidateError):
                raise entry
            return entry

        hold = self._finals_in_sequence if self._interpreted else self._finals_side_by_side
        async with self._turn:
            standings = await hold(candidates, limits, built)
            await self._worker.stop()
            return standings

    async def _finals_in_sequence(
        self,
        candidates: Sequence[Candidate],
        limits: Limits,
        built: Callable[[str], BuiltCandidate],
    ) -> list[Standing]:
        async def turn(candidate: Candidate, round: int) -> Timing:
            one = {"max_samples": 1, "warmup": None if round else self._sampling.warmup}
            async with self._loaded(built(candidate.key), limits, for_a_trial=False):
                await self._first_run(limits, DeviceSession.launch, CANDIDATE)
                sampling = self._sampling.model_copy(update=one)
                return await self._time(limits, limits.timeout, (), sampling)

        async def confirm(candidate: Candidate) -> None:
            async with self._loaded(built(candidate.key), limits, for_a_trial=False):
                await self._first_run(limits, DeviceSession.check, CANDIDATE)
                await self._first_run(limits, DeviceSession.confirm, CANDIDATE, True)

        policy, idle_waiter = self._sampling.policy, partial(self._idle_waiter, limits)
        return await finals_by_turns(
            candidates, turn, policy, idle_waiter, _ENOUGH_IN_SEQUENCE, confirm
        )

    async def _finals_side_by_side(
        self,
        candidates: Sequence[Candidate],
        limits: Limits,
        built: Callable[[str], BuiltCandidate],
    ) -> list[Standing]:
        order = [each.key for each in candidates]
        first_runs: dict[str, float] = {}

        async def assemble(keys: Sequence[str]) -> None:
            """In a new worker too, after one has fallen."""
            await self._worker.open()
            for key in sorted(set(keys) - self._worker.loaded, key=order.index):
                try:
                    await self._load(key, built(key), limits)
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

        with self._paused(True):
            await self._unload(list(self._worker.loaded), limits)
            policy, idle_waiter = self._sampling.policy, partial(self._idle_waiter, limits)
            return await hold_finals(candidates, play, policy, idle_waiter, confirm, self._clock)

    async def _trial(
        self, entry: BuiltCandidate, limits: Limits, started: datetime, peaks: Peaks
    ) -> Result:
        best, start = self._best.to_beat(entry.candidate), self._clock()
        at_once = best if self._first_run_tells() else ()
        async with peaks.following(self._worker.pid) if peaks.gpu else contextlib.nullcontext():
            timing = await self._first_run(limits, DeviceSession.check, CANDIDATE, at_once)
        spent = 0 if self._interpreted else self._clock() - start
        timing = timing or await self._time(limits, limits.timeout - spent, best)
        self._last_used = self._clock()
        if peaks.gpu:
            await asyncio.to_thread(peaks.sample, self._worker.pid)
        result = timed(timing, started, self._sampling.policy)
        seconds = result.value if result.outcome is Outcome.MEASURED else None
        leads = self._leads(entry, seconds)
        if not await self._first_run(limits, DeviceSession.finish, timing.pruned, leads):
            await self._worker.stop()
            leads = False
        self._worker.loaded.discard(CANDIDATE)
        if seconds is not None:
            self._best.note(entry.candidate, Timed(seconds, timing.watch.findings.speed))
            self._note(entry, seconds, leads)
        return result.model_copy(update={"finished_at": datetime.now(UTC)})

    async def _time(
        self, limits: Limits, left: float, best: Sequence[Timed], sampling: Sampling | None = None
    ) -> Timing:
        policy = self._sampling.policy

        async def attempt() -> Timing:
            deadline = self._clock() + left
            await self._wake(CANDIDATE, limits, left)
            rest = deadline - self._clock()
            found = await self._run(limits, rest, DeviceSession.time, 0.8 * rest, best, sampling)
            if self._wants_energy and not (found.watch.spoiled and policy == "Strict"):
                found = await self._run(limits, limits.timeout, DeviceSession.energy, found)
            self._last_used = self._clock()
            return found

        with self._paused(self._interpreted):
            return await retry_until_clean(attempt, policy, self._idle_waiter(limits))

    def _paused(self, wanted: bool) -> contextlib.AbstractContextManager[None]:
        """A function may compile for minutes, so for one only the timing stops other work."""
        return self._context.pausable.paused() if wanted else contextlib.nullcontext()

    def _first_run_tells(self) -> bool:
        """PoCL and functions compile during a first run, and a GPU that was idle is slow in one."""
        is_busy = not (self._device.on_host or self._was_idle(_BUSY_SECONDS))
        is_warm = self._device.traits.is_host or is_busy
        return is_warm and self._sampling.warmup is None and not self._interpreted

    def _leads(self, entry: BuiltCandidate, seconds: float | None) -> bool:
        if seconds is None or entry.candidate.baseline or self._interpreted:
            return False
        is_needed = self._best.prunes and self._worker.setting.drifts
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
            await self._load(BEST, leader, limits)
        await self._load(CANDIDATE, entry, limits)

    @contextlib.asynccontextmanager
    async def _loaded(
        self, entry: BuiltCandidate, limits: Limits, for_a_trial: bool = True
    ) -> AsyncIterator[None]:
        try:
            await self._load(CANDIDATE, entry, limits)
            yield
        finally:
            await self._clear(limits, for_a_trial)

    async def _load(self, name: str, entry: BuiltCandidate, limits: Limits) -> None:
        await self._worker.open()
        if self._interpreted and not await self._build(
            limits, "to get the right outputs", DeviceSession.prepare, entry
        ):
            await self._worker.stop()
            await self._worker.open()
        await self._build(limits, "to load", DeviceSession.load, name, entry)
        self._worker.loaded.add(name)

    async def _unload(self, names: Sequence[str], limits: Limits) -> None:
        """Their trials are over, so a fault here costs only the worker."""
        with contextlib.suppress(CandidateError):
            for name in names:
                if self._worker.alive and name in self._worker.loaded:
                    self._worker.loaded.remove(name)
                    await self._worker.call(limits.timeout, "", DeviceSession.unload, name)

    async def _clear(self, limits: Limits, for_a_trial: bool = True) -> None:
        """Leaves nothing of the candidate that could be charged to the next."""
        with contextlib.suppress(CandidateError):
            if self._worker.alive and not await self._worker.call(
                limits.timeout, "", DeviceSession.is_tidy, for_a_trial
            ):
                await self._worker.stop()
        await self._unload([CANDIDATE], limits)

    async def _wake(self, name: str, limits: Limits, left: float) -> None:
        if self._was_idle() and self._sampling.warmup is None:
            await self._run(limits, left, DeviceSession.wake, name, left / 4)

    def _was_idle(self, seconds: float = _IDLE_SECONDS) -> bool:
        return self._last_used is None or self._clock() - self._last_used > seconds

    async def _build(
        self,
        limits: Limits,
        doing: str,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """A step that is not timed, and may compile."""
        limit = f"measurement.buildTimeout ({limits.build_timeout:g} s) {doing}"
        return await self._worker.call(limits.build_timeout, limit, method, *arguments)

    async def _first_run(
        self,
        limits: Limits,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """A step that runs the candidate on inputs that are new to it."""
        if self._interpreted:
            return await self._build(limits, "on a first call", method, *arguments)
        return await self._run(limits, limits.timeout, method, *arguments)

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


async def _or_error(entry: Awaitable[BuiltCandidate]) -> BuiltCandidate | CandidateError:
    try:
        return await entry
    except CandidateError as error:
        return error
