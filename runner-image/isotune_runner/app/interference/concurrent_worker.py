"""A worker that times a candidate with no guard, for exactly as long as its rivals are running."""

import contextlib
import os
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from isotune.protocol.messages import Sampling
from isotune.protocol.subcommands import TimingWindow
from isotune.schema.trial import Candidate
from isotune_runner.build.program import Program
from isotune_runner.check.device_buffers import DeviceBuffers
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.measure.loaded_program import LoadedProgram
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.workloads.python.loader import FunctionSession, Setup

STARTING, TIMING, DONE = b"s", b"t", b"d"
"""What a board shows for each competitor, in the byte at its place."""

# Many time slices of any scheduler.
_WINDOW_SECONDS = 0.15
_FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class BuiltEntry:
    candidate: Candidate
    built: tuple[Program, Path] | None = None
    """Its program and its problem's file, unless it is a Python function."""


class Competitor(Protocol):
    def load(self, entry: BuiltEntry) -> None:
        """Also runs it once. May raise `CandidateError`."""

    def timed_call(self) -> contextlib.AbstractContextManager[TimedCall]: ...


class ProgramCompetitor:
    def __init__(self, backend: Backend, info: DeviceInfo, sampling: Sampling) -> None:
        self._device, self._info, self._sampling = backend.open_device(info), info, sampling
        self._buffers_for: DeviceBuffers | None = None
        self._loaded: LoadedProgram | None = None

    def load(self, entry: BuiltEntry) -> None:
        assert entry.built
        program, file = entry.built
        if self._loaded:
            self._loaded.close()
        if self._buffers_for and self._buffers_for.file != file:
            self._buffers_for.close()
            self._buffers_for = None
        self._loaded, self._buffers_for = (
            None,
            self._buffers_for or DeviceBuffers(self._device, file),
        )
        on_host = self._info.on_host
        self._loaded = LoadedProgram(
            self._device, on_host, self._sampling, self._buffers_for, program
        )
        self._loaded.run_on(self._buffers_for.problem.arguments)

    @contextlib.contextmanager
    def timed_call(self) -> Iterator[TimedCall]:
        assert self._loaded
        yield self._loaded.timed_call


class FunctionCompetitor:
    def __init__(self, _: None, setup: Setup) -> None:
        self._session = FunctionSession(None, setup)

    def load(self, entry: BuiltEntry) -> None:
        self._session.unload(False)
        self._session.load(entry.candidate)
        self._session.first_call()

    def timed_call(self) -> contextlib.AbstractContextManager[TimedCall]:
        return self._session.timed_call()


def load(competitor: Competitor, entry: BuiltEntry) -> None:
    """The size of a sample is settled here, while the device is its own."""
    competitor.load(entry)
    with competitor.timed_call() as timed_call:
        _sample(timed_call)


def contend(competitor: Competitor, board: Path, place: int) -> TimingWindow:
    """It runs before its window until all have started, and after it until all are done."""
    with board.open("r+b", buffering=0) as file, competitor.timed_call() as timed_call:

        def show(state: bytes) -> None:
            os.pwrite(file.fileno(), state, place)

        def others() -> bytes:
            return os.pread(file.fileno(), 64, 0)

        _sample(timed_call)
        show(TIMING)
        while STARTING in others():
            _sample(timed_call)
        samples, start = list[float](), time.perf_counter()
        while len(samples) < _FEWEST_SAMPLES or time.perf_counter() - start < _WINDOW_SECONDS:
            samples.append(_sample(timed_call))
        elapsed = time.perf_counter() - start
        show(DONE)
        while TIMING in others():
            _sample(timed_call)
        rate = len(samples) * timed_call.repeats / elapsed
    return TimingWindow(
        mean=statistics.fmean(samples), median=statistics.median(samples), rate=rate
    )


def _sample(timed_call: TimedCall) -> float:
    timed_call.get_ready()
    return timed_call.sample()
