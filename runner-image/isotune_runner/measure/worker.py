"""The one process that has the device open. It is replaced whenever a candidate spoils it."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar, TypeVarTuple

from isotune.schema.trial import Outcome
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure.current_program import current_program_in
from isotune_runner.measure.device_session import DeviceSession, Setting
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


class Worker:
    def __init__(
        self,
        fork_server: ForkServer[Backend],
        placement: CpuPlacement,
        setting: Setting,
        crowded: bool = False,
    ) -> None:
        """`crowded` says that the runner's main process has no cores but the device's."""
        self._fork_server, self._placement, self._setting, self._crowded = (
            fork_server,
            placement,
            setting,
            crowded,
        )
        self._child: Child[DeviceSession] | None = None
        self.loaded: set[str] = set()
        """For its user to keep. A new process starts with none."""

    @property
    def alive(self) -> bool:
        return bool(self._child and self._child.alive)

    async def open(self) -> None:
        # If it died between two trials, neither is to blame.
        if self._child and self.alive and not process_tree.has_ended(self._child.pid):
            return
        await self.stop()
        self.loaded = set()
        child = await self._fork_server.fork(self._placement)
        try:
            self._child = await child.become(_OPENING_SECONDS, DeviceSession, self._setting)
        except ProcessLost as error:
            raise Unavailable(f"the worker that opened {self._setting.device.id} {error}") from None

    @contextlib.contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Keeps the runner's main process off the device's cores during calls, if it can."""
        child = self._child
        assert child
        child.holds_caller = self._crowded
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
        try:
            return await self._child.call(seconds, method, *arguments)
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

    def at_fault(self) -> str:
        """After a failed call, the name of the program that was on the device."""
        return current_program_in(self._setting.current_program_file)
