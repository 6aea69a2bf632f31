"""Chooses a few candidates that work, and times them alone and in company, round after round."""

import asyncio
import contextlib
import os
import random
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Registration, Stage
from isotune.protocol.subcommands import Experiment, InterferenceResults, Pass, TimingWindow
from isotune.schema.trial import Candidate
from isotune_runner.app.interference import concurrent_worker
from isotune_runner.app.interference.concurrent_worker import (
    BuiltEntry,
    Competitor,
    FunctionCompetitor,
    ProgramCompetitor,
)
from isotune_runner.app.search_process import Searcher
from isotune_runner.build.builders import Builders
from isotune_runner.check import preparation
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.devices import backend, confinement
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.devices.guards import guard_for
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import Child, ForkServer, ForkServerLost, fork_server
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.workloads.adapter import Catalog
from isotune_runner.workloads.kernel import SourceWorkload
from isotune_runner.workloads.python.loader import Setup

# 1 comes twice: the second time shows how far timings differ with no company at all.
_AT_ONCE = (1, 1, 2, 4)
_TRIES_FOR_EACH = 4


async def conduct(
    experiment: Experiment, assignment: Assignment, folder: Path
) -> InterferenceResults:
    device = assignment.device
    definition = experiment.definition.on(device.public())
    experiment = experiment.model_copy(update={"definition": definition})
    preparation.write_files(definition.files, files := folder / "files")
    async with fork_server() as for_workers, fork_server() as for_builders:
        workers = await for_workers.prepare(backend, device.kind)
        try:
            builders = await for_builders.prepare(
                Catalog().load_workload, definition, files, device
            )
        except (ProcessLost, ForkServerLost):
            raise WorkloadError("spec.workload: loading its files crashed") from None
        return await _Session(experiment, assignment, folder, workers, builders).observe()


@dataclass
class _Session:
    experiment: Experiment
    assignment: Assignment
    folder: Path
    workers: ForkServer[Backend]
    builders: ForkServer[Any]
    competitors: dict[int, Child[Competitor]] = field(default_factory=dict)
    failure: str = "the search found none"

    async def observe(self) -> InterferenceResults:
        busy = await self._look()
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
                    await self._dismiss()
                if 1 in unfit:
                    raise Unavailable(f"a candidate that had worked then failed: {unfit[1]}")
        await self._dismiss()
        return InterferenceResults(
            candidates=[each.candidate.parameters for each in entries],
            passes=[each for each in passes if each.at_once not in unfit],
            unfit=unfit,
            busy=busy or await self._look(),
        )

    async def _look(self) -> str | None:
        child = await self.workers.fork(confinement.placement(self.assignment))
        seen = await child.call(PATIENCE_SECONDS, _look, self.assignment.device)
        await child.stop()
        return seen

    async def _working(self) -> list[BuiltEntry]:
        entries, wanted = list[BuiltEntry](), self.experiment.candidates
        _say(f"Building up to {wanted} candidates")
        async for entry in self._built(lambda: wanted - len(entries)):
            try:
                await self._load(0, entry)
                entries.append(entry)
            except (CandidateError, ProcessLost) as error:
                self.failure = _headline(error)
                await self._dismiss()
        if not entries:
            raise Unavailable(f"no candidate ran correctly. The last error: {self.failure}")
        return entries

    async def _built(self, shortfall: Callable[[], int]) -> AsyncIterator[BuiltEntry]:
        """The default, then others at random, for as long as more are wanted."""
        definition, limits = self.experiment.definition, self.experiment.limits
        placements = self.assignment.placements(PausableProcesses())
        builders = Builders(self.builders, placements)
        if definition.workload.tvm:
            await preparation.prepare(
                self.builders, placements[0], definition, self.folder / "problem"
            )
        else:
            definition = definition.model_copy(update={"strategy": "random"})
        registration = Registration(
            run="", ordinal=0, definition=definition, limits=limits, stage=Stage.SEARCHING
        )
        searcher = Searcher(self.builders, placements[0], Catalog(), registration, 1)
        default, _ = await builders.call(PATIENCE_SECONDS, Catalog().default, definition)
        tried, batch = list[Candidate](), [default]
        while batch:
            tried += batch
            for entry in await asyncio.gather(*(self._build(builders, each) for each in batch)):
                if entry:
                    yield entry
            if not shortfall() or len(tried) >= _TRIES_FOR_EACH * self.experiment.candidates:
                return
            offered = await searcher.ask(shortfall(), tried)
            batch = [each for each in offered if each.key not in {t.key for t in tried}]
            batch = batch[: shortfall()]

    async def _build(self, builders: Builders, candidate: Candidate) -> BuiltEntry | None:
        workload, file = self.experiment.definition.workload, self.folder / "problem"
        if workload.python:
            return BuiltEntry(candidate)
        try:
            program = await builders.build(candidate, self.experiment.limits.build_timeout)
            if workload.kernel:
                file = Path(tempfile.mkdtemp(dir=self.folder), "problem")
                write = SourceWorkload.write_problem
                await builders.call(PATIENCE_SECONDS, write, candidate.parameters, file)
        except (CandidateError, ProcessLost) as error:
            self.failure = _headline(error)
            return None
        return BuiltEntry(candidate, (program, file))

    async def _pass_with_retry(
        self, number: int, at_once: int, entries: Sequence[BuiltEntry], order: Sequence[int]
    ) -> Pass:
        """Idle competitors are kept, as they are slow to start, but they may hold needed memory."""
        if len(self.competitors) > at_once:
            with contextlib.suppress(CandidateError, ProcessLost):
                return await self._pass(number, at_once, entries, order)
            await self._dismiss()
        return await self._pass(number, at_once, entries, order)

    async def _pass(
        self, number: int, at_once: int, entries: Sequence[BuiltEntry], order: Sequence[int]
    ) -> Pass:
        """Every candidate once. The last group is filled up from the first."""
        laps: dict[int, TimingWindow] = {}
        for start in range(0, len(order), at_once):
            group = [order[(start + place) % len(order)] for place in range(at_once)]
            timed = await self._together([entries[index] for index in group])
            laps = dict(zip(group, timed, strict=True)) | laps
        return Pass(round=number, at_once=at_once, laps=[laps[index] for index in sorted(laps)])

    async def _together(self, group: Sequence[BuiltEntry]) -> list[TimingWindow]:
        children = [await self._load(place, entry) for place, entry in enumerate(group)]
        (board := self.folder / "board").write_bytes(concurrent_worker.STARTING * len(group))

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

    async def _load(self, place: int, entry: BuiltEntry) -> Child[Competitor]:
        if place not in self.competitors:
            self.competitors[place] = await self._hire(place)
        child, limits = self.competitors[place], self.experiment.limits
        seconds = limits.timeout + (limits.build_timeout if self._compiles_as_it_runs() else 0)
        await child.call(seconds, concurrent_worker.load, entry)
        return child

    def _compiles_as_it_runs(self) -> bool:
        return bool(self.experiment.definition.workload.python) or (
            self.assignment.device.kind == "opencl"
        )

    async def _hire(self, place: int) -> Child[Any]:
        definition, device = self.experiment.definition, self.assignment.device
        sampling = definition.sampling.model_copy(update={"require_device": False})
        child = await self.workers.fork(confinement.placement(self.assignment))
        if not (python := definition.workload.python):
            return await child.become(PATIENCE_SECONDS, ProgramCompetitor, device, sampling)
        files, input_cache = self.folder / "files", self.folder / f"inputs-{place}"
        setup = Setup(python, files, input_cache, device, definition.seed, sampling)
        fresh = await child.restart(PATIENCE_SECONDS, confinement.environment(self.assignment))
        return await fresh.become(PATIENCE_SECONDS, FunctionCompetitor, setup)

    async def _dismiss(self) -> None:
        while self.competitors:
            if (child := self.competitors.popitem()[1]).alive:
                await child.stop()


def _look(_: Backend, device: DeviceInfo) -> str | None:
    return guard_for(device).look()


def _headline(error: Exception) -> str:
    words = f"the worker {error}" if isinstance(error, ProcessLost) else str(error)
    return words.strip().partition("\n")[0][:300]


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
