from types import SimpleNamespace

import pytest

from isotune_runner.devices import host
from isotune_runner.devices.cpu import guard as cpu
from isotune_runner.devices.cpu import telemetry
from isotune_runner.devices.cpu.guard import CpuGuard
from isotune_runner.devices.cpu.run_queue import loss
from isotune_runner.devices.cpu.telemetry import CoreTimes, CpuUsage
from isotune_runner.devices.cpu.throttling import Throttling


@pytest.mark.parametrize(
    ("cores", "threads", "ended", "bounds"),
    [
        pytest.param(1, [(10, 0)], 0, (0, 0), id="alone"),
        pytest.param(1, [(2, 0)], 0, (0, 0), id="asleep"),
        pytest.param(1, [(6, 4)], 0, (4, 4), id="beside a stranger"),
        pytest.param(1, [(5, 5), (5, 5)], 0, (0, 0), id="two of ours compete"),
        pytest.param(1, [(3, 7), (3, 7)], 0, (4, 4), id="and a stranger too"),
        pytest.param(1, [(3, 3), (3, 3)], 0, (0, 4), id="they compete, then sleep"),
        pytest.param(2, [(10, 0), (6, 4)], 0, (4, 4), id="one of two cores is shared"),
        pytest.param(2, [(5, 5)] * 4, 0, (0, 0), id="more threads than cores"),
        pytest.param(1, [(0, 0)], 10, (0, 0), id="a thread that ended had the core"),
        pytest.param(1, [(0, 0)], 5, (0, 5), id="its waits ended with it"),
    ],
)
def test_bounds_on_what_a_stranger_took_of_ten_seconds(cores, threads, ended, bounds):
    after = CpuUsage(ended + sum(ran for ran, _ in threads), dict(enumerate(threads)))
    found = loss(CpuUsage(0), after, 10, cores)
    assert (found.least, found.most) == bounds


@pytest.mark.parametrize(("idle", "seen"), [(4.0, False), (0.0, True), (2.0, True)])
def test_idle_time_tells_our_sleep_from_a_strangers_turn(monkeypatch, idle, seen):
    now = SimpleNamespace(seconds=0.0, usage=CpuUsage(0), idle=0.0)
    monkeypatch.setattr(cpu, "time", SimpleNamespace(monotonic=lambda: now.seconds))
    monkeypatch.setattr(telemetry, "counts_waiting", lambda: True)
    monkeypatch.setattr(telemetry, "usage", lambda *_, **__: now.usage)
    monkeypatch.setattr(telemetry, "core_times", lambda: {0: CoreTimes(idle=now.idle)})
    guard = CpuGuard([0], throttling=SimpleNamespace(count=lambda: 0))
    guard.before()
    now.seconds, now.usage, now.idle = 10.0, CpuUsage(6, {1: (3, 3), 2: (3, 3)}), idle
    assert bool(guard.after()) == seen


def cgroups(folder, version, stat):
    """A limit on the pod, and none on its container."""
    line, root, limit, none, some = {
        1: ("3:cpu,cpuacct:/pod/box", folder / "cpu", "cpu.cfs_quota_us", "-1", "50000"),
        2: ("0::/pod/box", folder, "cpu.max", "max 100000", "50000 100000"),
    }[version]
    (root / "pod/box").mkdir(parents=True)
    (root / "pod/box" / limit).write_text(none)
    (root / "pod" / limit).write_text(some)
    (root / "pod/cpu.stat").write_text(stat)
    (folder / "membership").write_text(f"4:memory:/other\n{line}\n")
    return Throttling(folder / "membership", folder), root / "pod/cpu.stat"


@pytest.mark.parametrize("version", [1, 2])
def test_a_sample_that_a_cpu_limit_stopped_is_disturbed(tmp_path, version, monkeypatch):
    throttling, stat = cgroups(tmp_path, version, "nr_periods 9\nnr_throttled 3\n")
    monkeypatch.setattr(telemetry, "usage", lambda *_, **__: CpuUsage(0))
    guard = CpuGuard(host.allowed_cores(), throttling=throttling)
    guard.before()
    assert guard.after() is None
    stat.write_text("nr_periods 10\nnr_throttled 4\n")
    assert "CPU limit" in guard.after()
    assert guard.findings().evidence["throttledSamples"] == 1


def test_each_check_that_cannot_run_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(telemetry, "counts_waiting", lambda: False)
    guard = CpuGuard(host.allowed_cores(), throttling=cgroups(tmp_path, 2, "usage_usec 5\n")[0])
    assert guard.look() is None
    assert (
        "schedstat" in guard.findings().unverified and "throttling" in guard.findings().unverified
    )
