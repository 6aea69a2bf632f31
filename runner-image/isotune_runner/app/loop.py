"""The runner's loop: search, claim, build, time, report, all overlapping; then the finals."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from functools import partial
from itertools import islice

from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import (
    MOST_OBSERVATIONS,
    ClaimReply,
    ClaimRequest,
    FinalsReport,
    Limits,
    Lineup,
    Observation,
    Report,
    Stage,
)
from isotune.schema.trial import Candidate
from isotune_runner.app import machine_faults
from isotune_runner.app.announcer import Announcer
from isotune_runner.app.derived_metrics import DerivedMetrics
from isotune_runner.app.device_marks import DeviceMarks
from isotune_runner.app.search_process import Searcher
from isotune_runner.app.wait_reporter import WaitReporter
from isotune_runner.build.builder_pods import BuilderPods
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.executor import BuildsModel, Executor, HoldsFinals
from isotune_runner.processes.time_account import TimeAccount

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 2


class Loop:
    def __init__(
        self,
        ledger: LedgerClient,
        searcher: Searcher,
        executor: Executor,
        derived: DerivedMetrics,
        first: Sequence[Candidate],
        limits: Limits,
        waiting: WaitReporter,
        announcer: Announcer,
        time_account: TimeAccount,
        marks: DeviceMarks,
        builder_pods: BuilderPods | None = None,
    ) -> None:
        self._builder_pods, self._marks = builder_pods, marks
        self._announcer, self._time_account = announcer, time_account
        self._ledger, self._searcher, self._waiting = ledger, searcher, waiting
        self._executor, self._derived, self._limits = executor, derived, limits
        self._offers = {candidate.key: candidate for candidate in first}
        self._begun: set[str] = set()
        self._reported: set[str] = set()
        self._disqualified: set[str] = set()
        self._trials: set[asyncio.Task[None]] = set()
        self._asking: asyncio.Task[None] | None = None
        self._finals: asyncio.Task[None] | None = None
        self._last_lineup = 0
        self._exhausted = self._gave_up = False
        self._cursor = 0
        self._news = asyncio.Event()

    async def run(self) -> None:
        """Until the run has no more work for this runner."""
        try:
            async with asyncio.TaskGroup() as tasks:
                pods = self._builder_pods
                following = pods and tasks.create_task(pods.follow(self._find_builders))
                while await self._turn(tasks):
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), _HEARTBEAT_SECONDS)
                for task in (*self._trials, self._asking, self._finals, following):
                    if task:
                        task.cancel()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        self._searcher.keep_choices()

    async def _turn(self, tasks: asyncio.TaskGroup) -> bool:
        self._news.clear()
        await self._waiting.pass_on()
        await self._announcer.pass_on()
        may_ask = not (self._asking or self._exhausted)
        reply = await self._claim(may_ask)
        if reply.lineup and reply.lineup.number != self._last_lineup and not self._is_busy():
            self._last_lineup = reply.lineup.number
            self._finals = tasks.create_task(self._hold(reply.lineup))
        for candidate in reply.held:
            # One that was reported while the reply was on its way is still listed.
            if candidate.key not in self._begun:
                self._begun.add(candidate.key)
                self._trials.add(trial := tasks.create_task(self._try(candidate)))
                trial.add_done_callback(self._ended)

        wanted = min(self._shortfall(reply), reply.unclaimed - len(self._offers))
        if len(reply.observations) == MOST_OBSERVATIONS:
            self._news.set()  # A runner that joins late hears of all trials before it searches.
        elif wanted > 0 and may_ask:
            self._asking = tasks.create_task(self._ask(wanted, reply.pending))
        needed = self._is_busy() or reply.held or reply.lineup or reply.stand_by
        spare = reply.stage in (Stage.DRAINING, Stage.FINALS) and not needed
        return not (spare or reply.stage is Stage.FINISHED)

    async def _find_builders(self) -> tuple[list[str], int]:
        addresses = await self._ledger.builders() if self._limits.builders else []
        return addresses, self._limits.runners

    def _is_busy(self) -> bool:
        return bool(self._trials or self._finals)

    def _shortfall(self, reply: ClaimReply) -> int:
        window, batch = self._executor.window, self._searcher.batch
        if batch > 1:
            return max(window, batch) if len(self._offers) < max(window - 1, 1) else 0
        # By the reply's count, which goes with its observations, so that the search knows most.
        return window - len(reply.held) - len(self._offers)

    async def _claim(self, may_ask: bool) -> ClaimReply:
        window = self._executor.window
        request = ClaimRequest(
            offers=list(islice(self._offers.values(), max(0, window - len(self._trials)))),
            window=window,
            cursor=self._cursor,
            exhausted=self._exhausted and not self._offers,
            gave_up=self._gave_up,
            wants_pending=may_ask,
            spent=self._time_account.totals(),
        )
        # The reply can list these only if the ledger has lost them, as when a backup is restored.
        self._begun -= self._reported
        self._reported.clear()
        reply = await self._ledger.claim(request)
        self._limits = reply.limits
        settled = [*reply.duplicates, *(candidate.key for candidate in reply.held)]
        gone = [key for key in settled if self._offers.pop(key, None)]
        # Other offers can take the duplicates' places; or the ledger must hear that none is left.
        if gone and (reply.duplicates or self._exhausted):
            self._news.set()
        if reply.observations:
            self._searcher.tell(reply.observations)
            self._executor.tell(reply.observations)
            self._cursor = reply.observations[-1].arrival
        if keys := set(reply.disqualified) - self._disqualified:
            self._disqualified |= keys
            self._searcher.retract(keys)
            self._executor.tell([Observation(arrival=0, candidate=Candidate(key=k)) for k in keys])
        return reply

    async def _ask(self, count: int, pending: Sequence[Candidate]) -> None:
        with self._time_account.doing("searching"):
            found = await self._searcher.ask(count, pending)
        self._offers |= {candidate.key: candidate for candidate in found}
        self._exhausted, self._asking = not found, None
        self._gave_up = not found and self._searcher.gave_up
        self._news.set()

    async def _try(self, candidate: Candidate) -> None:
        if self._finals:
            # A raised budget has voided them, but they have the device until they end.
            await asyncio.wait([self._finals])
        attempt = partial(self._executor.try_out, candidate, self._limits)
        result = await machine_faults.trial(candidate, attempt)
        result = self._derived(result, candidate.values)
        await self._marks.sent()
        await self._announcer.pass_on()
        receipt = await self._ledger.report(Report(key=candidate.key, result=result))
        self._reported.add(candidate.key)
        if receipt.superseded:
            _log.info("another runner reported trial %d first", receipt.number)
            return
        detail = (
            result.message.partition("\n")[0] if result.value is None else f"{result.value:.4g}"
        )
        _log.info("trial %d: %s, %s", receipt.number, result.outcome, detail)

    async def _hold(self, lineup: Lineup) -> None:
        _log.info("finals: trials %s", ", ".join(str(each.number) for each in lineup.candidates))
        if not isinstance(self._executor, HoldsFinals):
            raise WorkloadError("spec.measurement.finalists: this workload has no finals; set 0")
        with self._time_account.doing("timing"):
            hold, limits, listed = self._executor.finals, self._limits, lineup.candidates
            if lineup.of_model and isinstance(self._executor, BuildsModel):
                report = await self._executor.whole_model(lineup, limits)
                if report.failure:
                    machine_faults.probe()
            else:
                timed = await machine_faults.finals(listed, lambda each: hold(each, limits))
                standings = self._derived.standings(timed, listed)
                report = FinalsReport(number=lineup.number, standings=standings)
        await self._announcer.pass_on()
        await self._ledger.report_finals(report)
        self._finals = None
        self._news.set()

    def _ended(self, trial: asyncio.Task[None]) -> None:
        self._trials.discard(trial)
        self._news.set()
