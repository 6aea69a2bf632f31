"""How soon a strategy finds the fastest configuration of recorded spaces, and what it costs.

    python benchmarks/regret.py FOLDER

FOLDER holds Kernel Tuner caches or T4 results. Regret is 1 - optimum / best time among the first N
trials. As in a run, the default (the first row) is the first trial, and a failure is a trial.
"""

import os

# As in a runner. BLAS reads this when NumPy loads.
if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import gzip
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from isotune.schema.trial import Parameters
from isotune.space.configurations import Configurations
from isotune.space.recordings import read_recording
from isotune_runner.search.choice import make

MARKS = (50, 100, 200)
History = list[tuple[Parameters, float | None]]


def text_of(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode()


class Recorded:
    def __init__(self, path: Path) -> None:
        rows = read_recording(text_of(path)).rows
        self.name = path.name.partition(".")[0]
        self.configurations = Configurations.listed([row.parameters for row in rows])
        self.rows = [(self.configurations.candidate(row.parameters), row.seconds) for row in rows]
        self.seconds = {candidate.key: seconds for candidate, seconds in self.rows}
        self.samples = {key: row.samples for key, row in zip(self.seconds, rows, strict=True)}
        self.optimum = min(row.seconds for row in rows if row.seconds is not None)

    def trials(
        self, strategy: str, seed: int, earlier: Sequence[History] = (), told: int = 0
    ) -> Iterator[tuple[Parameters, float | None]]:
        """A run's trials, one ask for each. It first hears of `told` random ones."""
        common = {"goal": "minimize", "budget": len(self.rows), "seed": seed}
        search = make(strategy, self.configurations, earlier=earlier, **common)
        others = make("random", self.configurations, **common).ask(told)
        search.tell([(each, self.seconds[each.key]) for each in others])
        asked = [self.configurations.default()]
        while asked:
            seconds = self.seconds[asked[0].key]
            search.tell([(asked[0], seconds)])
            yield asked[0].parameters, seconds
            asked = search.ask(1)

    def regrets(self, strategy: str, seed: int, earlier: Sequence[History] = ()) -> list[float]:
        """At each of MARKS."""
        times = []
        for _, seconds in islice(self.trials(strategy, seed, earlier), MARKS[-1]):
            times.append(math.inf if seconds is None else seconds)
            if seconds == self.optimum:
                # Regret is 0 from here on.
                break
        return [1 - self.optimum / min(times[:mark]) for mark in MARKS]


def heading(title: str) -> None:
    print(f"\n| {title} | {' | '.join(map(str, MARKS))} | mean | standard error |")
    print("|---" * (len(MARKS) + 3) + "|")


def line(title: str, by_seed: list[list[float]]) -> None:
    means = [statistics.fmean(each) for each in by_seed]
    error = statistics.stdev(means) / math.sqrt(len(means))
    figures = [*column_means(by_seed), statistics.fmean(means), error]
    print(f"| {title} | {' | '.join(f'{each:.3f}' for each in figures)} |", flush=True)


def column_means(rows: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.fmean(column) for column in zip(*rows, strict=True)]


def report_regret(spaces: list[Recorded], strategy: str, seeds: range) -> None:
    heading(strategy)
    by_space = []
    for space in spaces:
        by_space.append([space.regrets(strategy, seed) for seed in seeds])
        line(space.name, by_space[-1])
    line("all", [column_means(each) for each in zip(*by_space, strict=True)])


def report_warm_start(target: Recorded, sources: list[Recorded], seeds: range) -> None:
    def history(source: Recorded, seed: int) -> History:
        # Another seed, so that the two runs don't share their random opening.
        return list(islice(source.trials("model", seed + 1_000_000), MARKS[-1]))

    heading(f"{target.name}, warm start from")
    line("nothing", [target.regrets("model", seed) for seed in seeds])
    for source in sources:
        line(source.name, [target.regrets("model", s, [history(source, s)]) for s in seeds])
    # The poorest match there can be: a run that sought this very space's slowest configuration.
    misleading = []
    for seed in seeds:
        search = make("model", target.configurations, goal="maximize", budget=0, seed=seed)
        trials: History = []
        while len(trials) < MARKS[-1] and (asked := search.ask(1)):
            seconds = target.seconds[asked[0].key]
            search.tell([(asked[0], seconds)])
            trials.append((asked[0].parameters, None if seconds is None else 1 / seconds))
        misleading.append(target.regrets("model", seed, [trials]))
    line("itself, with fast and slow swapped", misleading)


def report_cost(space: Recorded) -> None:
    print(
        f"\n| {space.name}, trials so far | ms of CPU time a trial, over the next 200 |\n|---|---|"
    )
    for told in (0, 500, 10_000):
        if told + 200 < len(space.rows):
            trials = space.trials("model", 0, told=told)
            # The first ask catches up on all that was told, which a run spreads over its trials.
            list(islice(trials, 2))
            began = time.process_time()
            count = len(list(islice(trials, 200)))
            print(f"| {told:,} | {(time.process_time() - began) / count * 1000:.1f} |", flush=True)


def recordings(parser: argparse.ArgumentParser, folder: Path) -> list[Path]:
    if not (paths := sorted([*folder.glob("*.json"), *folder.glob("*.json.gz")])):
        parser.error(f"{folder} has no .json or .json.gz file; give a folder of recordings")
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--strategy", choices=["model", "random", "grid"], default="model")
    parser.add_argument("--only", choices=["regret", "warm-start", "cost"])
    parser.add_argument("--warm", default="convolution_A100", help="the space to start warm")
    parser.add_argument(
        "--warm-from", nargs="+", default=["convolution_A4000", "convolution_MI250X"]
    )
    options = parser.parse_args()
    paths = recordings(parser, options.folder)
    if options.seeds < 2:
        parser.error("--seeds must be at least 2, for a standard error")
    spaces = {space.name: space for space in map(Recorded, paths)}
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    if options.only in (None, "regret"):
        report_regret(list(spaces.values()), options.strategy, seeds)
    if options.only in (None, "warm-start") and options.strategy == "model":
        if absent := [name for name in (options.warm, *options.warm_from) if name not in spaces]:
            print(f"\nNo warm start: {absent[0]} is not in the folder; see --warm and --warm-from")
        else:
            report_warm_start(spaces[options.warm], [spaces[n] for n in options.warm_from], seeds)
    if options.only in (None, "cost") and options.strategy == "model":
        report_cost(max(spaces.values(), key=lambda space: len(space.rows)))


if __name__ == "__main__":
    main()
