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
from isotune.protocol.subcommands import Lap
from isotune.schema.trial import Candidate
from isotune_runner.build.program import Program
from isotune_runner.check.device_buffers import Table
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.measure.loaded_program import Entrant
from isotune_runner.measure.timed_call import Subject
from isotune_runner.workloads.python.session import FunctionBench, Setup

STARTING, TIMING, DONE = b"s", b"t", b"d"
"""What a board shows for each contender, in the byte at its place."""

# Many time slices of any scheduler.
_WINDOW_SECONDS = 0.15
_FEWEST_SAMPLES = 3


@dataclass(frozen=True)
class Entry:
    candidate: Candidate
    built: tuple[Program, Path] | None = None
    """Its program and its problem's file, unless it is a Python function."""


class Contender(Protocol):
    def load(self, entry: Entry) -> None:
        """Also runs it once. May raise `CandidateError`."""

    def subject(self) -> contextlib.AbstractContextManager[Subject]: ...


class Programs:
    def __init__(self, backend: Backend, info: DeviceInfo, sampling: Sampling) -> None:
        self._device, self._info, self._sampling = backend.open_device(info), info, sampling
        self._table: Table | None = None
        self._entrant: Entrant | None = None

    def load(self, entry: Entry) -> None:
        assert entry.built
        program, file = entry.built
        if self._entrant:
            self._entrant.close()
        if self._table and self._table.file != file:
            self._table.close()
            self._table = None
        self._entrant, self._table = None, self._table or Table(self._device, file)
        on_host = self._info.on_host
        self._entrant = Entrant(self._device, on_host, self._sampling, self._table, program)
        self._entrant.run_on(self._table.problem.arguments)

    @contextlib.contextmanager
    def subject(self) -> Iterator[Subject]:
        assert self._entrant
        yield self._entrant.subject


class Functions:
    def __init__(self, _: None, setup: Setup) -> None:
        self._bench = FunctionBench(None, setup)

    def load(self, entry: Entry) -> None:
        self._bench.unload(False)
        self._bench.load(entry.candidate)
        self._bench.first_call()

    def subject(self) -> contextlib.AbstractContextManager[Subject]:
        return self._bench.subject()


def load(contender: Contender, entry: Entry) -> None:
    """The size of a sample is settled here, while the device is its own."""
    contender.load(entry)
    with contender.subject() as subject:
        _sample(subject)


def contend(contender: Contender, board: Path, place: int) -> Lap:
    """It runs before its window until all have started, and after it until all are done."""
    with board.open("r+b", buffering=0) as file, contender.subject() as subject:

        def show(state: bytes) -> None:
            os.pwrite(file.fileno(), state, place)

        def others() -> bytes:
            return os.pread(file.fileno(), 64, 0)

        _sample(subject)
        show(TIMING)
        while STARTING in others():
            _sample(subject)
        samples, start = list[float](), time.perf_counter()
        while len(samples) < _FEWEST_SAMPLES or time.perf_counter() - start < _WINDOW_SECONDS:
            samples.append(_sample(subject))
        elapsed = time.perf_counter() - start
        show(DONE)
        while TIMING in others():
            _sample(subject)
        rate = len(samples) * subject.repeats / elapsed
    return Lap(mean=statistics.fmean(samples), median=statistics.median(samples), rate=rate)


def _sample(subject: Subject) -> float:
    subject.get_ready()
    return subject.sample()
