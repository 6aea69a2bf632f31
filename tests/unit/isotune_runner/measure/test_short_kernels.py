"""Kernels of microseconds, through the real bench, on a simulated GPU with a coarse timer."""

import math
import pickle
import random
from datetime import UTC, datetime

import pytest

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Candidate
from isotune_runner.build.program import Program
from isotune_runner.check.problem import Problem
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda.timer_tick import tick_of
from isotune_runner.measure.device_session import CANDIDATE, DeviceSession, Setting
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.pruning import Timed
from isotune_runner.measure.results import timed
from tests.support.paper_device import PaperDevice

TICKS = [0.5e-6, 1.024e-6]
# On a multiple of a tick, beside one, and between two.
LENGTHS = [3e-6, 3.072e-6, 4.1e-6, 5.25e-6, 8e-6, 10.7e-6, 20e-6, 33.3e-6, 50e-6]
TRIALS = 200


class TickingGpu(PaperDevice):
    """The back end, its device, a program and the guard. A launch costs the host 80 µs."""

    host_seconds = 0.0

    def __init__(self, tick, jitter, in_step=False):
        super().__init__(stretch=0.1)
        self._tick, self._jitter, self._in_step = tick, jitter, in_step
        self._random = random.Random(0)
        self.length, self.is_cold, self.warm_runs = 0.0, False, 0

    def open_device(self, _):
        return self

    def load(self, *_):
        return self

    def tick(self):
        return tick_of([self._reading(self._random.uniform(2e-6, 20e-6)) for _ in range(48)])

    def flush_cache(self):
        self.is_cold = True

    def run(self, repeats):
        self.warm_runs, self.is_cold = self.warm_runs + repeats - self.is_cold, False
        seconds = repeats * self.length * self._random.gauss(1, self._jitter)
        self.now += seconds + 80e-6
        return self._reading(seconds)

    def attach(self):
        pass

    def close(self):
        pass

    def _reading(self, seconds):
        start = 0.5 if self._in_step else self._random.random()
        return math.floor(start + seconds / self._tick) * self._tick


@pytest.fixture
def timer(tmp_path, monkeypatch):
    (problem := tmp_path / "problem").write_bytes(pickle.dumps(Problem((), "Nothing")))

    def timer(gpu, **settings):
        monkeypatch.setattr("isotune_runner.measure.loaded_program.time", _Clock(gpu))
        sampling = Sampling(precision=0.02, max_samples=100, **settings)
        setting = Setting(DeviceInfo("cuda", "paper", "paper"), sampling, tmp_path / "turn")
        bench = DeviceSession(gpu, setting, lambda _: gpu, gpu.clock)

        def trial(length, best=None):
            gpu.length = length
            bench.load(CANDIDATE, BuiltProgram(Candidate(key="any"), problem, Program(b"", ())))
            timing = bench.time(60, [Timed(best)] if best else [])
            return timed(timing, datetime.now(UTC), "Strict")

        return trial

    return timer


class _Clock:
    def __init__(self, gpu):
        self.monotonic = self.perf_counter = gpu.clock


@pytest.mark.parametrize("cache", ["cold", "warm"])
@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("tick", TICKS)
def test_intervals_cover_the_truth_and_a_slightly_faster_kernel_is_spared(
    timer, tick, jitter, cache
):
    trial = timer(TickingGpu(tick, jitter), cache=cache)
    for length in LENGTHS:
        bests = [trial(length) for _ in range(TRIALS)]
        covered = sum(each.low <= length <= each.high for each in bests)
        assert covered >= 0.9 * TRIALS, length
        pruned = sum(trial(0.98 * length, each.value).outcome == "Pruned" for each in bests)
        assert pruned <= 0.01 * TRIALS, length


@pytest.mark.parametrize("length", LENGTHS)
def test_a_clearly_slower_kernel_is_still_pruned_at_once(timer, length):
    result = timer(TickingGpu(1.024e-6, 0.01))(1.25 * length, best=length)
    assert result.outcome == "Pruned"
    assert len(result.samples) <= 2


def test_every_launch_of_a_cold_sample_has_its_own_flush(timer):
    timer(gpu := TickingGpu(1.024e-6, 0.01))(3e-6)
    assert gpu.warm_runs == 0


@pytest.mark.parametrize("length", LENGTHS)
def test_runs_in_step_with_the_timer_get_an_interval_of_a_whole_tick(timer, length):
    result = timer(TickingGpu(1.024e-6, 0, in_step=True))(length)
    assert result.low <= length <= result.high


def test_a_tick_shows_through_a_minority_of_finer_readings():
    draw = random.Random(0)
    ticks = [32 * draw.randrange(3, 20) for _ in range(40)] + draw.sample(range(96, 640), 8)
    assert tick_of([32e-9 * each for each in ticks]) == pytest.approx(1.024e-6)
