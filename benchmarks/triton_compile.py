"""Compiling 100 configurations of a Triton matmul for sm_90, beside Triton's own serial loop.

It needs no GPU. Both sides start with no cache, and are timed once they have imported Triton.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks import side_by_side
from isotune.triton import internals
from isotune_runner.build import user_modules
from isotune_runner.build.builders import Builders
from isotune_runner.devices import host
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.processes.fork_server import CpuPlacement, fork_server
from isotune_runner.workloads.python.triton.compiler import Compiler, Request

EXAMPLE = Path(__file__).parents[1] / "examples/triton/matmul.py"
H100 = DeviceInfo("cuda", "H100", "H100", max_shared_memory_per_block=227 * 1024)
_SIDE = 4096
_SPACE = {
    "BLOCK_M": (32, 64, 128, 256),
    "BLOCK_N": (32, 64, 128, 256),
    "BLOCK_K": (32, 64, 128, 256),
    "GROUP": (8,),
    "num_warps": (4, 8),
    "num_stages": (2, 3, 4, 5),
}
_SHARE_OF_CORES, _WITH_REFUSALS = 0.85, 1.5


def configurations(count: int, too_large: int) -> list[dict[str, int]]:
    every = [dict(zip(_SPACE, each, strict=True)) for each in itertools.product(*_SPACE.values())]
    (generator := random.Random(0)).shuffle(every)

    def fits(each: dict[str, int]) -> bool:
        stage = 2 * (each["BLOCK_M"] + each["BLOCK_N"]) * each["BLOCK_K"]
        return stage * each["num_stages"] <= H100.max_shared_memory_per_block

    chosen = [*filter(fits, every)][: count - too_large]
    chosen += [*itertools.filterfalse(fits, every)][:too_large]
    return generator.sample(chosen, count)


def compiler_of_matmul() -> Callable[[dict[str, int]], Any]:
    """What a launch does before it needs the GPU."""
    import torch
    import triton
    from triton.backends.compiler import GPUTarget

    driver = SimpleNamespace(
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    kernel = user_modules.load(EXAMPLE, EXAMPLE.parent).tiled_matmul.fn
    return lambda each: kernel.warmup(*[torch.float16] * 3, *[_SIDE] * 3, grid=(1,), **each)


def serially(chosen: list[dict[str, int]]) -> tuple[float, list[int]]:
    """The seconds, and each configuration's shared memory."""
    from triton.runtime.cache import triton_key

    compile = compiler_of_matmul()
    triton_key()
    start = time.perf_counter()
    shared = [compile(each).metadata.shared for each in chosen]
    return time.perf_counter() - start, shared


async def by_builders(chosen: list[dict[str, int]], folder: Path) -> tuple[float, list[int]]:
    compile, requests = compiler_of_matmul(), list[Request]()
    internals.on_compile(lambda each: requests.append(Request(each.key, "", each.packed(), True)))
    async with fork_server() as parent:
        ready = await parent.prepare(Compiler, H100)
        cores = host.allowed_cores()
        builders, start = Builders(ready, [CpuPlacement(cores)] * len(cores)), time.perf_counter()

        async def build(configuration: dict[str, int]) -> int:
            compile(configuration)
            built = await builders.compile(requests.pop(), 600)
            return int(built.metrics["shared_memory_bytes"])

        shared = await asyncio.gather(*map(build, chosen))
        return time.perf_counter() - start, shared


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--side", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        chosen = configurations(options.count, int(options.side[1]))
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TRITON_CACHE_DIR"] = folder
            is_ours = options.side[0] == side_by_side.OURS
            found = asyncio.run(by_builders(chosen, Path(folder))) if is_ours else serially(chosen)
        return print(json.dumps(found))

    cores, missed = len(host.allowed_cores()), False
    for too_large, target in ((0, _SHARE_OF_CORES), (options.count // 2, _WITH_REFUSALS)):
        command = sys.executable, "-m", __spec__.name, f"--count={options.count}", "--side"
        (ours, shared), (theirs, their_shared) = (
            json.loads(side_by_side.timed(*command, side, too_large)[1])
            for side in (side_by_side.OURS, "triton")
        )
        if shared != their_shared:
            sys.exit("the two sides disagree on shared memory, so they made different kernels")
        refused = sum(each > H100.max_shared_memory_per_block for each in shared)
        print(
            f"{options.count} configurations, {refused} too large: {ours:.1f} s on {cores} cores, "
            f"and Triton's loop {theirs:.1f} s; {theirs / ours:.2f} times sooner "
            f"(target {target * cores:.2f})",
            flush=True,
        )
        missed |= theirs / ours < target * cores
    sys.exit(missed)


if __name__ == "__main__":
    main()
