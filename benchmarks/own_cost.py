"""What isotune itself costs a trial, in whole runs of empty kernels that are already built."""

import argparse
import itertools
import json
import statistics
import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks import side_by_side

_SOURCE = "void empty(float *out) { if (CRASH) __builtin_trap(); out[0] = 1; }\n"
# Stands in for the compiler: it builds each of the two kernels once, and afterwards copies it.
_COMPILER = """#!/bin/sh
[ -e isotune-configured.c ] || exec cc "$@"
for out; do :; done
if grep -q 'define CRASH 1' isotune-configured.c; then kept="$0.1"; else kept="$0.0"; fi
[ -e "$kept" ] && exec cp "$kept" "$out"
cc "$@" && cp "$out" "$kept.$$" && mv "$kept.$$" "$kept"
"""


def trials_of(count: int, crashes: list[int], seed: int) -> tuple[list[dict[str, Any]], float]:
    """In the order in which they had the device, and the seconds for which they had it."""
    out = {"name": "out", "dtype": "float32", "shape": [1], "role": "output", "expect": "[1.0]"}
    kernel = {"language": "c", "file": "empty.c", "name": "empty", "arguments": [out]}
    knobs = [{"name": "COPY", "min": 1, "max": count}, {"name": "CRASH", "values": crashes}]
    spec = {
        "workload": {"kernel": kernel},
        "files": {"empty.c": _SOURCE},
        "space": {"parameters": knobs},
        "search": {"strategy": "random", "maxTrials": count, "seed": seed},
    }
    with tempfile.TemporaryDirectory() as name:
        (compiler := Path(name, "compiler")).write_text(_COMPILER)
        compiler.chmod(0o755)
        side_by_side.tune(spec, Path(name), CC=str(compiler))
        trials = json.loads(side_by_side.isotune(Path(name), "trials", "bench", "-o", "json")[1])
        held = side_by_side.status_in(Path(name))["timeSpent"]["timing"]
    return sorted(trials, key=lambda each: each["startedAt"]), held


def milliseconds(earlier: str, later: str) -> float:
    return 1e3 * (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, default=300)
    options = parser.parse_args()

    found: dict[str, list[float]] = {}
    for seed in range(1, options.seeds + 1):
        trials, held = trials_of(options.trials, [0], seed)
        pairs = itertools.pairwise(trials)
        mixed = itertools.pairwise(trials_of(options.trials // 3, [0, 1], seed)[0])
        measures = {
            "On the device's path, samples included": [1e3 * held / len(trials)],
            "From one trial's start to the next's": [
                milliseconds(a["startedAt"], b["startedAt"]) for a, b in pairs
            ],
            "From a crashing trial's start to the next's": [
                milliseconds(a["startedAt"], b["startedAt"])
                for a, b in mixed
                if a["outcome"] == "Crashed"
            ],
        }
        for name, values in measures.items():
            found.setdefault(name, []).append(statistics.median(values))
    for name, medians in found.items():
        print(f"{name:<46}{side_by_side.spread(medians)} ms")


if __name__ == "__main__":
    main()
