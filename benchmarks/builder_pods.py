"""How busy builder pods keep a device, when a build takes 1 s and a candidate's timing 50 ms.

The runner, the ledger and the pods are real, and talk over loopback. Waits stand in for the work:
the compiler sleeps and then copies a library, and the kernel waits for 5 ms in each of its ten
launches. The device is one core, and everything else shares the others.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import copying_compiler
from isotune_runner.devices import host
from tests.support.builder_pods import Site
from tests.support.kernel_manifests import array, kernel, output

_SOURCE = """#include <time.h>
void f(float *out, const float *x) {
  struct timespec start, now;
  clock_gettime(CLOCK_MONOTONIC, &start);
  do clock_gettime(CLOCK_MONOTONIC, &now);
  while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 5000000);
  out[0] = x[0];
}
"""
_LEAST_BUSY = 0.9


async def busy_share(folder: Path, pods: int, each: int, trials: int) -> float:
    spec = {"builders": {"count": pods}, "search": {"maxTrials": trials}}
    spec |= {"measurement": {"finalists": 0}}
    values, arguments = (
        {"COPY": list(range(trials))},
        (output(shape=[1], expect="x"), array("x", [1])),
    )
    run = kernel(_SOURCE, *arguments, values=values, compilerOptions=["-O0"], spec=spec)
    async with Site(folder, run) as site:
        for _ in range(pods):
            await site.add_pod(each, host.allowed_cores()[:-1])
        _, summary = await site.tune()
    spent = summary.spent
    print(
        f"| {pods} | {summary.total} | {spent.total:.1f} | {spent.compiling / summary.total:.2f} "
        f"| {1e3 * spent.timing / summary.total:.0f} | {spent.timing / spent.total:.0%} |"
    )
    return float(spent.timing / spent.total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("| pods of 8 builders | trials | seconds | s a build | ms a timing | device busy |")
    print("|---" * 6 + "|")
    for pods, count in ((0, 20), (4, trials)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(CC=copying_compiler.write(Path(folder), 1), ISOTUNE_BUILD_CACHE="")
            busy = asyncio.run(busy_share(Path(folder), pods, 8, count))
    print(f"\nThe target of {_LEAST_BUSY:.0%} {'holds' if busy >= _LEAST_BUSY else 'is MISSED'}")
    sys.exit(busy < _LEAST_BUSY)


if __name__ == "__main__":
    main()
