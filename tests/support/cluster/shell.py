"""Runs the programs that the rig is made of, and waits for them."""

import contextlib
import fcntl
import os
import shlex
import subprocess
import sys
import time


class RigError(Exception):
    """The cluster can't be set up or reached. The message says why."""


class CommandFailed(RigError):
    def __init__(self, result):
        output = (result.stdout + result.stderr).strip()[-6000:]
        super().__init__(f"`{shlex.join(result.args)}` exited with {result.returncode}:\n{output}")
        self.result = result


def say(message):
    print(f"cluster: {message}", file=sys.stderr, flush=True)


def run(*command, input=None, check=True, env=None, timeout=None, cwd=None):
    """Returns the finished process, with its output as text. `env` adds to the environment."""
    result = subprocess.run(
        [str(part) for part in command],
        input=input or "",
        capture_output=True,
        text=True,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        timeout=timeout,
        cwd=cwd,
    )
    if check and result.returncode:
        raise CommandFailed(result)
    return result


def eventually(probe, timeout=60, interval=0.3):
    """The first true value of `probe()`. A failed assertion, lookup or command means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = probe()
            if last:
                return last
        except (AssertionError, LookupError, ValueError, CommandFailed) as error:
            last = error
        if time.monotonic() > deadline:
            cause = last if isinstance(last, Exception) else None
            name = getattr(probe, "__name__", probe)
            raise TimeoutError(f"`{name}` did not hold within {timeout} s; last: {last}") from cause
        time.sleep(interval)


@contextlib.contextmanager
def locked(folder):
    """Takes turns with other processes that lock the same folder."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another command that is using {folder}")
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
