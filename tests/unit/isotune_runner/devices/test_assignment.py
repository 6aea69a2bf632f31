import os

import pytest

from isotune_runner.devices.assignment import for_pod
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.processes.cpu_quota import cpu_quota
from isotune_runner.processes.pauses import PausableProcesses

CPU = DeviceInfo("cpu", "all", "processor", on_host=True)
GPUS = [DeviceInfo("cuda", f"GPU-{n}", model) for n, model in enumerate(["H100", "T4", "H100"])]


@pytest.fixture(autouse=True)
def eight_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        (
            "3:cpu,cpuacct:/on/host",
            {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_the_quota_is_the_least_of_all_limits(tmp_path, membership, files, cores):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path / "membership", tmp_path) == cores


@pytest.mark.parametrize(("quota", "builders"), [(0.5, 1), (3.9, 3), (8, 8)])
def test_a_gpu_runner_has_a_builder_for_each_core_of_its_quota(quota, builders):
    assert len(for_pod(GPUS[:1], 1, 0, "node", quota).placements(PausableProcesses())) == builders


@pytest.mark.parametrize(("quota", "free"), [(2, 0), (5, 3)])
def test_builders_on_a_cpu_devices_cores_give_way_to_it(quota, free):
    pausable, found = PausableProcesses(), for_pod([CPU], 2, 1, "node", quota)
    assert (found.device.id, found.spare) == ("node/cores-2,3", (0, 1, 4, 5, 6, 7))
    placements = [(placement.cores, placement.pausable) for placement in found.placements(pausable)]
    assert placements == [(found.spare, None)] * free + [((2, 3), pausable)] * 2


def test_a_pod_that_sees_several_gpus_takes_none():
    with pytest.raises(Unavailable, match="sees 3"):
        for_pod(GPUS, 1, 0, "node", 1)
