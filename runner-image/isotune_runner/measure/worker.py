"""The one process that has the device open. It is replaced whenever a candidate spoils it."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar, TypeVarTuple, cast

from isotune.schema.trial import Outcome
from isotune_runner.check.preparation import PATIENCE_SECONDS
from isotune_runner.devices import confinement
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure.current_program import current_program_in
from isotune_runner.measure.device_session import DeviceSession, Setting
from isotune_runner.measure.loader import Loader
from isotune_runner.measure.memory.host import HostMemory
from isotune_runner.measure.memory.monitor import MemoryWatch
from isotune_runner.processes import process_tree
from isotune_runner.processes.channel import ProcessLost, TimedOut
from isotune_runner.processes.fork_server import Child, CpuPlacement, ForkServer

_OPENING_SECONDS = 300
_Answer = TypeVar("_Answer")
_Arguments = TypeVarTuple("_Arguments")


async def discover(fork_server: ForkServer[Backend], placement: CpuPlacement) -> list[DeviceInfo]:
    """In a child, since looking for devices starts their driver."""
    child = await fork_server.fork(placement)
    try:
        found = await child.call(_OPENING_SECONDS, _discover)
    except ProcessLost as error:
        raise Unavailable(f"the process that looked for devices {error}") from None
    await child.stop()
    return found


def _discover(backend: Backend) -> list[DeviceInfo]:
    return backend.discover()


async def start_worker(
    fork_server: ForkServer[Backend], assignment: Assignment, loader: Loader
) -> Child[Any]:
    """A process in which the loader can be opened."""
    child = await fork_server.fork(confinement.placement(assignment))
    if not loader.interpreted:
        return child
    try:
        return await child.restart(_OPENING_SECONDS, confinement.environment(assignment))
    except ProcessLost as error:
        raise CandidateError(Outcome.CRASHED, f"the worker {error}") from None


class Worker:
    def __init__(
        self, fork_server: ForkServer[Backend], assignment: Assignment, setting: Setting
    ) -> None:
        self._fork_server, self._assignment, self.setting = fork_server, assignment, setting
        # A program allocates only what its manifest declares.
        self._watch = MemoryWatch(HostMemory()) if setting.loader.interpreted else None
        self._child: Child[DeviceSession] | None = None
        self.loaded: set[str] = set()
        """For its user to keep. A new process starts with none."""

    @property
    def pid(self) -> int:
        assert self._child
        return self._child.pid

    @property
    def alive(self) -> bool:
        return bool(self._child and self._child.alive)

    async def open(self) -> None:
        # If it died between two trials, neither is to blame.
        if self._child and self.alive and not process_tree.has_ended(self._child.pid):
            return
        await self.stop()
        self.loaded = set()
        child = await start_worker(self._fork_server, self._assignment, self.setting.loader)
        self._child = cast(Child[DeviceSession], child)
        try:
            limit = f"{PATIENCE_SECONDS} s to start"
            await self._answer(child.become(PATIENCE_SECONDS, DeviceSession, self.setting), limit)
        except CandidateError as error:
            await self.stop()
            if self.setting.loader.interpreted:
                raise  # The user's files have run.
            raise Unavailable(f"{self.setting.device.id} did not open: {error}") from None

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Keeps the runner's main process off the device's cores during calls, if it can."""
        child = self._child
        assert child
        child.holds_caller = not self._assignment.spare
        try:
            yield
        finally:
            child.holds_caller = False

    async def stop(self) -> None:
        """With all that it started."""
        if self._child and self._child.alive:
            await self._child.stop()

    async def call(
        self,
        seconds: float,
        limit: str,
        method: Callable[[DeviceSession, *_Arguments], _Answer],
        *arguments: *_Arguments,
    ) -> _Answer:
        """Raises whatever befalls the worker as a `CandidateError`. `limit` names the time-out."""
        assert self._child
        return await self._answer(self._child.call(seconds, method, *arguments), limit)

    async def _answer(self, call: Awaitable[_Answer], limit: str) -> _Answer:
        try:
            with self._watched():
                try:
                    return await call
                except TimedOut:
                    raise CandidateError(Outcome.TIMED_OUT, f"took longer than {limit}") from None
                except ProcessLost as error:
                    raise CandidateError(Outcome.CRASHED, f"the worker {error}") from None
        except CandidateError as error:
            if error.spoils_process:
                await self.stop()
            raise
        except BaseException:
            await self.stop()  # If cancelled, it would go on, and give this answer to the next.
            raise

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        """Tells a crash from the want of memory."""
        if not self._watch:
            yield
            return
        with self._watch.over(self.pid) as monitored:
            try:
                yield
                cause = monitored.killed_because
            except CandidateError as error:
                crashed = error.outcome is Outcome.CRASHED
                cause = self._watch.explain(monitored) if crashed else monitored.killed_because
                if not cause:
                    raise
        if cause:
            raise CandidateError(Outcome.OUT_OF_MEMORY, cause, spoils_process=True)

    def at_fault(self) -> str:
        """After a failed call, the name of the program that was on the device."""
        return current_program_in(self.setting.current_program_file)
