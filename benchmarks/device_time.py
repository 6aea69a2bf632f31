"""A tune's time on a GPU, replayed from raw samples, against a fixed 7 launches a configuration.

    python -m benchmarks.device_time FOLDER

FOLDER holds Kernel Tuner caches or T4 results, with their samples. The runner's own measurer and
bench make every decision, with default settings, and every launch of a candidate counts. The peer
is charged for the first 7 samples of the same configurations. A recorded failure is a trial, and
costs neither side any time. Cache flushes, the guard's probes and copies are not launches of a
candidate, and no recording has their times, so the first two are estimated apart.
"""

import os

# As in a runner. BLAS reads this when NumPy loads.
if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import asyncio
import pickle
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, cycle, islice
from pathlib import Path

from benchmarks.device_time_replayed import INFO, InProcess, ReplayedGpu
from benchmarks.regret import Recorded, recordings
from isotune.protocol.messages import Definition, Limits
from isotune.schema.spec import Spec
from isotune.schema.trial import Candidate, Outcome
from isotune_runner.build.program import Program
from isotune_runner.check.problem import Problem
from isotune_runner.devices.assignment import Assignment
from isotune_runner.measure.device_session import Setting
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.statistics import FEWEST_FOR_AN_INTERVAL
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.search.choice import make

_PEER_LAUNCHES, _NEAR = 7, 1.01
_TARGETS: dict[str, float] = {"random": 4, "model": 3}
_LEAST_FOR_A_SPACE, _LEAST_NEAR = 1.8, 0.9
# A flush writes twice an A100's 40 MB of L2 at about 1 TB/s. After a stretch the gap kernel spins.
_FLUSH_SECONDS, _PROBE_SECONDS = 80e-6, 5e-3
_STEPS = {"check": "checked launch", "wake": "waking", "time": "samples"}
_STEPS |= dict.fromkeys(("check_again", "time_new_inputs"), "second check")
_PARTS = (*dict.fromkeys(_STEPS.values()), "finals")
# Only its defaults matter.
_SPEC = Spec.model_validate({"workload": {"tvm": {"operator": "matmul", "shapes": [[8, 8]] * 2}}})


@dataclass(frozen=True)
class Tune:
    parts: Counter[str]
    """Seconds on the device."""
    launches: int
    unrecorded: float
    """Estimated seconds of flushes and probes."""
    least: float
    """Seconds for the checked launches, a probe after each, waking, and the samples of one interval
    for each new best and each finalist. No rule for pruning could save any of these."""
    peer: float
    near: tuple[bool, bool, bool]
    """Whether the winner is within 1% of the best tried: by the median of all raw samples, the
    peer's winner by the same, and ours by the recorded time."""

    @property
    def seconds(self) -> float:
        return sum(self.parts.values())


async def tune(
    space: Recorded, strategy: str, seed: int, budget: int, folder: Path, pause: float = 0
) -> Tune:
    """The device is idle for `pause` seconds before each trial."""
    definition, limits = Definition.of(_SPEC, {}, "cuda"), Limits.of(_SPEC)
    default, gpu = space.configurations.default(), ReplayedGpu(space.samples)
    (problem := folder / "problem").write_bytes(pickle.dumps(Problem((), "Nothing")))
    assignment = Assignment(INFO, (), 1)
    context = ExecutorContext(
        definition, limits, default, folder, folder, assignment, [], PausableProcesses(), None, None
    )
    worker = InProcess(gpu, Setting(INFO, definition.sampling, folder / "turn"))
    keeper = Measurer(context, worker, gpu.clock)

    async def enter(candidate: Candidate) -> BuiltProgram:
        return BuiltProgram(candidate, problem, Program(candidate.key.encode(), ()))

    search = make(strategy, space.configurations, goal="minimize", budget=budget, seed=seed)
    tried: list[str] = []
    measured: list[tuple[float, Candidate]] = []
    for number in range(budget):
        if not (asked := search.ask(1) if number else [default]):
            break
        candidate, value = asked[0], None
        gpu.now += pause
        if space.samples[candidate.key]:
            result = await keeper.measure(await enter(candidate), limits)
            tried.append(candidate.key)
            value = result.value
            if result.outcome is Outcome.MEASURED:
                measured.append((value, candidate))
        search.tell([(candidate, value)])
    parts = Counter[str]()
    for step, seconds in gpu.seconds.items():
        parts[_STEPS[step]] += seconds

    # As the ledger lines them up: the best that were not pruned, and the first that worked.
    finalists = sorted(measured, key=lambda each: each[0])[: definition.finalists]
    lineup = {candidate.key: candidate for _, candidate in finalists}
    lineup[tried[0]] = measured[0][1].model_copy(update={"default": True})
    standings = await keeper.finals(list(lineup.values()), limits, enter)
    winner = min(standings, key=lambda each: (not each.tied_with_best, each.result.value)).key
    parts["finals"] = gpu.seconds.total() - parts.total()

    peer = {key: sum(islice(cycle(space.samples[key]), _PEER_LAUNCHES)) for key in tried}
    medians = {key: statistics.median(space.samples[key]) for key in tried}
    near = (
        medians[winner] <= _NEAR * min(medians.values()),
        medians[min(tried, key=peer.__getitem__)] <= _NEAR * min(medians.values()),
        space.seconds[winner] <= _NEAR * min(space.seconds[key] for key in tried),
    )
    unrecorded = gpu.flushes * _FLUSH_SECONDS + gpu.stretches * _PROBE_SECONDS
    records = set(accumulate((medians[key] for key in tried), min))
    intervals = FEWEST_FOR_AN_INTERVAL * sum([*records, *map(medians.__getitem__, lineup)])
    least = parts["checked launch"] + len(tried) * _PROBE_SECONDS + parts["waking"] + intervals
    return Tune(parts, gpu.launches, unrecorded, least, sum(peer.values()), near)


def _saving(tunes: Sequence[Tune]) -> float:
    return statistics.geometric_mean(each.peer / each.seconds for each in tunes)


def _line(title: str, tunes: Sequence[Tune]) -> None:
    mean, geometric = statistics.fmean, statistics.geometric_mean
    savings = [each.peer / each.seconds for each in tunes]
    cells = [
        title,
        f"{geometric(each.peer for each in tunes):.2f}",
        f"{geometric(each.seconds for each in tunes):.2f}",
        f"**{_saving(tunes):.2f}** ({min(savings):.1f} to {max(savings):.1f})",
        f"{geometric(each.peer / (each.seconds + each.unrecorded) for each in tunes):.2f}",
        f"{geometric(each.peer / each.least for each in tunes):.2f}",
        f"{mean(each.launches for each in tunes):.0f}",
        *(f"{mean(each.parts[part] / each.seconds for each in tunes):.0%}" for part in _PARTS),
        *(f"{sum(each.near[n] for each in tunes)}/{len(tunes)}" for n in range(3)),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def report(
    spaces: Sequence[Recorded], strategy: str, seeds: range, budget: int, pause: float
) -> bool:
    idle = f", idle for {pause:g} s before each" if pause else ""
    titles = [f"{strategy}, {budget} trials{idle}", "peer, s", "ours, s", "times less"]
    titles += ["with flushes and probes", "at the floor", "launches", *_PARTS]
    titles += ["winner within 1%", "the peer's", "ours, by recorded time"]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    by_space = []
    with tempfile.TemporaryDirectory() as folder:
        for space in spaces:
            tunes = (tune(space, strategy, seed, budget, Path(folder), pause) for seed in seeds)
            by_space.append([*map(asyncio.run, tunes)])
            _line(space.name, by_space[-1])
    _line("all", every := [each for tunes in by_space for each in tunes])
    print()
    figures = [
        ("times less", _saving(every), _TARGETS[strategy]),
        ("in the worst space", min(map(_saving, by_space)), _LEAST_FOR_A_SPACE),
        ("of winners within 1%", statistics.fmean(each.near[0] for each in every), _LEAST_NEAR),
    ]
    for what, found, target in figures:
        verdict = "holds" if found >= target else "is MISSED"
        print(f"{found:.2f} {what}; the target of {target} {verdict}")
    return all(found >= target for _, found, target in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--trials", type=int, nargs="+", default=[200, 100], help="the first decides the exit code"
    )
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds that the device waits for each build"
    )
    options = parser.parse_args()
    if min(options.seeds, *options.trials) < 1 or options.pause < 0:
        parser.error("--seeds and --trials must be at least 1, and --pause at least 0")
    spaces = [*map(Recorded, recordings(parser, options.folder))]
    for space in spaces:
        if any(seconds and not space.samples[key] for key, seconds in space.seconds.items()):
            parser.error(f"{space.name} has times without raw samples; leave it out of the folder")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    held = [
        [report(spaces, strategy, seeds, budget, options.pause) for strategy in _TARGETS]
        for budget in options.trials
    ]
    sys.exit(not all(held[0]))


if __name__ == "__main__":
    main()
