"""Long-lived processes that turn candidates into programs, and never open the device."""

import asyncio
import contextlib
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, TypeVarTuple

from isotune.schema.trial import Candidate, Outcome
from isotune_runner.build.builder_pods import BuilderPods
from isotune_runner.build.cache import BuildCache, NotCached
from isotune_runner.build.program import Program
from isotune_runner.errors import CandidateError
from isotune_runner.processes import process_tree
from isotune_runner.processes.channel import ProcessLost, TimedOut
from isotune_runner.processes.fork_server import Child, CpuPlacement, ForkServer
from isotune_runner.processes.time_account import TimeAccount

_NICENESS = 5
# Builds vary in length, so this many times more are begun than would just keep the device busy.
_MARGIN = 1.5
_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


class CompiledWorkload(Protocol):
    """What a builder holds. It is made for a known device, and never opens it."""

    def build(self, candidate: Candidate) -> Program:
        """Builds any process's candidate, or raises `CandidateError`."""


@dataclass(frozen=True)
class Build:
    answer: Any
    """What the workload's `build` returned, or the `CandidateError` that it raised."""
    names: Sequence[str] = ()
    """Of the cache's entries that it used."""
    has_compiled: bool = True


@dataclass
class _Process:
    placement: CpuPlacement
    child: Child[Any] | None = None


class Builders:
    def __init__(
        self,
        fork_server: ForkServer[Any],
        placements: Sequence[CpuPlacement],
        time_account: TimeAccount | None = None,
        cache: BuildCache | None = None,
        pods: BuilderPods | None = None,
    ) -> None:
        self._fork_server, self._time_account = fork_server, time_account or TimeAccount()
        self._cache, self._pods, self._own = cache, pods, len(placements)
        self._idle = [_Process(each) for each in reversed(placements)]
        self._freed = pods.freed if pods else asyncio.Event()
        # Apart from the others, so that what a pod has built never waits behind a compile.
        self._reader, self._reading = _Process(placements[0]) if pods else None, asyncio.Lock()
        self._seconds: defaultdict[str, float] = defaultdict(float)

    @property
    def count(self) -> int:
        """How many builds are worth having under way. Each is chosen before the others' results."""
        if not (self._pods and self._pods.count):
            return self._own
        most, spent = self._own + self._pods.count, self._time_account.totals()
        if not (spent.timing and spent.compiling):
            return most
        return min(max(math.ceil(_MARGIN * spent.compiling / spent.timing), self._own), most)

    async def build(self, candidate: Candidate, timeout: float) -> Program:
        program: Program = await self.compile(candidate, timeout, candidate.key)
        return program

    async def compile(self, request: object, timeout: float, key: str = "") -> Any:
        """Gives `request` to the workload's `build`. Its time is charged to the candidate `key`."""
        build, seconds = await self.attempt(request, timeout)
        if build.has_compiled:
            self._seconds[key] += seconds
            self._time_account.add_build(seconds)
        if isinstance(build.answer, CandidateError):
            raise build.answer
        return build.answer

    def take_seconds(self, key: str) -> float | None:
        """How long that candidate's compiles took. None if all came from the cache."""
        seconds = self._seconds.pop(key, None)
        return None if seconds is None else round(seconds, 4)

    async def attempt(self, request: object, timeout: float) -> tuple[Build, float]:
        """With its seconds. Only what befalls one of our own builders is the candidate's fault."""
        if self._pods and self._pods.count and (found := await self._from_pod(request, timeout)):
            return found
        process = await self._take()
        pausable = process.placement.pausable
        clock = pausable.clock if pausable else time.monotonic
        start = clock()
        try:
            build = await self._call(process, timeout, _build, self._cache, request, True)
            assert build
        except TimedOut:
            build = Build(CandidateError(Outcome.TIMED_OUT, too_slow(timeout)))
        except ProcessLost as error:
            build = Build(CandidateError(Outcome.BUILD_FAILED, f"the builder {error}"))
        finally:
            self._give_back(process)
        return build, clock() - start

    async def call(
        self,
        timeout: float,
        method: Callable[[Any, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """Calls a method of the workload in the next free builder. May raise `ProcessLost`."""
        process = await self._take()
        try:
            return await self._call(process, timeout, method, *arguments)
        finally:
            self._give_back(process)

    async def _from_pod(self, request: object, timeout: float) -> tuple[Build, float] | None:
        """A pod only fills our cache. None if a builder of our own is to compile it."""
        assert self._pods and self._cache
        if build := await self._from_cache(request, timeout):
            return build, 0
        while not (self._pods.has_room() or self._idle):
            await self._until_freed()
        if not self._pods.has_room():
            return None
        with self._time_account.doing("building"):
            made = await self._pods.build(request, timeout)
        for name, entry in made.entries.items():
            self._cache.write(name, entry)
        build = await self._from_cache(request, timeout) if made.entries else None
        if build is None:
            return None
        return Build(build.answer, has_compiled=bool(made.seconds)), made.seconds

    async def _from_cache(self, request: object, timeout: float) -> Build | None:
        assert self._reader
        async with self._reading:
            try:
                return await self._call(self._reader, timeout, _build, self._cache, request, False)
            except ProcessLost:
                return None

    async def _take(self) -> _Process:
        while not self._idle:
            await self._until_freed()
        return self._idle.pop()

    async def _until_freed(self) -> None:
        self._freed.clear()
        await self._freed.wait()

    def _give_back(self, process: _Process) -> None:
        self._idle.insert(0, process)
        self._freed.set()

    async def _call(
        self,
        process: _Process,
        timeout: float,
        method: Callable[[Any, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        child = process.child
        if child and child.alive and process_tree.has_ended(child.pid):
            await child.stop()  # It died while it was idle, so no candidate is to blame.
        if not (child and child.alive):
            child = process.child = await self._fork_server.fork(process.placement)
            _step_back(child.pid)
        with self._time_account.doing("building"):
            return await child.call(timeout, method, *arguments)


def too_slow(timeout: float) -> str:
    return f"took longer than measurement.buildTimeout ({timeout:g} s) to build"


def _step_back(pid: int) -> None:
    """The search goes first, since every builder waits for it."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + _NICENESS)


def _build(
    workload: Any, cache: BuildCache | None, request: object, may_compile: bool
) -> Build | None:
    with cache.in_use(may_compile=may_compile) if cache else contextlib.nullcontext() as use:
        try:
            answer = workload.build(request)
        except CandidateError as error:
            answer = error
        except NotCached:
            return None
    return Build(answer, use.names, use.has_compiled) if use else Build(answer)
