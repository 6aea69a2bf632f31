"""Whether one run's best is faster than another's."""

import math
from typing import Literal

from isotune.results.next_steps import command_for
from isotune.results.problems import differences, problem, sizes
from isotune.schema.model import Model
from isotune.schema.registry import is_host
from isotune.schema.run import TuningRun
from isotune.schema.status import Best, Status

Verdict = Literal["Faster", "Slower", "Same"]
Gate = Literal["Passed", "Failed", "Inconclusive"]

# As in the finals. Two runs are not interleaved, so they can't be trusted to show less.
_TIE = math.log(1.025)


class Incomparable(Exception):
    """The message says what to do."""


class Comparison(Model):
    a: Best
    b: Best
    verdict: Verdict
    """Of B, against A. For another objective than time, `Slower` is worse."""
    change: float
    """How much worse B is: 0.03 is 3% slower."""
    low: float | None
    high: float | None
    """The 95% interval of `change`, if both runs have one."""
    doubts: list[str]
    """Why the difference may not be the candidates' own. Any of them makes a gate inconclusive."""
    notes: list[str]

    def gate(self, allowed: float) -> Gate:
        if self.doubts or self.low is None or self.high is None:
            return "Inconclusive"
        if self.high <= allowed:
            return "Passed"
        return "Failed" if self.low > allowed and self.verdict == "Slower" else "Inconclusive"


def compare(first: TuningRun, second: TuningRun) -> Comparison:
    (status_a, a), (status_b, b) = _result("A", first), _result("B", second)
    aims = [f"{run.spec.objective.goal} {run.spec.objective.metric}" for run in (first, second)]
    if aims[0] != aims[1]:
        raise Incomparable(f"A's objective is to {aims[0]}, and B's to {aims[1]}; they must agree")
    worse, better = (b, a) if first.spec.objective.goal == "minimize" else (a, b)
    ratio = math.log(worse.value / better.value)
    doubts = [*_doubts("A", status_a, a), *_doubts("B", status_b, b)]
    models = [sorted({each.model for each in s.devices}) for s in (status_a, status_b)]
    if models[0] != models[1]:
        doubts.append(f"A ran on {', '.join(models[0])}, and B on {', '.join(models[1])}.")
    doubts += differences(problem(first), problem(second))

    low = high = None
    differs = abs(ratio) > _TIE
    if (of_worse := _margins(worse)) and (of_better := _margins(better)):
        # The two runs' errors are independent, so they add in squares.
        low = math.expm1(ratio - math.hypot(of_worse[0], of_better[1]))
        high = math.expm1(ratio + math.hypot(of_worse[1], of_better[0]))
        differs &= low > 0 or high < 0
    return Comparison(
        a=a,
        b=b,
        verdict="Same" if not differs else "Slower" if ratio > 0 else "Faster",
        change=math.expm1(ratio),
        low=low,
        high=high,
        doubts=doubts,
        notes=[*differences(sizes(first.spec), sizes(second.spec)), *_notes(status_a, status_b)],
    )


def _result(which: str, run: TuningRun) -> tuple[Status, Best]:
    name = f"{which}, {run.metadata.name},"
    if not (run.status and run.status.best):
        raise Incomparable(f"{name} has no best candidate; see why with {command_for(run, 'show')}")
    if run.status.best.value <= 0:
        raise Incomparable(f"{name} has a best of {run.status.best.display}; a ratio needs over 0")
    return run.status, run.status.best


def _margins(best: Best) -> tuple[float, float] | None:
    """Below and above its value, as logarithms."""
    if best.low is None or best.high is None or best.low <= 0:
        return None
    return math.log(best.value / best.low), math.log(best.high / best.value)


def _doubts(which: str, status: Status, best: Best) -> list[str]:
    isolated = status.condition("Isolated")
    signs = {
        f"{which} is {status.phase}, so its best may change.": status.phase != "Succeeded",
        f"{which} has too few samples for an interval.": not _margins(best),
        f"{which}'s timings were disturbed.": isolated and isolated.status == "False",
    }
    return [words for words, holds in signs.items() if holds]


def _notes(a: Status, b: Status) -> list[str]:
    notes = [
        f"{name} was {a.versions[name]} in A, and {b.versions[name]} in B."
        for name in sorted(a.versions.keys() & b.versions.keys())
        if a.versions[name] != b.versions[name]
    ]
    drivers = [sorted({each.driver for each in s.devices if each.driver}) for s in (a, b)]
    if all(drivers) and drivers[0] != drivers[1]:
        notes.append(
            f"The driver was {', '.join(drivers[0])} in A, and {', '.join(drivers[1])} in B."
        )
    if any(is_host(each.kind) for each in (*a.devices, *b.devices)):
        notes.append("A CPU may drift by more between runs than these intervals allow for.")
    return notes
