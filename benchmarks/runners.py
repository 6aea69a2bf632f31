"""What more runners gain in trials a second, and lose in regret, on replayed timings.

    python -m benchmarks.runners FOLDER

FOLDER holds Kernel Tuner caches or T4 results. Real runner processes share the real ledger over
HTTP and search with `model`. Each trial waits for one second, and then gives its recorded time.

The steady rate covers the window from when every runner has begun its second trial, by which time
its search has started, until the run's last trial begins. A trial on an edge counts by its share.
The whole time runs from starting the first process until the last has ended.

Regret needs more seeds than real processes have time for, so it is simulated; `--real-seeds` adds
real runs, of about 5 minutes a seed on two cores.
"""

import os

# As in a runner. BLAS reads this when NumPy loads.
if __name__ == "__main__":
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import asyncio
import math
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache, partial
from itertools import product, starmap
from pathlib import Path

from aiohttp import web

from benchmarks import runners_simulated
from benchmarks.regret import MARKS, Recorded, column_means, recordings, text_of
from isotune.ledger import runs, trials
from isotune.ledger.database import Ledger
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.protocol.messages import Definition
from isotune.schema.run import TuningRun
from isotune.schema.trial import Trial

_UID = "00000000-0000-4000-8000-000000000000"
_RUNNER = (sys.executable, "-c", "from benchmarks.runners_waiting import main; main()")
_COUNTS, _LEAST_GAIN = (1, 2, 4, 8, 16), 14
# The search costs more as a run grows, so a short run flatters the few, and not the many.
_TRIALS_EACH = 13
_recorded = cache(Recorded)


async def tune(path: Path, count: int, wait: float, **search: float) -> tuple[list[Trial], float]:
    """The trials in the order of their claims, and the seconds for the whole."""
    spec = {
        "workload": {"replay": {"file": "recording.json"}},
        "device": {"count": count},
        "search": {"strategy": "model", **search},
    }
    metadata = {"name": "benchmark", "uid": _UID, "generation": 1}
    head = {"apiVersion": "isotune.dev/v1alpha1", "kind": "TuningRun", "metadata": metadata}
    run = TuningRun.model_validate(head | {"spec": spec})
    definition = Definition.of(run.spec, {"recording.json": text_of(path)}, "cpu")

    async def identify(token: str) -> Identity:
        return Identity(_UID, token)

    # Not the default folder, which may lie in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        closing(Ledger(f"sqlite:///{folder}/ledger.db")) as ledger,
    ):
        ledger.do(runs.create, run, definition)
        server = web.AppRunner(runner_application(ledger, identify, len), access_log=None)
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        address, start = f"http://127.0.0.1:{server.addresses[0][1]}", time.monotonic()
        try:
            async with asyncio.TaskGroup() as tasks:
                for number in range(count):
                    tasks.create_task(
                        _keep_runner_going(address, Path(folder, f"runner-{number}"), wait)
                    )
            seconds = time.monotonic() - start
        finally:
            await server.cleanup()
        return sorted(trials.read(ledger, _UID), key=lambda trial: trial.number), seconds


async def _keep_runner_going(address: str, folder: Path, wait: float) -> None:
    folder.mkdir()
    (folder / "token").write_text(folder.name)
    # Its own children must import the benchmark too.
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    process = await asyncio.create_subprocess_exec(*_RUNNER, address, folder, str(wait), env=env)
    try:
        if code := await process.wait():
            raise RuntimeError(f"{folder.name} ended with exit code {code}")
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def steady_rate(found: Sequence[Trial], count: int) -> tuple[float, float]:
    """Trials a second, and the window's seconds. Both are 0 if the runners never all worked."""
    spans = [(each.started_at.timestamp(), each.finished_at.timestamp()) for each in found]
    starts = defaultdict(list)
    for trial, (start, _) in zip(found, spans, strict=True):
        starts[trial.device].append(start)
    seconds = [sorted(each)[1] for each in starts.values() if len(each) > 1]
    if len(seconds) < count or (opens := max(seconds)) >= (closes := max(spans)[0]):
        return 0, 0
    done = sum(max(0, min(end, closes) - max(start, opens)) / (end - start) for start, end in spans)
    return done / (closes - opens), closes - opens


def report_rate(path: Path) -> bool:
    titles = [f"real runners, {_recorded(path).name}", "trials", "window, s", "trials a second"]
    titles += ["times one runner", "whole, s", "trials a second, whole", "CPU, s", "regret"]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    rates = []
    for count in _COUNTS:
        budget, before = min(_TRIALS_EACH * count, MARKS[-1]), sum(os.times()[:4])
        found, whole = asyncio.run(tune(path, count, 1, maxTrials=budget))
        rate, window = steady_rate(found, count)
        rates.append(rate)
        print(
            f"| {count} | {len(found)} | {window:.1f} | {rate:.2f} | **{rate / rates[0]:.1f}** "
            f"| {whole:.1f} | {len(found) / whole:.2f} | {sum(os.times()[:4]) - before:.1f} "
            f"| {_regrets(path, found)[-1]:.3f} |",
            flush=True,
        )
    holds = rates[-1] >= _LEAST_GAIN * rates[0]
    print(f"\nThe target of {_LEAST_GAIN} times {'holds' if holds else 'is MISSED'}")
    return holds


def _regrets(path: Path, found: Sequence[Trial]) -> list[float]:
    times = [math.inf if each.value is None else each.value for each in found]
    return [1 - _recorded(path).optimum / min(times[:mark]) for mark in MARKS]


def _real(path: Path, count: int, seed: int) -> list[float]:
    # Regret is 0 once the optimum is found. A wait changes nothing that a lone runner chooses.
    search = {"maxTrials": MARKS[-1], "seed": seed, "target": _recorded(path).optimum}
    return _regrets(path, asyncio.run(tune(path, count, int(count > 1), **search))[0])


def _simulated(path: Path, count: int, seed: int) -> list[float]:
    return runners_simulated.regrets(_recorded(path), count, seed)


def report_regret(
    title: str, paths: Sequence[Path], seeds: range, play: Callable[..., Iterable[list[float]]]
) -> None:
    """`play` gives the regrets for each path, count and seed."""
    few, many = _COUNTS[0], _COUNTS[-1]
    titles = [f"{count} at {mark}" for mark, count in product(MARKS, (few, many))]
    print(f"\n| regret, {title}, {len(seeds)} seeds; runners at trials | {' | '.join(titles)} |")
    print("|---" * (len(titles) + 1) + "|")

    def line(name: str, by_seed: list[list[float]]) -> list[tuple[float, float]]:
        cells = [_mean_and_error(column) for column in zip(*by_seed, strict=True)]
        print(f"| {name} | {' | '.join(f'{m:.4f} ± {e:.4f}' for m, e in cells)} |", flush=True)
        return cells

    by_space = []
    for path in paths:
        alone, together = (play([(path, n, seed) for seed in seeds]) for n in (few, many))
        by_space.append(
            [
                [each for pair in zip(one, other, strict=True) for each in pair]
                for one, other in zip(alone, together, strict=True)
            ]
        )
        line(path.name.partition(".")[0], by_space[-1])
    *_, (one, one_error), (all_, error) = line(
        "all", [column_means(each) for each in zip(*by_space, strict=True)]
    )
    # A ratio would have no divisor, since one runner's regret is often zero.
    more, doubt = all_ - one, math.hypot(error, one_error)
    print(f"\nRegret at {MARKS[-1]} is {all_:.4f}: {more:+.4f} ± {doubt:.4f} beside one runner's.")


def _mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return statistics.fmean(values), error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["rate", "regret"])
    parser.add_argument("--seeds", type=int, default=30, help="for simulated regret; 0 skips it")
    parser.add_argument("--real-seeds", type=int, default=0, help="for regret with real runners")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2, help="simulations at a time")
    options = parser.parse_args()
    if min(options.seeds, options.real_seeds) < 0 or options.jobs < 1:
        parser.error("--seeds and --real-seeds must be at least 0, and --jobs at least 1")
    paths, first, held = recordings(parser, options.folder), options.first_seed, []

    if options.only != "regret":
        held.append(report_rate(paths[0]))
    if options.only != "rate" and (seeds := range(first, first + options.seeds)):
        with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
            play = partial(pool.starmap, _simulated, chunksize=1)
            report_regret("simulated", paths, seeds, play)
    if options.only != "rate" and (seeds := range(first, first + options.real_seeds)):
        report_regret("real runners", paths, seeds, partial(starmap, _real))
    sys.exit(not all(held))


if __name__ == "__main__":
    main()
