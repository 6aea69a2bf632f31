"""A worker that times a candidate with no guard, for exactly as long as its rivals are running."""

import os
import statistics
import time
from pathlib import Path

from isotune.protocol.messages import Sampling
from isotune.protocol.subcommands import TimingWindow
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.measure.loader import BuiltCandidate, LoadedCandidate, Loader
from isotune_runner.measure.timed_call import TimedCall

STARTING, TIMING, DONE = b"s", b"t", b"d"
"""What a board shows for each competitor, in the byte at its place."""

# Many time slices of any scheduler.
_WINDOW_SECONDS = 0.15
_FEWEST_SAMPLES = 3


class Competitor:
    def __init__(
        self, backend: Backend | None, loader: Loader, device: DeviceInfo, sampling: Sampling
    ) -> None:
        loader.open(backend, device, sampling)
        self._loader = loader
        self.loaded: LoadedCandidate | None = None

    def load(self, built: BuiltCandidate) -> None:
        """The size of a sample is settled here, while the device is its own."""
        if earlier := self.loaded:
            self.loaded = None
            earlier.close()
        self.loaded = loaded = self._loader.load(built)
        loaded.set_up()
        loaded.launch()
        _sample(loaded.timed_call)


def contend(competitor: Competitor, board: Path, place: int) -> TimingWindow:
    """It runs before its window until all have started, and after it until all are done."""
    assert competitor.loaded
    timed_call = competitor.loaded.timed_call
    with board.open("r+b", buffering=0) as file:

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
