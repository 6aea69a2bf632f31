"""The loop that people write by hand: compile each configuration, and give it to `do_bench`.

Given `chosen`, it times those configurations in turn instead, with `do_bench` or PyTorch's
profiler, and prints their seconds, then those to compile the whole space.
"""

import ctypes
import functools
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc
from triton.testing import do_bench

_PROFILED_LAUNCHES, _FLUSHED_BYTES = 30, 256 * 2**20


def checked(answer: tuple[Any, ...]) -> Any:
    code, *values = answer
    if code != 0:
        raise RuntimeError(repr(code))
    return values[0] if values else None


def compiled(source: str, chosen: dict[str, int]) -> bytes:
    text = "".join(f"#define {name} {value}\n" for name, value in chosen.items()) + source
    program = checked(nvrtc.nvrtcCreateProgram(text.encode(), b"matmul.cu", 0, [], []))
    kinds = driver.CUdevice_attribute
    major = kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
    minor = kinds.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
    capability = tuple(checked(driver.cuDeviceGetAttribute(each, 0)) for each in (major, minor))
    checked(nvrtc.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=sm_%d%d" % capability]))
    cubin = bytearray(checked(nvrtc.nvrtcGetCUBINSize(program)))
    checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    return bytes(cubin)


@functools.cache
def matrices(size: int) -> tuple[int, ...]:
    addresses = []
    for each in np.random.default_rng(0).uniform(-1, 1, (3, size, size)).astype(np.float32):
        addresses.append(int(checked(driver.cuMemAlloc(each.nbytes))))
        checked(driver.cuMemcpyHtoD(addresses[-1], each.ctypes.data, each.nbytes))
    return tuple(addresses)


def launcher(source: str, chosen: dict[str, int]) -> Callable[[], None]:
    """It launches on the default stream, which is PyTorch's too."""
    module = checked(driver.cuModuleLoadData(compiled(source, chosen)))
    function = checked(driver.cuModuleGetFunction(module, b"matmul"))
    grid = chosen["SIZE"] // chosen["TILE_J"], chosen["SIZE"] // chosen["TILE_I"], 1
    arguments = matrices(chosen["SIZE"]), (ctypes.c_void_p,) * 3
    return lambda: checked(driver.cuLaunchKernel(function, *grid, 8, 8, 1, 0, 0, arguments, 0))


def by_do_bench(launch: Callable[[], None]) -> float:
    return float(do_bench(launch, return_mode="median")) / 1e3


def by_profiler(launch: Callable[[], object], kernel: str = "matmul") -> float:
    """With a cold cache, as `do_bench` has."""
    import torch

    cache = torch.empty(_FLUSHED_BYTES, dtype=torch.uint8, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(_PROFILED_LAUNCHES):
            cache.zero_()
            launch()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(str(trace := Path(folder, "trace.json")))
        events = json.loads(trace.read_text())["traceEvents"]
    ours = [e["dur"] for e in events if e.get("cat") == "kernel" and e["name"] == kernel]
    if not ours:
        sys.exit("the profiler saw no kernel; CUPTI may not be allowed on this host")
    return float(statistics.median(ours)) / 1e6


def main() -> None:
    task, folder = json.loads(sys.argv[1]), sys.argv[2]
    source, space = Path(task["source"]).read_text(), task["space"]
    everything = [
        dict(zip(space, each, strict=True)) for each in itertools.product(*space.values())
    ]
    checked(driver.cuInit(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(0))))
    if "chosen" not in task:
        best = min(everything, key=lambda each: by_do_bench(launcher(source, each)))
        Path(folder, "winner.json").write_text(json.dumps(best))
        return
    start = time.perf_counter()
    for each in everything if space else ():
        compiled(source, each)
    compiling = time.perf_counter() - start
    timer = {"do_bench": by_do_bench, "profiler": by_profiler}[task["timer"]]
    launches = [launcher(source, each) for each in task["chosen"]]
    rounds = [[timer(each) for each in launches] for _ in range(task["rounds"])]
    print(json.dumps([*map(statistics.median, zip(*rounds, strict=True)), compiling]))


if __name__ == "__main__":
    main()
