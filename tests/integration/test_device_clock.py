"""A Python function on the device's clock, over the stand-in. `linger` lasts as it is told to."""

import json

import pytest

from tests.support import gpu_driver
from tests.support.runs import manifest
from tests.support.shell import Shell

BENCH = """
import time
import numpy as np
from cuda.bindings import driver
from isotune_runner.build import nvrtc

driver.cuInit(0)
driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
SOURCE = 'extern "C" __global__ void linger(float *x, int nanoseconds) { *x += nanoseconds; }'
MODULE = driver.cuModuleLoadData(nvrtc.compile_cubin(SOURCE, "sm_90"))[1]
KERNEL, MEMORY = driver.cuModuleGetFunction(MODULE, b"linger")[1], driver.cuMemAlloc(4)[1]
SIDE, SEEN = driver.cuStreamCreate(1)[1], set()

def linger(microseconds, stream=0):
    values = np.array([int(MEMORY), 1000 * microseconds], np.uint64)
    places = np.array([values.ctypes.data, values.ctypes.data + 8], np.uint64)
    driver.cuLaunchKernel(KERNEL, *[1] * 6, 0, stream, places.ctypes.data, 0)

def inputs(seed):
    return (np.random.rand(4),)

def function(x, way):
    if way != "on the host":
        linger(1 if way == "remembers" and x.tobytes() in SEEN else 20)
    if way == "remembers":
        SEEN.add(x.tobytes())
    if way == "slow to launch":
        time.sleep(0.002)
    if way == "two streams":
        linger(50, SIDE)
    if way == "waits":
        driver.cuCtxSynchronize()
    return 2 * x
"""


@pytest.fixture
def shell(tmp_path, gpu_libraries):
    shell = Shell(tmp_path)
    gpu = gpu_driver.Gpu.numbered(0, conditions=gpu_driver.Conditions(tick=32e-9))
    state = gpu_driver.create_state(tmp_path / "gpu-state", [gpu])
    shell.environment |= gpu_driver.environment(gpu_libraries, state)
    shell.environment |= {"NVIDIA_VISIBLE_DEVICES": "all", "CUDA_VISIBLE_DEVICES": "0"}
    return shell


def written(shell, *ways, kind="cuda", **measurement):
    document = manifest(
        "run",
        workload={"python": {"inputs": "a.py:inputs", "function": "a.py:function"}},
        files={"a.py": BENCH},
        space={"parameters": [{"name": "way", "values": [*ways]}]},
        device={"kind": kind},
        measurement={"finalists": 0, "prune": False, "maxSamples": 6} | measurement,
    )
    return shell.write(document)


def test_only_the_devices_work_counts_and_all_of_it(shell):
    ways = "plain", "slow to launch", "two streams", "waits", "on the host", "remembers"
    status = shell.json("run", written(shell, *ways, clock="device"))["status"]
    assert status["warnings"] == []
    trials = [*map(json.loads, shell("trials", "run", "-o", "jsonl")[0].splitlines())]
    found = {each["parameters"]["way"]: each for each in trials}
    times = [found[way]["value"] for way in ways[:3]]
    assert times == pytest.approx([20e-6, 20e-6, 50e-6], rel=0.01)
    for way, outcome, words in [
        ("waits", "LaunchFailed", "measurement.clock: wall"),
        ("on the host", "DeviceUnused", "no work"),
        ("remembers", "WrongResult", "fast only on inputs that it has seen"),
    ]:
        assert found[way]["outcome"] == outcome
        assert words in found[way]["message"]


@pytest.mark.parametrize(
    ("kind", "words"), [("cuda", "measurement.clock: wall"), ("cpu", "only the wall")]
)
def test_a_run_that_it_cannot_time_is_refused(shell, kind, words):
    _, said = shell("run", written(shell, "waits", "plain", kind=kind, clock="device"), code=2)
    assert words in " ".join(said.split())


@pytest.mark.parametrize(("way", "warns"), [("slow to launch", True), ("waits", False)])
def test_the_wall_clock_stays_the_default_and_tells_of_dispatch(shell, way, warns):
    status = shell.json("run", written(shell, way))["status"]
    assert any("mostly Python's dispatch" in each for each in status["warnings"]) == warns
    assert (status["best"]["value"] > 0.002) == warns
