"""Takes built candidates through a worker: one trial at a time, and at the end the finals."""

import asyncio
import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from isotune.protocol.messages import Limits, Observation
from isotune.schema.trial import Candidate, Outcome, Result, Standing
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.devices import monitor_of
from isotune_runner.errors import CandidateError
from isotune_runner.measure import finalists
from isotune_runner.measure.device_session import BEST, CANDIDATE, DeviceSession, Setting
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import ProgramLoader
from isotune_runner.measure.loader import BuiltCandidate, Loader
from isotune_runner.measure.memory.peaks import Peaks
from isotune_runner.measure.pruning import BestTime, Timed
from isotune_runner.measure.results import failed, timed
from isotune_runner.measure.steps import Steps
from isotune_runner.measure.worker import Worker

_Answer = TypeVar("_Answer")

# A first run is believed only on a GPU that was at work this recently. One that waits has time.
_BUSY_SECONDS = 0.1
_MOST_KEPT = 512
# After so many trials, close finalists get about this share of the time that those took.
_MANY_TRIALS, _FINALS_SHARE = 32, 0.2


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
        self._bests: dict[int, BestTime] = defaultdict(lambda: BestTime(context.definition))
        self._steps = Steps(context, worker, clock)
        self._kept: dict[int, dict[str, tuple[float, BuiltCandidate]]] = defaultdict(dict)
        """Each problem's likely finalists and the one to beat, with their seconds."""
        self._leaders: dict[int, tuple[float, BuiltCandidate]] = {}
        """Where times drift, this runner's best of each problem, to be timed beside others."""
        self._loaded_leader: BuiltCandidate | None = None
        self._trials, self._seconds = 0, 0.0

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
        for each in observations:
            problem = each.candidate.problem_number
            self._bests[problem].tell([each])
            leader = self._leaders.get(problem)
            if each.value is None and leader and leader[1].candidate.key == each.candidate.key:
                del self._leaders[problem]

    def built(self, candidate: Candidate) -> BuiltCandidate | None:
        """If it has been kept for the finals."""
        kept = self._kept[candidate.problem_number].get(candidate.key)
        return kept[1] if kept else None

    async def measure(self, entry: BuiltCandidate, limits: Limits) -> Result:
        """May raise `NotExclusive`."""
        async with self._turn, self._context.on_device(entry.candidate):
            peaks = Peaks(self._memory)
            while True:
                # Making a function's inputs is work on the device already.
                started = datetime.now(UTC) if self._interpreted else None
                try:
                    await self._load_candidate(entry, limits)
                    with self._steps.paused(not self._interpreted):
                        started = started or datetime.now(UTC)
                        result = await self._trial(entry, limits, started, peaks)
                except CandidateError as error:
                    problem = entry.candidate.problem_number
                    if problem in self._leaders and self._worker.at_fault() == BEST:
                        del self._leaders[problem]  # The finals will find it out.
                        await self._worker.stop()
                        continue
                    await self._steps.clear(limits)
                    result = failed(error.outcome, str(error), started)
                return result.model_copy(update={"metrics": result.metrics | peaks.metrics()})

    async def check(self, entry: BuiltCandidate, limits: Limits) -> None:
        """Runs it once, untimed. Raises `CandidateError` unless it is right."""
        async with self._turn, self._steps.loaded(entry, limits):
            await self._steps.check(limits)

    async def ask_candidate(
        self,
        entry: BuiltCandidate,
        limits: Limits,
        asks: Sequence[Callable[[Any], _Answer]],
        claimed: Candidate | None = None,
        then: Callable[[Any], _Answer] | None = None,
    ) -> list[_Answer]:
        """Calls each in the worker, with the loaded candidate. May raise `CandidateError`.

        `then` does not run the candidate, so it is not held to the candidate's time limits.
        """
        marked = self._context.on_device(claimed) if claimed else contextlib.nullcontext()
        async with self._turn, marked, self._steps.loaded(entry, limits):
            call: Callable[..., Any] = DeviceSession.ask_candidate
            answers = [await self._steps.first_run(limits, call, ask) for ask in asks]
            if then:
                limit = f"{PATIENCE_SECONDS} s"
                answers.append(await self._worker.call(PATIENCE_SECONDS, limit, call, then))
            return answers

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
                await self._steps.clear(self._context.limits)

    async def finals(
        self,
        candidates: Sequence[Candidate],
        limits: Limits,
        build: Callable[[Candidate], Awaitable[BuiltCandidate]],
    ) -> list[Standing]:
        """`build` may raise `CandidateError`, which drops that finalist."""
        builds = await finalists.Builds.of(candidates, build)
        given = self._steps, candidates, limits, builds
        share = _FINALS_SHARE * self._seconds if self._trials >= _MANY_TRIALS else math.inf
        async with self._turn:
            if self._interpreted:
                standings = await finalists.in_sequence(*given)
            else:
                standings = await finalists.side_by_side(*given, share)
            await self._worker.stop()
            return standings

    async def _trial(
        self, entry: BuiltCandidate, limits: Limits, started: datetime, peaks: Peaks
    ) -> Result:
        best_time = self._bests[entry.candidate.problem_number]
        best, start = best_time.to_beat(entry.candidate), self._clock()
        at_once = best if self._first_run_tells() else ()
        timing = await self._steps.check(limits, at_once, peaks if peaks.gpu else None)
        spent = 0 if self._interpreted else self._clock() - start
        timing = timing or await self._steps.time(limits, limits.timeout - spent, best)
        self._steps.note_use()
        self._trials, self._seconds = self._trials + 1, self._seconds + self._clock() - start
        if peaks.gpu:
            await asyncio.to_thread(peaks.sample, self._worker.pid)
        result = timed(timing, started, self._sampling.policy)
        seconds = result.value if result.outcome is Outcome.MEASURED else None
        leads = self._leads(entry, seconds)
        if not timing.pruned:  # That can't win, so more checks are not worth their runs.
            may_win = not best or min(timing.samples) < min(each.seconds for each in best)
            await self._steps.confirm(CANDIDATE, limits, alone=True, may_win=may_win)
        if not await self._steps.first_run(limits, DeviceSession.finish, timing.pruned, leads):
            await self._worker.stop()
            leads = False
        self._worker.loaded.discard(CANDIDATE)
        if seconds is not None:
            best_time.note(entry.candidate, Timed(seconds, timing.watch.findings.speed))
            self._note(entry, seconds, leads)
        return result.model_copy(update={"finished_at": datetime.now(UTC)})

    def _first_run_tells(self) -> bool:
        """PoCL compiles during a first run, and a GPU that was idle is slow in one."""
        is_busy = not (self._device.on_host or self._steps.was_idle(_BUSY_SECONDS))
        is_warm = self._device.traits.is_host or is_busy
        return is_warm and self._sampling.warmup is None

    def _leads(self, entry: BuiltCandidate, seconds: float | None) -> bool:
        if seconds is None or entry.candidate.baseline or self._interpreted:
            return False
        problem = entry.candidate.problem_number
        is_needed = self._bests[problem].prunes and self._worker.setting.drifts
        return is_needed and (problem not in self._leaders or seconds < self._leaders[problem][0])

    def _note(self, entry: BuiltCandidate, seconds: float, leads: bool) -> None:
        kept = self._kept[problem := entry.candidate.problem_number]
        if leads:
            self._leaders[problem], self._loaded_leader = (seconds, entry), entry
            self._worker.loaded.add(BEST)
        to_beat = entry.candidate.default or entry.candidate.baseline
        kept[entry.candidate.key] = 0.0 if to_beat else seconds, entry
        if len(kept) > min(self._sampling.finalists + 2, _MOST_KEPT // len(self._kept)):
            del kept[max(kept, key=lambda key: kept[key][0])]

    async def _load_candidate(self, entry: BuiltCandidate, limits: Limits) -> None:
        """With the best beside it, if they have one problem: two might not fit in memory."""
        await self._worker.open()
        _, leader = self._leaders.get(entry.candidate.problem_number, (0, None))
        leader = leader if leader and leader.problem_file == entry.problem_file else None
        if not leader or leader is not self._loaded_leader:
            await self._steps.unload([BEST], limits)
        if leader and BEST not in self._worker.loaded:
            await self._steps.load(BEST, leader, limits)
            self._loaded_leader = leader
        await self._steps.load(CANDIDATE, entry, limits)
