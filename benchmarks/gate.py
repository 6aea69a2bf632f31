"""How often `isotune compare --fail-if-slower 5%` is right, beside a neighbour whose load drifts.

    python -m benchmarks.gate

The kernel makes 40 passes over its arrays, and the slower one 44. Everything runs on one core. The
neighbour shares it, and copies memory for a part of every 10 ms that wanders between 0% and 60%.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

PASSES = {"unchanged": 40, "10% slower": 44}
RUNS = 4
SOURCE = """
void running_sum(int* sums, const int* xs) {
  for (int pass = 0; pass < PASSES; pass++) {
    int sum = 0;
    for (int i = 0; i < 100000; i++) sums[i] = sum += xs[i];
    __asm__ volatile("" ::: "memory");
  }
}
"""


def manifest(name: str, passes: int) -> dict[str, Any]:
    array = {"dtype": "int32", "shape": [100_000]}
    arguments = [
        {"name": "sums", **array, "role": "output", "expect": "np.cumsum(xs)"},
        {"name": "xs", **array, "fill": "rng.integers(0, 100, 100000)"},
    ]
    kernel = {"language": "c", "file": "k.c", "name": "running_sum", "arguments": arguments}
    spec = {
        "workload": {"kernel": kernel},
        "files": {"k.c": SOURCE.replace("PASSES", str(passes))},
        "isolation": {"policy": "Report"},
    }
    kind = {"apiVersion": "isotune.dev/v1alpha1", "kind": "TuningRun"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def neighbour() -> None:
    generator, share, period = random.Random(0), 0.3, 0.01
    source, copy = memoryview(bytes(range(256)) * 2**18), bytearray(2**20)
    starts = itertools.cycle(range(0, len(source), len(copy)))
    while True:
        share = min(0.6, max(0.0, share + generator.gauss(0, 0.02)))
        end = time.monotonic() + share * period
        while time.monotonic() < end:
            copy[:] = source[(start := next(starts)) : start + len(copy)]
        time.sleep((1 - share) * period)


def isotune(*arguments: str, given: str = "") -> Any:
    command = [str(Path(sys.executable).with_name("isotune")), *arguments, "-o", "json"]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3, 4):
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def gates(code: str, repeats: int, *flags: str) -> Counter[str]:
    """Prints a row of the table. A is always a run of the unchanged kernel, and B another run."""
    pairs = [
        (f"passes-{PASSES['unchanged']}@{a}", f"passes-{PASSES[code]}@{b}")
        for a, b in itertools.permutations(range(1, RUNS + 1), 2)
    ]
    start = time.monotonic()
    found = []
    for pair in itertools.islice(itertools.cycle(pairs), repeats):
        found.append(last := isotune("compare", *pair, "--fail-if-slower", "5%", *flags))
        print(code, last["gate"], f"{last['change']:+.1%}", last["rounds"] or "", file=sys.stderr)
    counts, changes = Counter(each["gate"] for each in found), [each["change"] for each in found]
    times = [1e3 * each["a"]["value"] for each in found]
    rounds = [each["rounds"] or 0 for each in found]
    print(
        f"| {code} | {'by turns' if flags else 'stored'} | {counts['Passed']} | {counts['Failed']} "
        f"| {counts['Inconclusive']} | {min(changes):+.1%} to {max(changes):+.1%} "
        f"| {min(times):.2f} to {max(times):.2f} | {statistics.median(rounds):g} ({max(rounds)}) "
        f"| {(time.monotonic() - start) / repeats:.1f} |",
        flush=True,
    )
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unchanged", type=int, default=50, help="comparisons of equal code")
    parser.add_argument("--slower", type=int, default=20, help="comparisons with the slower code")
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [arguments.core])
    multiprocessing.Process(target=neighbour, daemon=True).start()
    with tempfile.TemporaryDirectory() as home:
        os.environ["ISOTUNE_HOME"] = home
        for _, passes in itertools.product(range(RUNS), PASSES.values()):
            isotune("run", "--fresh", "-", given=json.dumps(manifest(f"passes-{passes}", passes)))
        print(
            "| B's code | timings | passed | failed | can't tell | change found | A's time, ms "
            "| rounds, median (most) | seconds each |\n" + "|---" * 9 + "|"
        )
        for code in PASSES:
            gates(code, RUNS * (RUNS - 1))
        passed = gates("unchanged", arguments.unchanged, "--retime")["Passed"]
        caught = gates("10% slower", arguments.slower, "--retime")["Failed"]
    is_met = 50 * passed >= 49 * arguments.unchanged and 20 * caught >= 19 * arguments.slower
    print(f"\nTargets of 49 in 50 passed and 19 in 20 caught: {'met' if is_met else 'MISSED'}")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
