"""The parent of one run of a program. It reads the output, so that the runner never has to."""

import copy
import os
import select
import subprocess
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from isotune.schema.objective import Objective
from isotune.schema.trial import Outcome
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError
from isotune_runner.processes import process_tree
from isotune_runner.workloads.command.invocation import Invocation
from isotune_runner.workloads.command.printed import MetricLines, Readings

_TAIL = 1500
# More than a pipe holds, so that one read empties it.
_CHUNK = 2**20
# How long a program's helpers may outlast it: this share of its own time, within these seconds.
_GRACE_SHARE, _LEAST_GRACE, _MOST_GRACE = 0.25, 0.08, 2.0
_LOOK_SECONDS = 0.001


@dataclass(frozen=True)
class CommandState:
    readings: Readings
    seconds: float
    code: int | None
    """The exit code, or minus the signal. None while it runs."""
    output: str
    errors: str
    """The ends of its standard output and standard error."""
    shunned_gpu: bool = False
    """Whether it has ended, and is known never to have touched the GPU that it had to use."""
    left_running: Sequence[str] = ()
    """The names of the processes that it started, and that outlasted it by more than a moment."""


def preload() -> None:
    """To call this the supervisors' parent imports this module, which then no supervisor has to."""


class CommandSupervisor:
    def __init__(self, _: object, objective: Objective) -> None:
        self._lines = MetricLines(objective)
        self._lock, self._done = threading.Lock(), threading.Event()

    def start(
        self, invocation: Invocation, spare: Sequence[int], required: DeviceInfo | None
    ) -> None:
        self._use = monitor_of(required).use_detector() if required else None
        self._started = time.perf_counter()
        self._ended: float | None = None
        self._left_running: list[str] = []
        try:
            self._process = subprocess.Popen(
                invocation.arguments,
                env=invocation.environment,
                cwd=invocation.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # A script that signals its whole group as it exits must not reach the supervisor.
                process_group=0,
            )
        except (OSError, ValueError) as error:
            message = f"{invocation.arguments[0]!r} did not start: {error}"
            raise CandidateError(Outcome.LAUNCH_FAILED, message) from None
        if spare:
            os.sched_setaffinity(0, spare)  # The program has inherited the device's cores.
        assert self._process.stdout and self._process.stderr
        self._output, self._errors = self._process.stdout.fileno(), self._process.stderr.fileno()
        self._tails = {self._output: b"", self._errors: b""}
        self._exit, self._announce_exit = os.pipe()
        for job in (self._wait, self._read):
            threading.Thread(target=job, daemon=True).start()

    def progress(self, idle_waiter: float) -> CommandState:
        """Returns early if the program ends."""
        done = self._done.wait(idle_waiter)
        with self._lock:
            output, errors = (
                tail.decode(errors="replace").strip() for tail in self._tails.values()
            )
            return CommandState(
                copy.deepcopy(self._lines.readings),
                (self._ended or time.perf_counter()) - self._started,
                self._process.returncode if done else None,
                output,
                errors,
                done and self._use is not None and self._use.touched() is False,
                self._left_running,
            )

    def _wait(self) -> None:
        """The time runs until its last process ends, so that work in the background saves none."""
        self._process.wait()
        exited = last_seen = time.perf_counter()
        grace = min(max(_GRACE_SHARE * (exited - self._started), _LEAST_GRACE), _MOST_GRACE)
        while process_tree.reap_ended():
            if (last_seen := time.perf_counter()) > exited + grace:
                self._left_running = process_tree.names_below(os.getpid()) or ["a process"]
                last_seen = exited
                break
            time.sleep(_LOOK_SECONDS)
        self._ended = last_seen
        os.close(self._announce_exit)

    def _read(self) -> None:
        """Until the program has ended. What it left running may hold the pipes open for ever."""
        pipes = list(self._tails)
        while True:
            ready = select.select([self._exit, *pipes], [], [])[0]
            if exited := self._exit in ready:
                ready = select.select(pipes, [], [], 0)[0]
            for pipe in ready:
                if chunk := os.read(pipe, _CHUNK):
                    self._take(pipe, chunk)
                else:
                    pipes.remove(pipe)
            if exited:
                break
        with self._lock:
            self._lines.feed(b"\n")
        self._done.set()

    def _take(self, pipe: int, chunk: bytes) -> None:
        with self._lock:
            self._tails[pipe] = (self._tails[pipe] + chunk)[-_TAIL:]
            if pipe == self._output:
                self._lines.feed(chunk)
