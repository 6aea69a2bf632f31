"""A warm parent, and the children forked from it."""

import asyncio
import contextlib
import os
import signal
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any, Generic, TypeVar, TypeVarTuple, cast

from isotune_runner.processes import parents, process_tree
from isotune_runner.processes.channel import Channel, ProcessLost, TimedOut
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.processes.serving import Server

_State = TypeVar("_State")
_Other = TypeVar("_Other")
_Arguments = TypeVarTuple("_Arguments")

_OUTPUT_KEPT, _MOST_OUTPUT = 1000, 2**20
_BETWEEN_ROUNDS = 0.5
# Well short of a lease, which the caller can't renew while it is held.
_LONGEST_HOLD = 2.0


class ForkServerLost(Exception):
    """No more children can be made, so the runner must end."""


@dataclass(frozen=True)
class CpuPlacement:
    """Where a child runs."""

    cores: tuple[int, ...]
    pausable: PausableProcesses | None = None
    """Set if these are the device's cores."""


class ForkServer(Generic[_State]):
    """A process that holds some state, and forks children that start with a copy of it."""

    def __init__(self, calls: Channel, descriptors: socket.socket, pid: int) -> None:
        self._calls, self._descriptors, self._pid = calls, descriptors, pid
        self._turn = asyncio.Lock()

    async def prepare(
        self, make: Callable[[*_Arguments], _Other], *arguments: *_Arguments
    ) -> "ForkServer[_Other]":
        """`make` must start no thread and open no device."""
        await self._call(Server.prepare, make, arguments)
        return cast(ForkServer[_Other], self)

    def pin(self, cores: tuple[int, ...]) -> None:
        """Forking and burying are work too. Each child still runs where its placement says."""
        with contextlib.suppress(OSError):
            os.sched_setaffinity(self._pid, cores)

    async def fork(self, placement: CpuPlacement) -> "Child[_State]":
        ours, theirs = socket.socketpair()
        output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115 (the child's to close)
        with theirs, contextlib.suppress(ConnectionError):
            socket.send_fds(self._descriptors, [b"."], [theirs.fileno(), output.fileno()])
        pid = await self._call(Server.fork, placement.cores)
        return Child(self, pid, await Channel.over(ours), output, placement.pausable)

    async def stop(self, pid: int) -> int:
        return int(await self._call(Server.stop, pid))

    def begin(self, function: Callable[..., object], *arguments: object) -> asyncio.Future[Any]:
        """A call that nobody need wait for. Calls are answered in order."""
        exchange = asyncio.ensure_future(self._exchange(function, *arguments))
        exchange.add_done_callback(lambda done: done.cancelled() or done.exception())
        return exchange

    async def _call(self, function: Callable[..., object], *arguments: object) -> Any:
        # A cancelled caller must not leave its answer, or its descriptors, to the next.
        return await asyncio.shield(self.begin(function, *arguments))

    async def _exchange(self, function: Callable[..., object], *arguments: object) -> Any:
        async with self._turn:
            try:
                return await self._calls.call(function, *arguments)
            except EOFError:
                raise ForkServerLost("the parent of its builders or workers died") from None


@contextlib.asynccontextmanager
async def fork_server(parent: parents.Parent | None = None) -> AsyncIterator[ForkServer[None]]:
    parent = parent or await parents.afresh()
    channel = await Channel.over(parent.calls)
    try:
        server = ForkServer[None](channel, parent.descriptors, parent.pid)
        if parent.late_variables:
            server.begin(Server.prepare, parents.take_variables, [parent.late_variables])
        yield server
    finally:
        channel.close()
        parent.descriptors.close()
        ended = asyncio.ensure_future(parent.wait())
        try:
            await asyncio.wait([ended], timeout=2)
        finally:
            if not ended.done():
                # Still importing, or stuck in a user's code. Either way it has no children yet.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(parent.pid, signal.SIGKILL)
        await ended


class Child(Generic[_State]):
    """A call that raises `ProcessLost` has stopped the child, and all that it started."""

    def __init__(
        self,
        parent: ForkServer[Any],
        pid: int,
        calls: Channel,
        output: IO[bytes],
        pausable: PausableProcesses | None,
    ) -> None:
        self._parent, self._pid, self._calls, self._output = parent, pid, calls, output
        self._pausable = pausable
        self.alive = True
        self.holds_caller = False
        """Whether a call stops the caller's event loop for a while, to leave it the cores."""
        if pausable:
            pausable.add(pid)

    @property
    def pid(self) -> int:
        return self._pid

    async def restart(self, timeout: float, environment: Mapping[str, str]) -> "Child[None]":
        """Makes it a new interpreter, for libraries that read their settings when they load."""
        await self._call(timeout, Server.restart, dict(environment))
        return cast(Child[None], self)

    async def become(
        self,
        timeout: float,
        make: Callable[[_State, *_Arguments], _Other],
        *arguments: *_Arguments,
    ) -> "Child[_Other]":
        await self._call(timeout, Server.become, make, arguments)
        return cast(Child[_Other], self)

    async def call(
        self,
        timeout: float,
        method: Callable[[_State, *_Arguments], _Other],
        *arguments: *_Arguments,
    ) -> _Other:
        return cast(_Other, await self._call(timeout, Server.apply, method, arguments))

    async def stop(self) -> str:
        """Returns how it ended, with the last that it printed."""
        self.alive = False
        if self._pausable:
            self._pausable.discard(self._pid)
        code = await self._parent.stop(self._pid)
        self._calls.close()
        with self._output:
            self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
            printed = self._output.read().decode(errors="replace").strip()
        ending = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
        return f"{ending}, having printed:\n{printed}" if printed else ending

    async def _call(self, timeout: float, *request: Any) -> Any:
        self._output.truncate(0)
        clock = self._pausable.clock if self._pausable else time.monotonic
        deadline, hold = clock() + timeout, min(timeout / 2, _LONGEST_HOLD) * self.holds_caller
        answer = asyncio.ensure_future(self._calls.call(*request, hold=hold))
        try:
            while not answer.done() and (left := deadline - clock()) > 0:
                await asyncio.wait([answer], timeout=min(left, _BETWEEN_ROUNDS))
                if not answer.done():
                    await self._look_in(answer)
            if not answer.done():
                raise TimedOut("took too long")
            return answer.result()
        except EOFError:
            raise ProcessLost(await self.stop()) from None
        except ProcessLost:
            answer.cancel()
            await self.stop()
            raise
        finally:
            answer.cancel()

    async def _look_in(self, answer: asyncio.Future[Any]) -> None:
        if self.alive and os.fstat(self._output.fileno()).st_size > _MOST_OUTPUT:
            self._output.truncate(0)  # A loop that prints would fill the disk.
        if process_tree.has_ended(self._pid):
            # A process that it forked may keep the socket open, and no end of file would come.
            await asyncio.wait([answer], timeout=_BETWEEN_ROUNDS)
            if not answer.done():
                raise EOFError
