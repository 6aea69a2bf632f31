"""Starts the process of a fork server: as a new interpreter, or as a fork of a young runner."""

import asyncio
import contextlib
import importlib
import os
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from isotune.host.startup import lasting
from isotune_runner.processes import serving

_PROGRAM = "from isotune_runner.processes.serving import main; main()"
# A library's pool of threads would not survive the fork, and would ignore the CPU quota.
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Parent:
    """It leads a session of its own, and ends when `calls` is closed."""

    pid: int
    calls: socket.socket
    descriptors: socket.socket
    wait: Callable[[], Awaitable[object]]
    late_variables: Mapping[str, str] | None = None
    """Those that the runner was given after it had forked this."""


def take_variables(variables: Mapping[str, str]) -> None:
    os.environ.update(variables)
    # Left to choose, `tempfile` would pass over a full folder, which compilers do not.
    tempfile.tempdir = os.environ.get("TMPDIR")


async def afresh() -> Parent:
    with _sockets() as (ours, theirs):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-c", _PROGRAM, *map(str, theirs)),
            pass_fds=theirs,
            stdin=asyncio.subprocess.DEVNULL,
            env=_ONE_THREAD | os.environ,
            start_new_session=True,
        )
    return Parent(process.pid, *ours, process.wait)


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Import libraries and call `forked` within it."""
    added = {name: value for name, value in _ONE_THREAD.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]


def forked(preload: str | None = None) -> Parent:
    """With all that this process has imported. It must have no event loop or thread as yet."""
    with _sockets() as (ours, theirs):
        if not (pid := os.fork()):
            try:
                os.setsid()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                held = {int(each.name) for each in Path("/proc/self/fd").iterdir()}
                for descriptor in held - {0, 1, 2, *theirs}:
                    with contextlib.suppress(OSError):
                        os.close(descriptor)
                with contextlib.suppress(Exception), lasting():  # Loading will tell of a fault.
                    importlib.import_module(preload or __name__)
                serving.serve_forks(*theirs)
            finally:
                os._exit(1)
    return Parent(pid, *ours, lambda: asyncio.to_thread(os.waitpid, pid, 0))


@contextlib.contextmanager
def _sockets() -> Iterator[tuple[tuple[socket.socket, socket.socket], tuple[int, int]]]:
    """Both ends of those for calls and for descriptors. Theirs are closed afterwards."""
    calls, their_calls = socket.socketpair()
    descriptors, their_descriptors = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with their_calls, their_descriptors:
        yield (calls, descriptors), (their_calls.fileno(), their_descriptors.fileno())
