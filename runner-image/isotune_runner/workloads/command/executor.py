"""Runs a user's program for each trial: once or several times, alone or beside others."""

import asyncio
import contextlib
import math
import shutil
import signal
import statistics
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Limits, Observation
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.objective import TIME
from isotune.schema.spec import IsolationPolicy
from isotune.schema.trial import (
    STDERR_HEADING,
    STDOUT_HEADING,
    Candidate,
    CheckedAgainst,
    Curve,
    Outcome,
    Result,
    Standing,
    split_key,
)
from isotune.schema.workloads.command import CommandWorkload
from isotune_runner.devices import confinement, monitor_of
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.polling import polling
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.idle_waiter import IdleWaiter, retry_until_clean
from isotune_runner.measure.memory.error_messages import speaks_of_no_memory
from isotune_runner.measure.memory.host import HostMemory
from isotune_runner.measure.memory.monitor import MemoryWatch
from isotune_runner.measure.memory.peaks import Peaks
from isotune_runner.measure.results import failed, measured, timed
from isotune_runner.measure.sequential_finals import hold_sequential_finals
from isotune_runner.measure.timing import GuardReport, Timing
from isotune_runner.processes.channel import ProcessLost, TimedOut
from isotune_runner.processes.fork_server import Child
from isotune_runner.workloads.command import median_rule
from isotune_runner.workloads.command.invocation import Invocation, Template
from isotune_runner.workloads.command.packing import PackingPolicy, Place
from isotune_runner.workloads.command.repeats import mean_interval, mean_metrics
from isotune_runner.workloads.command.supervisor import CommandState, CommandSupervisor, preload

_POLL_SECONDS = 0.05
_SUPERVISOR_PATIENCE = 30
_CURVES_REMEMBERED = 500


@dataclass(frozen=True)
class _Run:
    """One run of the program that gave a value."""

    value: float
    metrics: dict[str, float]
    curve: Curve
    pruned_because: str | None
    watch: GuardReport


class CommandExecutor:
    checked_against: CheckedAgainst = "Nothing"

    def __init__(self, context: ExecutorContext, template: Template, watch: MemoryWatch) -> None:
        self._context, self._template, self._watch = context, template, watch
        definition, device = context.definition, context.assignment.device
        self._objective = definition.objective
        self._timed = definition.is_timed
        self._policy: IsolationPolicy = "Strict" if definition.waits_for_quiet else "Report"
        self._latest_guard: Guard | None = None
        self._prunes = definition.sampling.prune and not self._timed
        self.window = 1 if self._timed else template.workload.trials_per_device
        self.warnings: list[str] = []
        if self.window > 1 and device.exclusive and not device.mps:
            self.window = 1
            text = "the GPU is in exclusive-process mode, so trials are not packed"
            self.warnings.append(CodedWarning(text, WarningCode.PACKING_LIMITED))
        self._monitor = monitor_of(device)
        self._gpu = gpu = self._monitor.memory()
        self._packing = PackingPolicy(self.window, watch.spare, gpu.free if gpu else lambda: None)
        self._told: dict[int, deque[Curve]] = defaultdict(lambda: deque(maxlen=_CURVES_REMEMBERED))
        self._untold: dict[str, Curve] = {}
        if self.window > 1 and not (gpu or device.on_host):
            text = "NVML does not know this device, so trials are packed without regard to memory"
            self.warnings.append(CodedWarning(text, WarningCode.PACKING_LIMITED))

    def tell(self, observations: Sequence[Observation]) -> None:
        for observation in observations:
            self._untold.pop(observation.candidate.key, None)
            if observation.curve and observation.value is not None:
                self._told[observation.candidate.problem_number].append(observation.curve)

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        # Alone, a suspect that takes the runner down again shares the blame with no other.
        result, place = await self._attempt(candidate, limits, alone=candidate.suspect)
        if result.outcome is Outcome.OUT_OF_MEMORY and place.had_company:
            result, _ = await self._attempt(candidate, limits, alone=True)
            note = "run again alone, after it ran out of memory beside other trials"
            return result.model_copy(update={"message": f"{result.message}\n{note}".strip()})
        return result

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        """In the fewest rounds that give an interval, as one run may take minutes."""

        async def turn(candidate: Candidate, round: int) -> Timing:
            repeat, peaks = round % self._template.workload.repeats, Peaks(self._gpu)
            self._require_program()
            run = await self._undisturbed(candidate, repeat, peaks, limits.timeout, limits)
            return Timing([run.value], run.watch)

        idle_waiter = partial(self._idle_waiter, limits)
        return await hold_sequential_finals(candidates, turn, self._policy, idle_waiter, enough=0)

    async def _attempt(
        self, candidate: Candidate, limits: Limits, *, alone: bool
    ) -> tuple[Result, Place]:
        async with (
            self._packing.place(Peaks(self._gpu), alone=alone) as place,
            self._context.on_device(candidate),
        ):
            started, left = datetime.now(UTC), limits.timeout
            runs: list[_Run] = []
            try:
                for repeat in range(self._template.workload.repeats):
                    run = await self._undisturbed(candidate, repeat, place.peaks, left, limits)
                    runs.append(run)
                    left -= run.metrics[TIME]
                    if run.pruned_because or self._is_void(run.watch):
                        break
                watch = self._attributed(_combined([each.watch for each in runs]), place)
                if self._is_void(watch):
                    result = timed(Timing([], watch), started, self._policy)
                else:
                    result, place.typical = _averaged(runs, started, watch), True
            except CandidateError as error:
                self._require_program()
                result = failed(error.outcome, str(error), started)
        if result.value is None:
            self._untold.pop(candidate.key, None)
        metrics = result.metrics | place.peaks.metrics()
        labels = {"metrics": metrics, "concurrency": place.concurrency}
        return result.model_copy(update=labels), place

    def _require_program(self) -> None:
        if program := self._template.missing_program():
            raise Unavailable(f"the program {program!r} has gone since the run began; put it back")

    def _is_void(self, watch: GuardReport) -> bool:
        return watch.spoiled and self._policy == "Strict"

    def _attributed(self, watch: GuardReport, place: Place) -> GuardReport:
        """A core's counters don't say who took it, and beside an untimed trial it may be us."""
        context = self._context
        shared = place.had_company or (
            not self._timed and context.placements[0].pausable is not None
        )
        if not (watch.spoiled and shared and context.assignment.device.on_host):
            return watch
        why = (
            "it shared its cores with this run's other work, which can't be told from a stranger's"
        )
        return GuardReport(replace(watch.findings, unverified=why))

    async def _undisturbed(
        self, candidate: Candidate, repeat: int, peaks: Peaks, allowance: float, limits: Limits
    ) -> _Run:
        """One run, or under `Strict` as many as it takes. Only the last counts against the time."""
        runs: list[_Run] = []

        async def attempt() -> Timing:
            runs.append(await self._run(candidate, repeat, peaks, allowance))
            return Timing([runs[-1].value], runs[-1].watch)

        with self._context.pausable.paused() if self._timed else contextlib.nullcontext():
            try:
                timing = await retry_until_clean(attempt, self._policy, self._idle_waiter(limits))
            except TimedOut:
                message = f"took longer than measurement.timeout ({limits.timeout:g} s)"
                raise CandidateError(Outcome.TIMED_OUT, message) from None
        return replace(runs[-1], watch=timing.watch)

    def _idle_waiter(self, limits: Limits) -> IdleWaiter:
        async def look() -> str | None:
            assert self._latest_guard
            return await asyncio.to_thread(self._latest_guard.look)

        return IdleWaiter(look, limits.isolation_timeout, on_wait=self._context.on_wait)

    async def _run(self, candidate: Candidate, repeat: int, peaks: Peaks, allowance: float) -> _Run:
        context = self._context
        async with contextlib.AsyncExitStack() as stack:
            folder = Path(tempfile.mkdtemp(prefix="trial-", dir=context.folder))
            stack.push_async_callback(asyncio.to_thread, shutil.rmtree, folder, True)
            invocation = self._template.fill(candidate, repeat, folder)
            child = await context.workers.fork(confinement.placement(context.assignment))
            monitored = stack.enter_context(self._watch.over(child.pid))
            stack.push_async_callback(_stop, child)
            judged = candidate.key if self._prunes and not repeat else None
            try:
                # First, or the guard would take the supervisor's imports for a stranger's work.
                supervisor = await child.become(
                    _SUPERVISOR_PATIENCE, CommandSupervisor, self._objective
                )
                self._latest_guard = guard = await asyncio.to_thread(self._post_guard, child.pid)
                deadline = time.monotonic() + allowance
                async with peaks.following(child.pid):
                    async with polling(guard):
                        progress, verdict = await self._follow(
                            supervisor, invocation, judged, deadline
                        )
                    seen = await asyncio.to_thread(guard.after)
            except TimedOut:
                raise
            except ProcessLost as error:
                if cause := self._watch.explain(monitored):
                    raise CandidateError(Outcome.OUT_OF_MEMORY, cause) from None
                raise CandidateError(Outcome.CRASHED, f"the program's parent {error}") from None
            if progress.code:
                raise _failure(progress, self._watch.explain(monitored))
            watch = GuardReport(guard.findings(), seen=seen or "", spoiled=bool(seen))
        if progress.shunned_gpu:
            raise CandidateError(
                Outcome.DEVICE_UNUSED,
                "the program never touched its GPU; if that is meant, set "
                f"measurement.requireDevice: false{_last_words(progress)}",
            )
        if progress.left_running:
            self._judge_leftovers(progress)
        readings = progress.readings
        metrics = readings.metrics | {TIME: progress.seconds}
        if self._timed:
            return _Run(progress.seconds, metrics, [], None, watch)
        value = self._printed_value(progress)
        metrics |= {self._objective.metric: value}
        return _Run(value, metrics, readings.curve, verdict, watch)

    def _judge_leftovers(self, progress: CommandState) -> None:
        """They void a time. A printed value may be whole, and they a server or a logger."""
        remedy = "make it wait for its background work (`wait` in a shell), and stop any server"
        if self._timed:
            raise CandidateError(
                Outcome.WRONG_RESULT,
                f"the program exited while {', '.join(progress.left_running):.200} was still "
                f"running in the background, so its time leaves work out; {remedy}"
                f"{_last_words(progress)}",
            )
        warning = CodedWarning(
            "The program exited with processes still running in the background, which were "
            f"killed. If the value that it prints depends on them, {remedy}.",
            WarningCode.LEFT_RUNNING,
        )
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _peers(self, key: str) -> list[Curve]:
        """The other trials of its problem."""
        problem = split_key(key)[1]
        running = (c for k, c in self._untold.items() if k != key and split_key(k)[1] == problem)
        return [*self._told[problem], *running]

    def _post_guard(self, supervisor: int) -> Guard:
        guard = self._monitor.guard(supervisor)
        guard.begin()
        guard.before()
        return guard

    async def _follow(
        self,
        supervisor: Child[CommandSupervisor],
        invocation: Invocation,
        judged: str | None,
        deadline: float,
    ) -> tuple[CommandState, str | None]:
        """Until the program ends or is hopeless. `judged` is its key, if it may be pruned."""
        held, sampling = self._context.assignment, self._context.definition.sampling
        required = held.device if sampling.require_device else None
        await supervisor.call(
            _SUPERVISOR_PATIENCE, CommandSupervisor.start, invocation, held.spare, required
        )
        latest = None
        while time.monotonic() < deadline:
            progress = await supervisor.call(
                _SUPERVISOR_PATIENCE, CommandSupervisor.progress, _POLL_SECONDS
            )
            curve, value = progress.readings.curve, progress.readings.value
            if judged is not None:
                self._untold[judged] = curve
            if progress.code is not None:
                return progress, None
            if judged is not None and curve and curve[-1] != latest and value == curve[-1][1]:
                latest = curve[-1]
                peers = self._peers(judged)
                grace = sampling.prune_after
                if verdict := median_rule.verdict(curve, peers, self._objective.goal, grace):
                    return progress, verdict
        raise TimedOut

    def _printed_value(self, progress: CommandState) -> float:
        name, readings = self._objective.metric, progress.readings
        if readings.value is None:
            others = f" (it printed {', '.join(readings.metrics)})" if readings.metrics else ""
            raise CandidateError(
                Outcome.WRONG_RESULT,
                f"the program printed no number for {name}{others}; print a line such as "
                f'{{"{name}": 0.5}} on standard output, or change objective.metric'
                f"{_last_words(progress)}",
            )
        if not math.isfinite(readings.value):
            raise CandidateError(Outcome.WRONG_RESULT, f"{name} ended as {readings.value}")
        return readings.value


async def _stop(child: Child[Any]) -> None:
    if child.alive:
        await child.stop()


def _last_words(progress: CommandState) -> str:
    tails = {STDOUT_HEADING: progress.output, STDERR_HEADING: progress.errors}
    return "".join(heading + tail for heading, tail in tails.items() if tail)


def _failure(progress: CommandState, out_of_memory: str | None) -> CandidateError:
    code = progress.code or 0
    ending = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
    words = _last_words(progress)
    if out_of_memory or speaks_of_no_memory(words):
        cause = out_of_memory or f"the program ran out of memory and {ending}"
        return CandidateError(Outcome.OUT_OF_MEMORY, cause + words)
    return CandidateError(Outcome.CRASHED, f"the program {ending}{words}")


def _combined(watches: Sequence[GuardReport]) -> GuardReport:
    """With the evidence of the worst."""
    worst = max(watches, key=lambda w: (w.spoiled, bool(w.findings.unverified), bool(w.seen)))
    dropped, waited = sum(w.dropped for w in watches), sum(w.waited for w in watches)
    return replace(worst, dropped=dropped, waited=waited)


def _averaged(runs: Sequence[_Run], started: datetime, watch: GuardReport) -> Result:
    values = [run.value for run in runs]
    low, high = mean_interval(values) or (None, None)
    first = runs[0]
    return measured(values[:1], started, watch.isolation()).model_copy(
        update={
            "outcome": Outcome.PRUNED if first.pruned_because else Outcome.MEASURED,
            "message": first.pruned_because or "",
            "value": statistics.mean(values),
            "low": low,
            "high": high,
            "samples": values,
            "metrics": mean_metrics([run.metrics for run in runs]),
            "curve": first.curve,
        }
    )


async def start(context: ExecutorContext) -> CommandExecutor:
    workload = context.definition.workload.of(CommandWorkload)
    environment = confinement.environment(context.assignment)
    template = Template(workload, environment, context.files, context.definition.seed)
    template.prepare()
    await context.workers.prepare(preload)
    return CommandExecutor(context, template, MemoryWatch(HostMemory()))
