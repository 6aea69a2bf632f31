"""Long-lived processes that turn candidates into programs, and never open the device."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, TypeVarTuple

from isotune.schema.trial import Candidate, Outcome
from isotune_runner.build.program import Program
from isotune_runner.errors import CandidateError
from isotune_runner.processes import process_tree
from isotune_runner.processes.channel import ProcessLost, TimedOut
from isotune_runner.processes.fork_server import Child, CpuPlacement, ForkServer
from isotune_runner.processes.time_account import TimeAccount

_NICENESS = 5
_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


class CompiledWorkload(Protocol):
    """What a builder holds. It is made for a known device, and never opens it."""

    def build(self, candidate: Candidate) -> Program:
        """Builds any process's candidate, or raises `CandidateError`."""


class Builders:
    def __init__(
        self,
        fork_server: ForkServer[Any],
        placements: Sequence[CpuPlacement],
        time_account: TimeAccount | None = None,
    ) -> None:
        self.count = len(placements)
        self._fork_server, self._time_account = fork_server, time_account or TimeAccount()
        self._idle: asyncio.Queue[tuple[CpuPlacement, Child[Any] | None]] = asyncio.Queue()
        for placement in placements:
            self._idle.put_nowait((placement, None))

    async def build(self, candidate: Candidate, timeout: float) -> Program:
        return await self.build_with(timeout, _build, candidate)

    async def build_with(
        self,
        timeout: float,
        method: Callable[[Any, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """Like `call`, but whatever befalls the builder is the candidate's fault."""
        try:
            return await self.call(timeout, method, *arguments)
        except TimedOut:
            message = f"took longer than measurement.buildTimeout ({timeout:g} s) to build"
            raise CandidateError(Outcome.TIMED_OUT, message) from None
        except ProcessLost as error:
            raise CandidateError(Outcome.BUILD_FAILED, f"the builder {error}") from None

    async def call(
        self,
        timeout: float,
        method: Callable[[Any, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """Calls a method of the workload in the next free builder. May raise `ProcessLost`."""
        placement, child = await self._idle.get()
        try:
            if child and child.alive and process_tree.has_ended(child.pid):
                await child.stop()  # It died while it was idle, so no candidate is to blame.
            if not (child and child.alive):
                child = await self._fork_server.fork(placement)
                _step_back(child.pid)
            with self._time_account.doing("building"):
                return await child.call(timeout, method, *arguments)
        finally:
            self._idle.put_nowait((placement, child))


def _step_back(pid: int) -> None:
    """The search goes first, since every builder waits for it."""
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, os.getpriority(os.PRIO_PROCESS, pid) + _NICENESS)


def _build(workload: CompiledWorkload, candidate: Candidate) -> Program:
    return workload.build(candidate)
