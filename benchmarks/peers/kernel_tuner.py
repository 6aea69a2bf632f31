"""Kernel Tuner's `tune_kernel` with its defaults: every configuration, 7 launches, no check."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from kernel_tuner import tune_kernel

# Its C back end leaves timing to the function, which returns milliseconds.
_TIMED = """
#include <time.h>
float timed(float *out, float *left, float *right) {
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  matmul(out, left, right);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6;
}
"""


def main() -> None:
    task, folder = json.loads(sys.argv[1]), sys.argv[2]
    source, space = Path(task["source"]), task["space"]
    [size], text = space["SIZE"], source.read_text()
    matrices = list(np.random.default_rng(0).uniform(-1, 1, (3, size, size)).astype(np.float32))
    os.chdir(folder)
    if source.suffix == ".c":
        name, text, knobs = "timed", text + _TIMED, space
        how = {"lang": "C", "compiler_options": task["options"]}
    else:
        name, knobs = "matmul", space | {"block_size_x": [8], "block_size_y": [8]}
        how = {"lang": "nvcuda", "grid_div_x": ["TILE_J"], "grid_div_y": ["TILE_I"]}
    results, _ = tune_kernel(name, text, (size, size), matrices, knobs, quiet=True, **how)
    best = min(results, key=lambda each: each["time"])
    Path("winner.json").write_text(json.dumps({name: int(best[name]) for name in space}))


if __name__ == "__main__":
    main()
