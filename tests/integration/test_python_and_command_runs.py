"""Both workloads through the real `isotune run`."""

import json
import os
import re
import signal
import statistics
import sys
import textwrap

import psutil
import pytest

from tests.support import gpu_driver
from tests.support.processes import is_gone, wait_until
from tests.support.runs import manifest
from tests.support.shell import Shell

MIB = 2**20

PEAK = """
import numpy as np

def inputs(seed):
    return (np.random.default_rng(seed).random(1 << 18, np.float32),)

def whole(wave):
    return np.square(wave).max()

def in_chunks(wave, chunk):
    room = np.empty(chunk, np.float32)
    return max(np.square(part, out=room).max() for part in wave.reshape(-1, chunk))
"""

DESCENT = """
import json, sys, time

for step in range(1, 21):
    time.sleep(0.05)
    print(json.dumps({"step": step, "loss": (1 - float(sys.argv[1])) ** step}))
"""

ON_THE_GPU = """
import ctypes

def allocate(size):
    driver, context, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    driver.cuCtxSetCurrent(context)
    if driver.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(size * 2**20)):
        raise RuntimeError("CUDA_ERROR_OUT_OF_MEMORY")
"""


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def gpus(shell, gpu_libraries):
    """The run is given the second of two stand-ins, of 100 MiB each."""
    both = [gpu_driver.Gpu.numbered(index, memory=100 * MIB) for index in range(2)]
    state = gpu_driver.create_state(shell.folder / "gpu-state", both)
    shell.environment |= gpu_driver.environment(gpu_libraries, state)
    shell.environment |= {"NVIDIA_VISIBLE_DEVICES": "all", "CUDA_VISIBLE_DEVICES": "1,0"}
    return lambda: gpu_driver.read_state(state)


def run(workload, files, name, values, kind="cpu", **spec):
    spec = {"measurement": {"finalists": 0, "prune": False}} | spec
    return manifest(
        "run",
        workload=workload,
        files={file: textwrap.dedent(text) for file, text in files.items()},
        space={"parameters": [{"name": name, "values": values}]},
        device={"kind": kind},
        search={"strategy": "grid"},
        **spec,
    )


def tune(shell, document):
    status = shell.json("run", shell.write(document))["status"]
    trials = map(json.loads, shell("trials", "run", "-o", "jsonl")[0].splitlines())
    return status, {next(iter(each["parameters"].values())): each for each in trials}


def test_the_fastest_chunk_that_fits(shell):
    names = {"inputs": "a.py:inputs", "function": "a.py:in_chunks", "reference": "a.py:whole"}
    document = run({"python": names}, {"a.py": PEAK}, "chunk", [64, 2**50, 65536])
    document["spec"]["measurement"]["finalists"] = 2
    status, trials = tune(shell, document)
    assert [each["outcome"] for each in trials.values()] == ["Measured", "OutOfMemory", "Measured"]
    assert status["best"]["parameters"] == {"chunk": 65536}
    assert [each["trial"] for each in status["finalists"]] == [3, 1]
    _, _, best = json.loads(shell("export", "run", "--out", "-")[0])["trials"]
    assert status["best"]["value"] == statistics.median(best["finals"]["samples"])
    assert re.search(r"Finals +trial 3 .* best\n +trial 1 .* chunk=64", shell("show", "run")[0])


def test_packed_training(shell):
    command = {"args": [sys.executable, "-S", "a.py", "{rate}"], "trialsPerDevice": 3}
    rates = [0.2, 0.3, 0.4, 0.25, 0.001, 0.002]
    document = run({"command": command}, {"a.py": DESCENT}, "rate", rates)
    refusal = shell("validate", shell.write(document), code=2)[1]
    assert "trialsPerDevice" in refusal
    document["spec"] |= {"objective": {"metric": "loss"}, "measurement": {}}
    status, trials = tune(shell, document)
    assert status["best"]["parameters"] == {"rate": 0.4}
    for hopeless in (trials[0.001], trials[0.002]):
        assert (hopeless["outcome"], hopeless["metrics"]["step"] < 20) == ("Pruned", True)
    assert 1 < max(each["concurrency"] for each in trials.values()) <= 3


def test_a_killed_runner_leaves_nothing(shell):
    pids = shell.folder / "pids"
    script = f"setsid sleep 600 & echo $$ $! > {pids}.new; mv {pids}.new {pids}; sleep 600"
    document = run({"command": {"args": ["sh", "-c", script]}}, {}, "unused", [1])
    with shell.start("run", shell.write(document)) as process:
        try:
            wait_until(pids.exists)
            started = [int(each) for each in pids.read_text().split()]
            [runner] = psutil.Process(process.pid).children()
            os.kill(runner.pid, signal.SIGKILL)
            wait_until(lambda: all(map(is_gone, started)))
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()


def test_device_memory_is_summed_over_a_functions_children(shell, gpus):
    bench = """
        import multiprocessing, os, threading
        from gpu import allocate

        def inputs(seed):
            return (1.0,)

        def hold(ready):
            allocate(10)
            ready.release()
            threading.Event().wait()

        def function(x, size):
            assert os.environ["CUDA_VISIBLE_DEVICES"].endswith("0001")
            if not multiprocessing.active_children():
                ready = multiprocessing.Semaphore(0)
                for _ in range(2):
                    multiprocessing.Process(target=hold, args=(ready,)).start()
                    ready.acquire()
                allocate(size)
            return x
    """
    workload = {"python": {"inputs": "a.py:inputs", "function": "a.py:function"}}
    files = {"a.py": bench, "gpu.py": ON_THE_GPU}
    _, trials = tune(shell, run(workload, files, "size", [30, 90, 5], kind="cuda"))
    assert [each["outcome"] for each in trials.values()] == ["Measured", "OutOfMemory", "Measured"]
    peaks = [trials[size]["metrics"]["peak_device_memory_bytes"] for size in (30, 5)]
    # The guard's own kernels hold a few bytes.
    assert peaks == pytest.approx([50 * MIB, 25 * MIB], abs=1024)
    assert not gpus()[0].contexts
    assert not gpus()[1].live_contexts


def test_a_fault_on_another_threads_stream_is_seen(shell, gpus):
    bench = """
        import threading
        import numpy as np
        from isotune_runner.build import nvrtc
        from cuda.bindings import driver

        def inputs(seed):
            return (1.0,)

        def launch():
            driver.cuInit(0)
            driver.cuCtxSetCurrent(driver.cuDevicePrimaryCtxRetain(0)[1])
            source = 'extern "C" __global__ void stray(int *x) { x[1ull << 40] = 1; }'
            module = driver.cuModuleLoadData(nvrtc.compile_cubin(source, "sm_90"))[1]
            kernel = driver.cuModuleGetFunction(module, b"stray")[1]
            pointer = np.array([int(driver.cuMemAlloc(4)[1])], np.uint64)
            table, stream = np.array([pointer.ctypes.data], np.uint64), driver.cuStreamCreate(1)[1]
            driver.cuLaunchKernel(kernel, *[1] * 6, 0, stream, table.ctypes.data, 0)

        def function(x, faults):
            if faults:
                thread = threading.Thread(target=launch)
                thread.start()
                thread.join()
            return x
    """
    workload = {"python": {"inputs": "a.py:inputs", "function": "a.py:function"}}
    document = run(workload, {"a.py": bench}, "faults", [0, 1], kind="cuda")
    document["spec"]["measurement"]["requireDevice"] = False
    _, trials = tune(shell, document)
    assert trials[1]["message"] == "a kernel faulted on the GPU: CUDA error 700"


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_a_peak_holds_neither_an_earlier_candidates_memory_nor_a_flushs(shell, gpus, cache):
    caching = """
        import ctypes, sys, types
        import gpu

        gpu.allocate(1)
        driver, pool = ctypes.CDLL("libcuda.so.1"), {}

        def free_all_blocks():
            while pool:
                driver.cuMemFree_v2(pool.popitem()[1])

        sys.modules["cupy"] = cupy = types.ModuleType("cupy")
        cupy.get_default_memory_pool = lambda: sys.modules[__name__]

        def inputs(seed):
            return (1.0,)

        def function(x, size):
            if size not in pool:
                pool[size] = ctypes.c_void_p()
                driver.cuMemAlloc_v2(ctypes.byref(pool[size]), ctypes.c_size_t(size << 20))
            return x
    """
    workload = {"python": {"inputs": "a.py:inputs", "function": "a.py:function"}}
    files = {"a.py": caching, "gpu.py": ON_THE_GPU}
    document = run(workload, files, "size", [64, 2], kind="cuda")
    document["spec"]["measurement"]["cache"] = cache
    _, trials = tune(shell, document)
    assert trials[2]["metrics"]["peak_device_memory_bytes"] == pytest.approx(3 * MIB, abs=1024)


def test_commands_are_packed_as_far_as_the_gpu_holds_them(shell, gpus):
    program = ON_THE_GPU + "import time\nallocate(40)\ntime.sleep(0.7)\nprint('{\"loss\": 1}')"
    command = {"args": [sys.executable, "-S", "a.py"], "trialsPerDevice": 4}
    document = run({"command": command}, {"a.py": program}, "index", [1, 2, 3, 4], kind="cuda")
    document["spec"]["objective"] = {"metric": "loss"}
    _, trials = tune(shell, document)
    for each in trials.values():
        assert (each["outcome"], each["message"]) == ("Measured", "")
        assert each["metrics"]["peak_device_memory_bytes"] == 40 * MIB
    assert 1 < max(each["concurrency"] for each in trials.values()) <= 2
    assert (len(gpus()[0].contexts), len(gpus()[1].contexts)) == (0, 4)


PICKY = """
from gpu import allocate

def inputs(seed):
    return (1.0,)

def function(x, size):
    if size and not function.__dict__.get(size):
        function.__dict__[size] = allocate(size) or True
    return x
"""
FUNCTION = {"python": {"inputs": "a.py:inputs", "function": "a.py:function"}}
PROGRAM = {"command": {"args": [sys.executable, "-S", "b.py", "{size}"]}}
ON_DEMAND = {
    "gpu.py": ON_THE_GPU,
    "a.py": PICKY,
    "b.py": "import a, sys; a.function(0, int(sys.argv[1]))",
}
TRAINING = gpu_driver.Stranger(name="train.py", memory=70 * MIB)


@pytest.mark.parametrize("workload", [FUNCTION, PROGRAM], ids=["python", "command"])
def test_a_candidate_that_leaves_its_gpu_alone_is_found_out(shell, gpus, workload):
    document = run(workload, ON_DEMAND, "size", [1, 0], kind="cuda", isolation={"policy": "Strict"})
    status, trials = tune(shell, document)
    assert (trials[1]["outcome"], trials[1]["isolation"]["verdict"]) == ("Measured", "Clean")
    assert (trials[0]["outcome"], "requireDevice" in trials[0]["message"]) == ("DeviceUnused", True)
    assert (status["trials"]["byVerdict"], gpus()[0].contexts) == ({"Clean": 1}, ())


def test_a_functions_energy_and_its_time_from_a_cold_cache(shell, gpus):
    document = run(FUNCTION, ON_DEMAND, "size", [1], kind="cuda", objective={"metric": "energy"})
    document["spec"]["measurement"] = {"cache": "cold", "maxSamples": 6}
    status, trials = tune(shell, document)
    assert (status["best"]["unit"], status["finalists"]) == ("J", [])
    assert trials[1]["metrics"]["time"] < trials[1]["value"]
    assert sum(each.flushes for each in gpus()[1].contexts) >= 6


def test_a_busy_gpu_fails_the_run_which_carries_on_once_it_is_quiet(shell, gpus):
    shell.environment["CUDA_VISIBLE_DEVICES"] = "0"
    gpu_driver.set_conditions(shell.folder / "gpu-state", strangers=[TRAINING])
    file = shell.write(
        run(FUNCTION, ON_DEMAND, "size", [1], kind="cuda", isolation={"timeout": "3s"})
    )
    said = shell("run", file, code=1)[1]
    assert re.search(r"Waiting for a quiet device.* train.py", said)
    assert re.search(r"run failed.* train.py.*isolation.policy: Report", said)
    gpu_driver.set_conditions(shell.folder / "gpu-state")
    resource = shell.json("run", file)
    assert (resource["metadata"]["generation"], resource["status"]["phase"]) == (2, "Succeeded")


def test_a_runner_on_a_busy_gpu_leaves_its_work_to_another(shell, gpus):
    gpu_driver.set_conditions(shell.folder / "gpu-state", strangers=[TRAINING])
    # The first run on the quiet GPU holds on, until the other runner has a claim too.
    held = """
        import a, os, sys, time
        open(os.environ["MEETING"] + os.environ["CUDA_VISIBLE_DEVICES"][-1], "a").write("x")
        while not os.path.exists(os.environ["MEETING"] + "0"):
            time.sleep(0.02)
        a.function(0, 1)
    """
    shell.environment["MEETING"] = str(shell.folder / "meeting")
    files, strict = ON_DEMAND | {"b.py": held}, {"timeout": "3s"}
    document = run(PROGRAM, files, "size", [1, 2, 3], kind="cuda", isolation=strict)
    document["spec"]["device"]["count"] = 2
    status, trials = tune(shell, document)
    outcomes = {(each["outcome"], each["device"]) for each in trials.values()}
    assert (len(trials), outcomes) == (3, {("Measured", gpus()[1].uuid)})
    isolated = next(each for each in status["conditions"] if each["type"] == "Isolated")
    assert (isolated["status"], "1 runner gave up" in isolated["message"]) == ("True", True)
    assert (shell.folder / "meeting0").read_text() == "x"
