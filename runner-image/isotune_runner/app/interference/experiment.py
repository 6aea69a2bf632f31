"""Chooses a few candidates that work, and times them alone and in company, round after round."""

import asyncio
import contextlib
import os
import random
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from isotune.protocol.messages import Registration, Stage
from isotune.protocol.subcommands import Experiment, InterferenceResults, Pass, TimingWindow
from isotune.schema.trial import Candidate
from isotune_runner.app.interference import concurrent_worker
from isotune_runner.app.interference.concurrent_worker import Competitor
from isotune_runner.app.search_process import Searcher
from isotune_runner.app.standalone_executor import executor_context
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.devices import confinement, guard_for
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.measure.worker import start_worker
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import Child, ForkServer
from isotune_runner.workloads.adapter import adapter_for

# 1 comes twice: the second time shows how far timings differ with no company at all.
_AT_ONCE = (1, 1, 2, 4)
_TRIES_FOR_EACH = 4


async def run_experiment(
    experiment: Experiment, assignment: Assignment, folder: Path
) -> InterferenceResults:
    sampling = experiment.definition.sampling.model_copy(update={"require_device": False})
    definition = experiment.definition.model_copy(update={"sampling": sampling})
    async with executor_context(definition, experiment.limits, assignment, folder) as context:
        workers = context.workers
        busy = await _look(workers, assignment)
        pipeline = await adapter_for(definition).start_executor(context)
        assert isinstance(pipeline, Pipeline)
        with contextlib.ExitStack() as held:
            results = await _Session(experiment, pipeline, held).observe()
        return results.model_copy(update={"busy": busy or await _look(workers, assignment)})


@dataclass
class _Session:
    experiment: Experiment
    pipeline: Pipeline
    held: contextlib.ExitStack
    """Keeps the candidates' problems on disk."""
    competitors: dict[int, Child[Competitor]] = field(default_factory=dict)
    failure: str = "the search found none"

    async def observe(self) -> InterferenceResults:
        entries = await self._working()
        passes, unfit = list[Pass](), dict[int, str]()
        generator = random.Random(self.experiment.definition.seed)
        for number in range(self.experiment.rounds):
            _say(f"Round {number + 1} of {self.experiment.rounds}")
            for at_once in generator.sample(_AT_ONCE, len(_AT_ONCE)):
                order = generator.sample(range(len(entries)), len(entries))
                try:
                    if at_once not in unfit:
                        passes.append(await self._pass_with_retry(number, at_once, entries, order))
                except (CandidateError, ProcessLost, Unavailable) as error:
                    unfit[at_once] = _headline(error)
                    await self._stop_competitors()
                if 1 in unfit:
                    raise Unavailable(f"a candidate that had worked then failed: {unfit[1]}")
        await self._stop_competitors()
        return InterferenceResults(
            candidates=[each.candidate.parameters for each in entries],
            passes=[each for each in passes if each.at_once not in unfit],
            unfit=unfit,
            busy=None,
        )

    async def _working(self) -> list[BuiltCandidate]:
        """The default, then others at random, until enough are right."""
        context, wanted = self.pipeline.context, self.experiment.candidates
        _say(f"Building up to {wanted} candidates")
        definition = context.definition.model_copy(update={"strategy": "random"})
        registration = Registration(
            run="", ordinal=0, definition=definition, limits=context.limits, stage=Stage.SEARCHING
        )
        adapter = adapter_for(definition)
        searcher = Searcher(context.builders, context.placements[0], adapter, registration, 1)
        entries, tried, batch = list[BuiltCandidate](), list[Candidate](), [context.default]
        while batch:
            tried += batch
            entries += filter(None, await asyncio.gather(*map(self._if_right, batch)))
            shortfall = wanted - len(entries)
            if not shortfall or len(tried) >= _TRIES_FOR_EACH * wanted:
                break
            offered = await searcher.ask(shortfall, tried)
            batch = [each for each in offered if each.key not in {t.key for t in tried}][:shortfall]
        await self.pipeline.measurer.release_device()
        for warning in self.pipeline.warnings:
            _say(f"warning: {warning}")
        if not entries:
            raise Unavailable(f"no candidate ran correctly. The last error: {self.failure}")
        return entries

    async def _if_right(self, candidate: Candidate) -> BuiltCandidate | None:
        try:
            return await self.pipeline.checked(self.held, self.experiment.limits, candidate)
        except CandidateError as error:
            self.failure = _headline(error)
            return None

    async def _pass_with_retry(
        self, number: int, at_once: int, entries: Sequence[BuiltCandidate], order: Sequence[int]
    ) -> Pass:
        """Idle competitors are kept, as they are slow to start, but they may hold needed memory."""
        if len(self.competitors) > at_once:
            with contextlib.suppress(CandidateError, ProcessLost):
                return await self._pass(number, at_once, entries, order)
            await self._stop_competitors()
        return await self._pass(number, at_once, entries, order)

    async def _pass(
        self, number: int, at_once: int, entries: Sequence[BuiltCandidate], order: Sequence[int]
    ) -> Pass:
        """Every candidate once. The last group is filled up from the first."""
        laps: dict[int, TimingWindow] = {}
        for start in range(0, len(order), at_once):
            group = [order[(start + place) % len(order)] for place in range(at_once)]
            timed = await self._together([entries[index] for index in group])
            laps = dict(zip(group, timed, strict=True)) | laps
        return Pass(round=number, at_once=at_once, laps=[laps[index] for index in sorted(laps)])

    async def _together(self, group: Sequence[BuiltCandidate]) -> list[TimingWindow]:
        children = [await self._load(place, entry) for place, entry in enumerate(group)]
        (board := self.pipeline.context.folder / "board").write_bytes(
            concurrent_worker.STARTING * len(group)
        )

        async def lap(place: int) -> TimingWindow:
            try:
                seconds = 4 * len(group) * self.experiment.limits.timeout
                return await children[place].call(seconds, concurrent_worker.contend, board, place)
            except (CandidateError, ProcessLost):
                with board.open("r+b") as file:  # Or its rivals would wait for it.
                    os.pwrite(file.fileno(), concurrent_worker.DONE, place)
                raise

        ended = await asyncio.gather(*map(lap, range(len(group))), return_exceptions=True)
        if errors := [each for each in ended if isinstance(each, BaseException)]:
            raise errors[0]
        return [each for each in ended if isinstance(each, TimingWindow)]

    async def _load(self, place: int, entry: BuiltCandidate) -> Child[Competitor]:
        if place not in self.competitors:
            self.competitors[place] = await self._start_competitor()
        child, limits = self.competitors[place], self.experiment.limits
        device = self.pipeline.context.assignment.device
        compiles = self.pipeline.measurer.loader.interpreted or device.traits.compiles_on_load
        seconds = limits.timeout + (limits.build_timeout if compiles else 0)
        await child.call(seconds, Competitor.load, entry)
        return child

    async def _start_competitor(self) -> Child[Competitor]:
        context, loader = self.pipeline.context, self.pipeline.measurer.loader
        child = await start_worker(context.workers, context.assignment, loader)
        device, sampling = context.assignment.device, context.definition.sampling
        return await child.become(PATIENCE_SECONDS, Competitor, loader, device, sampling)

    async def _stop_competitors(self) -> None:
        while self.competitors:
            if (child := self.competitors.popitem()[1]).alive:
                await child.stop()


async def _look(workers: ForkServer[Backend], assignment: Assignment) -> str | None:
    child = await workers.fork(confinement.placement(assignment))
    seen = await child.call(PATIENCE_SECONDS, _other_users, assignment.device)
    await child.stop()
    return seen


def _other_users(_: Backend, device: DeviceInfo) -> str | None:
    return guard_for(device).look()


def _headline(error: Exception) -> str:
    words = f"the worker {error}" if isinstance(error, ProcessLost) else str(error)
    return words.strip().partition("\n")[0][:300]


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
