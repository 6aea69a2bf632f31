"""Triton's own autotuner on the matmul example; and two timers for configurations of it.

`tune SIDE CONFIGURATIONS` prints the winner. `do_bench` and `profiler` print each one's seconds.
"""

import json
import statistics
import sys
from pathlib import Path

import torch
import triton

from benchmarks.peers.do_bench import by_do_bench, by_profiler

sys.path.append(str(Path(__file__).parents[2] / "examples/triton"))
import matmul

_ROUNDS = 3
_OPTIONS = ("num_warps", "num_stages")


def config(chosen: dict[str, int]) -> triton.Config:
    constants = {name: value for name, value in chosen.items() if name not in _OPTIONS}
    return triton.Config(constants, **{name: chosen[name] for name in _OPTIONS})


def main() -> None:
    task, side, listed = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    a, b = torch.randn(2, side, side, device=device, dtype=torch.float16)
    kernel = matmul.tiled_matmul
    if task == "tune":
        kernel.configs = [*map(config, listed)]
        matmul.matmul(a, b)
        print(json.dumps(listed[kernel.configs.index(kernel.best_config)]))
        return

    def seconds(chosen: dict[str, int]) -> float:
        kernel.configs = [config(chosen)]
        matmul.matmul(a, b)
        if task == "profiler":
            return by_profiler(lambda: matmul.matmul(a, b), "tiled_matmul")
        return by_do_bench(lambda: matmul.matmul(a, b))

    rounds = [[seconds(each) for each in listed] for _ in range(_ROUNDS)]
    print(json.dumps([*map(statistics.median, zip(*rounds, strict=True))]))


if __name__ == "__main__":
    main()
