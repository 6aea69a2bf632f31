"""The loop that people write by hand: compile each configuration, and give it to `do_bench`.

Given `winners`, it times those in turn instead, and prints their seconds, then those to compile
the whole space.
"""

import ctypes
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from cuda.bindings import driver, nvrtc
from triton.testing import do_bench

_ROUNDS = 20


def checked(answer: tuple[Any, ...]) -> Any:
    code, *values = answer
    if code != 0:
        raise RuntimeError(repr(code))
    return values[0] if values else None


def compiled(source: str, chosen: dict[str, int]) -> bytes:
    text = "".join(f"#define {name} {value}\n" for name, value in chosen.items()) + source
    program = checked(nvrtc.nvrtcCreateProgram(text.encode(), b"matmul.cu", 0, [], []))
    option = b"--gpu-architecture=sm_%d%d" % torch.cuda.get_device_capability()
    checked(nvrtc.nvrtcCompileProgram(program, 1, [option]))
    cubin = bytes(checked(nvrtc.nvrtcGetCUBINSize(program)))
    checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    return cubin


def launcher(source: str, chosen: dict[str, int], matrices: Any) -> Callable[[], None]:
    module = checked(driver.cuModuleLoadData(compiled(source, chosen)))
    function = checked(driver.cuModuleGetFunction(module, b"matmul"))
    grid = chosen["SIZE"] // chosen["TILE_J"], chosen["SIZE"] // chosen["TILE_I"], 1
    arguments = tuple(each.data_ptr() for each in matrices), (ctypes.c_void_p,) * 3
    stream = torch.cuda.current_stream().cuda_stream
    return lambda: checked(driver.cuLaunchKernel(function, *grid, 8, 8, 1, 0, stream, arguments, 0))


def main() -> None:
    task, folder = json.loads(sys.argv[1]), sys.argv[2]
    source, space = Path(task["source"]).read_text(), task["space"]
    everything = [
        dict(zip(space, each, strict=True)) for each in itertools.product(*space.values())
    ]
    matrices = torch.empty(3, *space["SIZE"] * 2, device="cuda").uniform_(-1, 1)

    def seconds(launch: Callable[[], None]) -> float:
        return float(do_bench(launch, return_mode="median")) / 1e3

    if "winners" not in task:
        best = min(everything, key=lambda each: seconds(launcher(source, each, matrices)))
        Path(folder, "winner.json").write_text(json.dumps(best))
        return
    start = time.perf_counter()
    for each in everything:
        compiled(source, each)
    compiling = time.perf_counter() - start
    launches = [launcher(source, each, matrices) for each in task["winners"]]
    rounds = [[seconds(each) for each in launches] for _ in range(_ROUNDS)]
    print(json.dumps([*map(statistics.median, zip(*rounds, strict=True)), compiling]))


if __name__ == "__main__":
    main()
