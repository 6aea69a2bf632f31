"""How near a run over many problems comes to each one's optimum, by replaying whole sweeps."""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Collection
from pathlib import Path

from isotune.formats import table_json
from isotune.protocol.messages import Definition
from isotune.schema.files import as_text
from isotune.schema.spec import Spec
from isotune.schema.status import Status
from isotune.schema.table import Table, TableRow
from isotune.schema.trial import Isolation, Outcome, Trial
from isotune.space.recordings import identity, read_recording
from isotune_runner.search.choice import make_for_problems

_DIMENSIONS = {"vllm_moe_h100": ["num_tokens"], "aiter_moe_gfx950": ["token", "inter_dim"]}
# Trials a problem, the most slowdown, and the most for the worst problem.
_TARGETS = [
    ("vllm_moe_h100", 10, 1.02, 1.08),
    ("vllm_moe_h100", 5, 1.05, math.inf),
    ("aiter_moe_gfx950", 5, 1.03, math.inf),
]
_LEFT_OUT = "aiter_moe_gfx950", 20, 1.07
_LONG_RUN, _MOST_SECONDS = 1000, 0.05


class Sweep:
    def __init__(self, text: str, names: list[str]) -> None:
        self._text, self._names = text, names
        rows = read_recording(text).rows
        self.times = {identity(row.parameters): row.seconds for row in rows}
        self.problems: dict[str, dict[str, object]] = {}
        self.best: dict[str, float] = {}
        self.worst: dict[str, float] = {}
        for row in (each for each in rows if each.seconds):
            key = identity(problem := {name: row.parameters[name] for name in names})
            self.problems[key] = problem
            self.best[key] = min(self.best.get(key, math.inf), row.seconds)
            self.worst[key] = max(self.worst.get(key, 0), row.seconds)

    def definition(self, without: Collection[str] = ()) -> Definition:
        kept = [each.values() for key, each in self.problems.items() if key not in without]
        lines = [",".join(map(str, each)) for each in (self._names, *kept)]
        spec = {"workload": {"replay": {"file": "sweep"}}, "problems": {"file": "sizes"}}
        files = {"sweep": self._text, "sizes": "\n".join(lines)}
        return Definition.of(Spec.model_validate(spec), files, "cpu")

    def slowdown(self, problem: dict[str, object], parameters: dict[str, object]) -> float:
        """A configuration that fails there counts as the slowest that does not."""
        seconds = self.times.get(identity(problem | parameters)) or self.worst[identity(problem)]
        return seconds / self.best[identity(problem)]

    def tune(
        self, definition: Definition, budget: int, seed: int
    ) -> tuple[list[Trial], list[float]]:
        """The trials, and the seconds that choosing each took."""
        search, trials, seconds = make_for_problems(definition, budget=budget, seed=seed), [], []
        for number in range(1, budget + 1):
            start = time.process_time()
            [candidate] = search.ask(1)
            search.tell([(candidate, value := self.times[identity(candidate.values)])])
            seconds.append(time.process_time() - start)
            trials.append(
                Trial(
                    **candidate.model_dump(include={"key", "parameters", "problem"}),
                    number=number,
                    outcome=Outcome.MEASURED if value else Outcome.LAUNCH_FAILED,
                    value=value,
                    device="",
                    isolation=Isolation(verdict="Unverified"),
                )
            )
        return trials, seconds


def rows_of(trials: list[Trial]) -> list[TableRow]:
    """With no intervals and no finals, each is its problem's fastest trial."""
    rows = {identity(each.problem): TableRow(problem=each.problem, weight=1) for each in trials}
    for each in sorted((e for e in trials if e.value), key=lambda e: -e.value):
        rows[identity(each.problem)] = TableRow(**dict(each), weight=1)
    return [*rows.values()]


def tuned(sweep: Sweep, each: int, seeds: range) -> tuple[float, float, float]:
    """Means over the seeds: the slowdown, its standard error, and the worst problem's."""
    definition, means, worsts = sweep.definition(), [], []
    for seed in seeds:
        rows = rows_of(sweep.tune(definition, each * definition.problem_count, seed)[0])
        found = [sweep.slowdown(row.problem, row.parameters or {}) for row in rows]
        means.append(statistics.geometric_mean(found))
        worsts.append(max(found))
    return (
        statistics.mean(means),
        statistics.stdev(means) / len(seeds) ** 0.5,
        statistics.mean(worsts),
    )


def left_out(sweep: Sweep, each: int, seeds: range) -> float:
    """Each seed leaves out three problems that lie far apart, so that all are in turn."""
    keys, found = [*sweep.problems], []
    for seed in seeds:
        absent = [keys[(seed + step * 11) % len(keys)] for step in range(3)]
        definition = sweep.definition(absent)
        trials, _ = sweep.tune(definition, each * definition.problem_count, seed)
        table = table_json.description(
            "", Status(), definition, Table(rows=rows_of(trials)), trials
        )
        lookup = table_json.lookup_of(table)
        found += [sweep.slowdown(p := sweep.problems[key], lookup.find(p)) for key in absent]
    return statistics.geometric_mean(found)


def load(folder: Path, name: str) -> Sweep:
    return Sweep(as_text((folder / f"{name}.csv.gz").read_bytes()), _DIMENSIONS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sweeps", type=Path, help=f"a folder with {' and '.join(_DIMENSIONS)}.csv.gz"
    )
    parser.add_argument("--seeds", type=int, default=20)
    options = parser.parse_args()

    sweeps = {name: load(options.sweeps, name) for name in _DIMENSIONS}
    seeds, missed = range(options.seeds), False
    for name, each, most, most_for_one in _TARGETS:
        mean, error, worst = tuned(sweeps[name], each, seeds)
        said = f"{mean:.3f} ± {error:.3f} (target {most}); the worst problem {worst:.3f}"
        print(f"{name}, {each} trials a problem: {said}", flush=True)
        missed |= mean > most or worst > most_for_one
    name, each, most = _LEFT_OUT
    mean = left_out(sweeps[name], each, seeds)
    print(f"{name}, {each} a problem, on problems left out: {mean:.3f} (target {most})", flush=True)
    sweep = sweeps[_TARGETS[0][0]]
    seconds = statistics.median(
        sweep.tune(sweep.definition(), 1200, 0)[1][_LONG_RUN - 50 : _LONG_RUN]
    )
    print(f"Choosing trial {_LONG_RUN}: {1e3 * seconds:.1f} ms (target {1e3 * _MOST_SECONDS:g})")
    sys.exit(missed or mean > most or seconds > _MOST_SECONDS)


if __name__ == "__main__":
    main()
