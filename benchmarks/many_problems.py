"""A whole run of 1,000 problems and 20,000 trials, over a made-up sweep: its status and memory."""

import argparse
import itertools
import json
import math
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import side_by_side

_MOST_STATUS = 32 * 1024


def sweep(problems: int) -> str:
    lines = ["rows,columns,tile,warps,stages,time"]
    sizes = itertools.product(range(1, 41), range(1, 1 + math.ceil(problems / 40)))
    for rows, columns in itertools.islice(sizes, problems):
        for tile, warps, stages in itertools.product((8, 16, 32, 64, 128), (2, 4, 8), (2, 3, 4, 5)):
            misfit = (
                math.log2(tile / (3 * rows + 5)) ** 2 + math.log2(warps * 3 / (columns + 5)) ** 2
            )
            seconds = 1e-6 * rows * columns * (1 + misfit / 5 + abs(stages - 3) / 20)
            shown = "" if tile * stages > 400 else f"{seconds:.4g}"
            lines.append(f"{rows * 64},{columns * 128},{tile},{warps},{stages},{shown}")
    return "\n".join(lines)


def one(problems: int, trials: int) -> None:
    """In a process of its own, so that its children's peak is this run's."""
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "sweep.csv").write_text(sweep(problems))
        spec = {
            "workload": {"replay": {"file": "sweep.csv"}},
            "problems": {"dimensions": [{"name": "rows"}, {"name": "columns"}]},
            "search": {"maxTrials": trials},
        }
        seconds, status = side_by_side.tune(spec, Path(name)), side_by_side.status_in(Path(name))
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    print(json.dumps([status["table"], len(json.dumps(status)), peak, seconds]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=1000)
    parser.add_argument("--trials", type=int, nargs="+", default=[2500, 20_000])
    parser.add_argument("--one", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return one(options.problems, options.trials[0])

    found = []
    for trials in options.trials:
        words = [f"--problems={options.problems}", f"--trials={trials}", "--one"]
        printed = subprocess.check_output([sys.executable, "-m", __spec__.name, *words])
        table, size, peak, seconds = json.loads(printed)
        said = f"{seconds:.0f} s, a status of {size} bytes, {peak:.0f} MiB in its largest process"
        print(f"{trials} trials: {said}; {table}", flush=True)
        found.append((peak / trials, size < _MOST_STATUS and table["tuned"] == options.problems))
    sys.exit(found[-1][0] > found[0][0] or not all(holds for _, holds in found))


if __name__ == "__main__":
    main()
