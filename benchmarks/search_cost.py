"""What the `model` strategy gains by knowing what trials cost, on recordings of compile times.

    python -m benchmarks.search_cost FOLDER

FOLDER holds Kernel Tuner caches. A trial costs its recorded `compile_time` and 7 launches.
"""

import os

# As in a runner. BLAS reads this when NumPy loads.
if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import json
import math
import statistics
from pathlib import Path

from benchmarks.regret import Recorded, recordings, text_of
from isotune_runner.search.choice import make

_TRIALS, _LAUNCHES = 100, 7


def costs_of(path: Path, space: Recorded) -> dict[str, float] | None:
    rows, names = json.loads(text_of(path))["cache"].values(), space.rows[0][0].parameters
    found = {}
    for row in rows:
        if "compile_time" not in row:
            return None
        key = space.configurations.candidate({name: row[name] for name in names}).key
        found[key] = row["compile_time"] / 1000 + _LAUNCHES * (space.seconds[key] or 0)
    return found


def tune(
    space: Recorded, costs: dict[str, float], seed: int, told: bool
) -> list[tuple[float, float]]:
    """After each trial, the seconds so far and the regret."""
    search = make("model", space.configurations, goal="minimize", budget=_TRIALS, seed=seed)
    asked, spent, best, curve = [space.configurations.default()], 0.0, math.inf, []
    while asked and len(curve) < _TRIALS:
        cost, seconds = costs[asked[0].key], space.seconds[asked[0].key]
        search.tell([(asked[0].model_copy(update={"cost": cost if told else None}), seconds)])
        spent, best = spent + cost, min(best, seconds or math.inf)
        curve.append((spent, 1 - space.optimum / best))
        asked = search.ask(1)
    return curve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()
    titles = [f"{_TRIALS} trials", "seconds, blind", "knowing", "regret, blind", "knowing"]
    titles += ["regret at half the blind search's seconds, blind", "knowing"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    rows = []
    for path in recordings(parser, options.folder):
        if not (costs := costs_of(path, space := Recorded(path))):
            continue
        both = [
            [tune(space, costs, s, told) for s in range(options.seeds)] for told in (False, True)
        ]
        row = [statistics.fmean(e[-1][at] for e in curves) for at in (0, 1) for curves in both]
        for curves in both:
            reached = (min((r for s, r in e if s <= row[0] / 2), default=1) for e in curves)
            row.append(statistics.fmean(reached))
        rows.append(row)
        print(f"| {space.name} | {' | '.join(f'{each:.3f}' for each in row)} |", flush=True)
    print(f"| mean | {' | '.join(f'{statistics.fmean(e):.3f}' for e in zip(*rows, strict=True))} |")


if __name__ == "__main__":
    main()
