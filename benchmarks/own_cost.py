"""What isotune itself costs a trial, in whole runs of empty kernels that are already built."""

import argparse
import itertools
import json
import statistics
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks import copying_compiler, side_by_side

_WARM_UP = 20
_SOURCE = "void empty(float *out) { if (CRASH) __builtin_trap(); out[0] = 1; }\n"


def trials_of(
    count: int, crashes: list[int], seed: int, **measurement: str
) -> list[dict[str, Any]]:
    """In the order in which they had the device."""
    out = {"name": "out", "dtype": "float32", "shape": [1], "role": "output", "expect": "[1.0]"}
    kernel = {"language": "c", "file": "empty.c", "name": "empty", "arguments": [out]}
    knobs = [{"name": "COPY", "min": 1, "max": count}, {"name": "CRASH", "values": crashes}]
    spec = {
        "workload": {"kernel": kernel},
        "files": {"empty.c": _SOURCE},
        "measurement": measurement,
        "space": {"parameters": knobs},
        "search": {"strategy": "random", "maxTrials": count, "seed": seed},
    }
    with tempfile.TemporaryDirectory() as name:
        side_by_side.tune(spec, Path(name), CC=copying_compiler.write(Path(name)))
        trials = json.loads(side_by_side.isotune(Path(name), "trials", "bench", "-o", "json")[1])
    return sorted(trials, key=lambda each: each["startedAt"])


def cycle(trials: list[dict[str, Any]], outcome: str) -> float:
    """The median milliseconds from the start of a trial with that outcome to the next one's."""
    starts = [(datetime.fromisoformat(each["startedAt"]), each["outcome"]) for each in trials]
    pairs = itertools.pairwise(starts)
    return 1e3 * statistics.median(
        (b - a).total_seconds() for (a, was), (b, _) in pairs if was == outcome
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()

    count, seeds = options.trials, range(1, options.seeds + 1)
    measures = {
        # A warm-up of known length lets the search and the builders keep ahead, so that only the
        # device's path is left: the mark in the ledger, loading, both checks, and the samples.
        "A trial, on the device's path": [
            cycle(trials_of(count, [0], seed, warmup=f"{_WARM_UP}ms"), "Measured") - _WARM_UP
            for seed in seeds
        ],
        "A trial, with search, claim and report": [
            cycle(trials_of(count, [0], seed), "Measured") for seed in seeds
        ],
        "A trial that crashes, and a new worker": [
            cycle(trials_of(count // 2, [0, 1], seed), "Crashed") for seed in seeds
        ],
    }
    for name, medians in measures.items():
        print(f"{name:<42}{side_by_side.spread(medians)} ms")


if __name__ == "__main__":
    main()
