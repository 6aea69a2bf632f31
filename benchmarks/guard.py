"""The guard and the finals on a real core, beside MetaSchedule's timer, with and without intruders.

Each timing is judged by its ratio to the quiet timings just before and after it. The control has no
intruder, and shows how much of the error is the machine's own drift.
"""

import argparse
import asyncio
import math
import multiprocessing
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.guard_kernel import Kernel, time_with_metaschedule
from isotune.protocol.messages import Definition, Limits
from isotune.schema.spec import Spec
from isotune.schema.trial import Candidate, Outcome, Result
from isotune_runner.devices import backend, host
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.cpu import backend as cpu
from isotune_runner.errors import NotExclusive
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.measurer import Measurer
from isotune_runner.processes.fork_server import fork_server
from isotune_runner.processes.pauses import PausableProcesses
from tests.support.intruder import intruder

# Milliseconds, and how many trials of that length each intruder gets in a full run.
_LENGTHS = {0.1: 20, 0.3: 20, 1.0: 20, 3.0: 20, 10.0: 20, 50.0: 5}
_INTRUDERS = ("none", "bursty", "steady")
_BURST, _REST = 0.015, 0.035
_FINALS, _FINALISTS_MILLISECONDS = 100, (0.3, 1.0, 3.0)
_ERROR = 0.05
# A steady intruder never leaves, so waiting for it would only lengthen the run.
_PATIENCE = {"none": 2.0, "bursty": 2.0, "steady": 0.0}
_SPEC = {"workload": {"command": {"args": ["unused"]}}, "measurement": {"prune": False}}


@dataclass(frozen=True)
class Pair:
    milliseconds: float
    intruder: str
    ours: float | None
    """The ratio to the quiet timings. None unless it was called Clean."""
    theirs: float


class Bed:
    """The runner's own path from a built program to a result, under `Strict`."""

    def __init__(self, measurer: Measurer, limits: Limits, kernel: Kernel) -> None:
        self._measurer, self._limits, self._kernel = measurer, limits, kernel
        self.quiet_trials = self.false_alarms = 0

    async def trial(self, steps: int, company: str = "none") -> float | None:
        """Seconds, if it ends Clean."""
        limits = self._limits.model_copy(update={"isolation_timeout": _PATIENCE[company]})
        try:
            seconds = _if_clean(await self._measurer.measure(self._entry("", steps), limits))
        except NotExclusive:
            seconds = None
        if company == "none":
            self.quiet_trials += 1
            self.false_alarms += seconds is None
        return seconds

    async def quiet(self, steps: int) -> float:
        for _ in range(5):
            if seconds := await self.trial(steps):
                return seconds
        sys.exit("No timing is Clean even without an intruder. Run this on an idle machine.")

    async def tied(self, steps: Mapping[str, int]) -> set[str]:
        entries = {key: self._entry(key, count) for key, count in steps.items()}

        async def enter(candidate: Candidate) -> BuiltProgram:
            return entries[candidate.key]

        field = [each.candidate for each in entries.values()]
        standings = await self._measurer.finals(field, self._limits, enter)
        return {each.key for each in standings if each.tied_with_best}

    def _entry(self, key: str, steps: int) -> BuiltProgram:
        candidate = Candidate(key=key or str(steps))
        return BuiltProgram(candidate, self._kernel.problem_file, self._kernel.program(steps))


def _if_clean(result: Result) -> float | None:
    if result.outcome not in (Outcome.MEASURED, Outcome.DISTURBED):
        sys.exit(f"The kernel failed: {result.message}")
    return result.value if result.isolation.verdict == "Clean" else None


async def _pairs(
    bed: Bed,
    peer: Callable[[int], float],
    intruders: Mapping[str, subprocess.Popen[bytes]],
    per_millisecond: float,
    share: float,
) -> list[Pair]:
    pairs = []
    for milliseconds, count in _LENGTHS.items():
        print(f"timing kernels of {milliseconds:g} ms", file=sys.stderr)
        steps = round(milliseconds * per_millisecond)
        companies = list(_INTRUDERS) * math.ceil(count * share)
        random.shuffle(companies)
        for company in companies:
            # Ours and the peer's each lie between two quiet timings of their own.
            quiet, found = [await bed.quiet(steps)], list[float | None]()
            for is_ours in (True, False):
                if process := intruders.get(company):
                    process.send_signal(signal.SIGCONT)
                    time.sleep(random.uniform(0, _BURST + _REST) * (company == "bursty"))
                seconds = await bed.trial(steps, company) if is_ours else peer(steps)
                if process:
                    process.send_signal(signal.SIGSTOP)
                quiet.append(await bed.quiet(steps))
                found.append(seconds and seconds / statistics.geometric_mean(quiet[-2:]))
            assert found[1]
            pairs.append(Pair(milliseconds, company, found[0], found[1]))
    return pairs


async def _finals(bed: Bed, per_millisecond: float, count: int) -> tuple[int, int]:
    """How often the slower one lost, and how often the twins tied."""
    print(f"holding {count} finals", file=sys.stderr)
    ranked = tied = 0
    for number in range(count):
        length = _FINALISTS_MILLISECONDS[number % len(_FINALISTS_MILLISECONDS)]
        steps = round(length * per_millisecond)
        field = [("one", steps), ("twin", steps), ("slower", round(1.05 * steps))]
        best = await bed.tied(dict(random.sample(field, len(field))))
        ranked += bool(best) and "slower" not in best
        tied += best >= {"one", "twin"}
    return ranked, tied


def _is_wrong(ratio: float | None) -> bool:
    return ratio is not None and abs(ratio - 1) > _ERROR


def _errors(ratios: Sequence[float]) -> str:
    median = f"{statistics.median(ratios) - 1:+.1%}" if ratios else "-"
    return f"{sum(map(_is_wrong, ratios)):>8}{median:>9}"


def _buffers_for(pairs: Sequence[Pair]) -> None:
    print(f"{'':<25}{'isotune':<27}MetaSchedule")
    print(f"{'intruder':<9}{'ms':>5}{'trials':>8}{'Clean':>8}", end="")
    print(f"{'off 5%':>8}{'median':>9}     {'off 5%':>8}{'median':>9}")
    for company in _INTRUDERS:
        for length in _LENGTHS:
            some = [p for p in pairs if (p.intruder, p.milliseconds) == (company, length)]
            clean = [each.ours for each in some if each.ours]
            print(f"{company:<9}{length:>5g}{len(some):>8}{len(clean):>8}", end="")
            print(f"{_errors(clean)}     {_errors([each.theirs for each in some])}")


def _verdicts(pairs: Sequence[Pair], bed: Bed, finals: tuple[int, int], count: int) -> bool:
    control = [each for each in pairs if each.intruder == "none"]
    beset = [each for each in pairs if each.intruder != "none"]
    bursty = [each for each in beset if each.intruder == "bursty" and each.milliseconds <= 10]

    def right(ratios: Sequence[float | None]) -> tuple[int, int]:
        return len(ratios) - sum(map(_is_wrong, ratios)), len(ratios)

    clean = sum(each.ours is not None for each in bursty)
    undisturbed = bed.quiet_trials - bed.false_alarms
    rows = [
        ("with an intruder: within 5%, or not Clean", right([p.ours for p in beset]), 0.99),
        ("  the control, with none", right([p.ours for p in control]), None),
        ("  MetaSchedule within 5%", right([p.theirs for p in beset]), None),
        ("  MetaSchedule's control", right([p.theirs for p in control]), None),
        ("bursty, up to 10 ms: Clean", (clean, len(bursty)), 0.95),
        ("quiet: not Disturbed", (undisturbed, bed.quiet_trials), 0.98),
        ("finals: 5% slower is ranked below", (finals[0], count), 0.95),
        ("finals: identical kernels are tied", (finals[1], count), 0.95),
    ]
    print()
    all_met = True
    for name, (good, total), target in rows:
        met = target is None or good >= target * total
        judged = f"  target {target:.0%}: {'met' if met else 'MISSED'}" if target else ""
        print(f"{name:<43}{good:>5} of {total:<5}{good / total:>7.1%}{judged}")
        all_met &= met
    return all_met


async def _run(folder: Path, share: float) -> bool:
    *spare, core = host.allowed_cores()
    device = replace(cpu.discover()[0], cores=(core,))
    spec, kernel = Spec.model_validate(_SPEC), Kernel(folder)
    print(f"{device.model}, on core {core} of {len(spare) + 1}. The bursty intruder works about")
    print(f"{_BURST * 1e3:g} ms and rests about {_REST * 1e3:g} ms; the steady one never rests.\n")
    host.pin(spare or [core])
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        intruder(core, _BURST, _REST) as bursty,
        intruder(core) as steady,
    ):

        def peer(steps: int) -> float:
            return pool.submit(time_with_metaschedule, kernel.library, steps, core).result()

        for process in (bursty, steady):
            process.send_signal(signal.SIGSTOP)
        peer(1000)
        async with fork_server() as parent:
            context = ExecutorContext(
                definition=Definition.of(spec, {}, "cpu"),
                limits=Limits.of(spec),
                default=Candidate(key="default"),
                files=folder,
                folder=folder,
                assignment=Assignment(device, tuple(spare), len(spare) + 1),
                placements=[],
                pausable=PausableProcesses(),
                workers=await parent.prepare(backend, device.kind),
                builders=parent,
            )
            bed = Bed(await Measurer.start(context), context.limits, kernel)
            per_millisecond = 500_000 * 1e-3 / await bed.quiet(500_000)
            intruders = {"bursty": bursty, "steady": steady}
            pairs = await _pairs(bed, peer, intruders, per_millisecond, share)
            finals = await _finals(bed, per_millisecond, count := math.ceil(_FINALS * share))
    _buffers_for(pairs)
    return _verdicts(pairs, bed, finals, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="a tenth of the trials and finals")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        met = asyncio.run(_run(Path(folder), 0.1 if options.short else 1.0))
    sys.exit(0 if met or options.short else 1)


if __name__ == "__main__":
    main()
