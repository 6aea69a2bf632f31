"""Throttles, waking, long commands and energy, on a GPU and a clock that are only arithmetic."""

import asyncio
import os
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from isotune.protocol.messages import Sampling
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import nvml, own_processes
from isotune_runner.devices.cuda.guard import NvidiaGuard
from isotune_runner.devices.polling import polling
from isotune_runner.measure import energy, warm_up
from isotune_runner.measure.device_session import CANDIDATE, DeviceSession, Setting
from isotune_runner.measure.pruning import PruneThreshold, Timed
from isotune_runner.measure.sampling import sample_until_precise
from isotune_runner.measure.timed_call import TimedCall
from isotune_runner.measure.timing import GuardReport, Timing

INFO = DeviceInfo("cuda", "GPU-paper", "paper")
SAMPLING = Sampling(precision=0.01, max_samples=100)


class PaperGpu(nvml.Gpu):
    def __init__(self):
        super().__init__(nvml._NoLibrary(), 1)
        self.now, self.hot_until, self.samples = 1000.0, 0.0, []

    def sleep(self, seconds):
        self.now += seconds

    def processes(self):
        return ()

    def activity(self, since):
        return tuple(each for each in self.samples if since < each.taken <= self.now)

    def clock_reasons(self):
        return 0x20 if self.now < self.hot_until else 0

    def run(self, repeats):
        self.sleep(seconds := repeats * (110e-6 if self.clock_reasons() else 90e-6))
        return seconds


@pytest.fixture
def gpu(monkeypatch):
    paper = PaperGpu()
    monkeypatch.setattr(nvml.Gpu, "of", lambda _: paper)
    monkeypatch.setattr(
        own_processes.ProcessScanner,
        "take",
        lambda _: own_processes.OwnProcesses(frozenset(), {}, False),
    )
    for module in ("devices.cuda.guard", "devices.cuda.clocks"):
        now = SimpleNamespace(
            time=lambda: paper.now, monotonic=lambda: paper.now, sleep=paper.sleep
        )
        monkeypatch.setattr(f"isotune_runner.{module}.time", now)
    monkeypatch.setattr(
        "isotune_runner.devices.cuda.guard.driver_library.has_context", lambda: False
    )
    return paper


@pytest.mark.parametrize("seconds", [0.3, 2.5, 600])
def test_only_a_lasting_throttle_reaches_a_timing(gpu, seconds):
    guard = NvidiaGuard(INFO)
    guard.after()
    gpu.hot_until = gpu.now + seconds
    timed_call, threshold = (
        TimedCall(gpu.run, shortest=0),
        PruneThreshold([Timed(98e-6)], False, 0.01),
    )
    timing = sample_until_precise(timed_call, guard, SAMPLING, 60, threshold, lambda: gpu.now)
    lasting = seconds > 3
    assert (timing.pruned, min(timing.samples) > 100e-6) == (lasting, lasting)
    assert ("stayed throttled" in timing.watch.isolation().reason) is lasting


@pytest.mark.parametrize(("busy_for", "alarm"), [(1, False), (50, True)])
def test_a_stranger_that_lives_wholly_within_a_command_is_seen(gpu, busy_for, alarm):
    guard = NvidiaGuard(INFO)
    guard.before()
    gpu.samples = [nvml.UtilizationSample(4242, gpu.now + 5 + n, 95) for n in range(busy_for)]
    for _ in range(30):
        gpu.sleep(2)
        guard.during()
    assert ("PID 4242" in (guard.after() or "")) is alarm


async def test_a_vigil_keeps_looking_and_leaves_no_look_unfinished():
    looks = []

    def during():
        looks.append("begun")
        time.sleep(0.02)
        looks.append("ended")

    async with polling(SimpleNamespace(during=during), seconds=0.001):
        while len(looks) < 3:
            await asyncio.sleep(0.001)
    assert looks[-1] == "ended"


@pytest.fixture
def wakings(monkeypatch):
    monkeypatch.setattr(warm_up, "wake", wake := MagicMock())
    return wake.call_args_list


def woken_after(first_run, later_runs, interpreted, allowance=12, info=INFO):
    loaded = SimpleNamespace(last_launch=first_run, timed_call=TimedCall(lambda _: later_runs))
    loader = MagicMock(interpreted=interpreted, load=lambda _: loaded)
    setting = Setting(info, SAMPLING, Path(os.devnull), loader)
    session = DeviceSession(None, setting, MagicMock())
    session.load(CANDIDATE, None)
    session.wake(CANDIDATE, allowance)


@pytest.mark.parametrize(("launch", "woken"), [(1e-4, 1), (0.6, 0)])
def test_only_the_kernels_own_time_spares_an_idle_gpu_its_warm_up(wakings, launch, woken):
    woken_after(launch, launch, interpreted=False)
    assert len(wakings) == woken


@pytest.mark.parametrize(
    ("info", "woken"), [(INFO, 1), (DeviceInfo("cpu", "c", "c", on_host=True), 0)]
)
def test_a_tenth_of_a_second_wakes_a_cpu_but_not_a_gpu(wakings, info, woken):
    woken_after(0.1, 0.1, interpreted=False, info=info)
    assert len(wakings) == woken


def test_a_warm_up_never_takes_the_time_that_a_sample_needs(wakings):
    woken_after(0.45, 0.45, interpreted=False, allowance=0.2)
    assert wakings == []


@pytest.mark.parametrize(("second_call", "woken"), [(1e-4, 1), (0.6, 0)])
def test_a_functions_compiling_does_not_count_as_its_warm_up(wakings, second_call, woken):
    woken_after(2.0, second_call, interpreted=True)
    assert len(wakings) == woken


@pytest.mark.parametrize(("share", "verdict"), [(0.95, "Clean"), (0.1, "Unverified")])
def test_energy_is_doubted_where_the_candidate_seldom_ran(gpu, monkeypatch, share, verdict):
    monkeypatch.setattr(energy, "joules_per_run", lambda *_: ([0.3] * 5, share))
    found = energy.in_joules(Timing([1e-3], GuardReport()), INFO, NvidiaGuard(INFO), gpu.run)
    assert (found.samples[0], found.metrics) == (0.3, {"time": 1e-3})
    assert found.watch.isolation().verdict == verdict
