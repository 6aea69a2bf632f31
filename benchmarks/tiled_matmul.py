"""100 configurations of a tiled matmul, beside Kernel Tuner and, on a GPU, Triton's do_bench."""

import ctypes
import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import side_by_side
from benchmarks.side_by_side import OURS, Retimed, Tool, timed

_HERE = Path(__file__).parent
_TILES = {"TILE_I": [8, 16, 32, 64, 128], "TILE_J": [8, 16, 32, 64, 128], "TILE_K": [4, 8, 16, 32]}
_SIZE = {"cpu": 256, "cuda": 1024}
_OPTIONS = {"cpu": ["-O3", "-march=native"], "cuda": []}
_ROUNDS, _ROUNDS_ON_A_GPU = 200, 20

Space = dict[str, list[int]]


def source(device: str) -> Path:
    return _HERE / f"tiled_matmul.{'c' if device == 'cpu' else 'cu'}"


def space(device: str) -> Space:
    return {"SIZE": [_SIZE[device]], **_TILES}


def spec_for(device: str, seed: int, values: Space | None = None) -> dict[str, Any]:
    matrix, file = {"dtype": "float32", "shape": ["SIZE", "SIZE"]}, source(device)
    launch = {"grid": ["SIZE // TILE_J", "SIZE // TILE_I"], "block": [8, 8]}
    kernel = {
        **({"language": "c"} if device == "cpu" else {"language": "cuda", **launch}),
        "file": file.name,
        "name": "matmul",
        "compilerOptions": _OPTIONS[device],
        "arguments": [
            {"name": "out", **matrix, "role": "output", "expect": "left @ right"},
            {"name": "left", **matrix},
            {"name": "right", **matrix},
        ],
    }
    return {
        "workload": {"kernel": kernel},
        "files": {file.name: file.read_text()},
        "space": {
            "parameters": [{"name": n, "values": v} for n, v in (values or space(device)).items()]
        },
        "search": {"maxTrials": 100, "seed": seed},
    }


def ours(device: str, seed: int, folder: Path) -> float:
    seconds = side_by_side.tune(spec_for(device, seed), folder)
    status = side_by_side.status_in(folder)
    counts = status["trials"]["byOutcome"]
    if counts.get("Measured", 0) + counts.get("Pruned", 0) != 100:
        sys.exit(f"isotune did not time all 100 configurations: {counts}")
    (folder / "winner.json").write_text(json.dumps(status["best"]["parameters"]))
    return seconds


def peer(
    python: str, name: str, device: str, _seed: int, folder: Path, values: Space | None = None
) -> float:
    """Each peer tries every configuration, in a fixed order."""
    task = {
        "source": str(source(device)),
        "space": values or space(device),
        "options": _OPTIONS[device],
    }
    return timed(
        python,
        "-P",
        _HERE / "peers" / f"{name}.py",
        json.dumps(task),
        folder,
        TRITON_CACHE_DIR=str(folder),
    )[0]


def retime(python: str, device: str, folders: Mapping[str, Path]) -> Retimed:
    winners = [json.loads((each / "winner.json").read_text()) for each in folders.values()]
    if device == "cuda":
        *seconds, compiling = _on_a_gpu(
            python, "do_bench", winners, _ROUNDS_ON_A_GPU, space(device)
        )
    else:
        *seconds, compiling = _on_the_cpu(winners)
    return Retimed(dict(zip(folders, seconds, strict=True)), compiling)


def time_with(timer: str, chosen: list[dict[str, int]], rounds: int = 1) -> list[float]:
    """Each configuration's seconds on a GPU, by `do_bench` or the `profiler`."""
    return _on_a_gpu(sys.executable, timer, chosen, rounds, {})[:-1]


def _on_a_gpu(
    python: str, timer: str, chosen: list[dict[str, int]], rounds: int, compiled: Space
) -> list[float]:
    """Each configuration's seconds, then those to compile a space."""
    task = {"source": str(source("cuda")), "space": compiled, "chosen": chosen}
    task = json.dumps(task | {"timer": timer, "rounds": rounds})
    printed = timed(python, "-P", _HERE / "peers" / "do_bench.py", task, ".")[1]
    return json.loads(printed.splitlines()[-1])


def _on_the_cpu(winners: list[dict[str, int]]) -> list[float]:
    """Each winner's seconds, then those to compile the whole space."""
    knobs, libraries = space("cpu"), {}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        for values in itertools.product(*knobs.values()):
            defines = [f"-D{name}={value}" for name, value in zip(knobs, values, strict=True)]
            libraries[values] = file = f"{folder}/{len(libraries)}.so"
            command = ["cc", "-shared", "-fPIC", *_OPTIONS["cpu"], *defines, source("cpu")]
            subprocess.run([*command, "-o", file], check=True)
        compiling = time.perf_counter() - start
        kernels = [ctypes.CDLL(libraries[tuple(map(each.get, knobs))]).matmul for each in winners]

    # One block, so that each matrix starts on a cache line.
    count = 3 * _SIZE["cpu"] ** 2
    block = np.random.default_rng(0).uniform(-1, 1, count + 16).astype(np.float32)
    matrices = block[-block.ctypes.data % 64 // 4 :][:count].reshape(3, -1)
    pointers = [ctypes.c_void_p(each.ctypes.data) for each in matrices]
    samples: list[list[float]] = [[] for _ in kernels]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(allowed)])
    for _ in range(_ROUNDS):
        for place in random.sample(range(len(kernels)), len(kernels)):
            start = time.perf_counter()
            kernels[place](*pointers)
            samples[place].append(time.perf_counter() - start)
    os.sched_setaffinity(0, allowed)
    return [*map(statistics.median, samples), compiling]


def main() -> None:
    parser = side_by_side.parser(__doc__)
    parser.add_argument("python", help="an interpreter that has the peers; `make bench` makes one")
    options = parser.parse_args()

    python, device = options.python, options.device
    tools: dict[str, Tool] = {
        OURS: partial(ours, device),
        "Kernel Tuner": partial(peer, python, "kernel_tuner", device),
    }
    if device == "cuda":
        tools["NVRTC and do_bench"] = partial(peer, python, "do_bench", device)
    title = f"100 configurations of a tiled float32 matmul of side {_SIZE[device]} on {device}"
    side_by_side.race(title, tools, partial(retime, python, device), options.seeds)


if __name__ == "__main__":
    main()
