"""Whether one run's best is faster than another's."""

import math
from collections.abc import Mapping
from typing import Literal

from isotune.protocol.provenance import listed
from isotune.protocol.subcommands import Retimed, RetimedWinner
from isotune.results.next_steps import command_for
from isotune.results.problems import differences, problem, sizes
from isotune.results.units import counted, value_text
from isotune.schema.model import Model
from isotune.schema.registry import is_host
from isotune.schema.run import TuningRun
from isotune.schema.status import Best, Status

Verdict = Literal["Faster", "Slower", "Same"]
Gate = Literal["Passed", "Failed", "Inconclusive"]

# As in the finals. Two runs are not interleaved, so they can't be trusted to show less.
_TIE = math.log(1.025)
# An interval that reaches further from no change than this does not show sameness.
_SAME = 0.05


class Incomparable(Exception):
    """The message says what to do."""


class Comparison(Model):
    a: Best
    b: Best
    verdict: Verdict
    """Of B, against A. For another objective than time, `Slower` is worse."""
    conclusive: bool
    """False if the verdict is `Same` only because the numbers can't show a difference."""
    change: float
    """How much worse B is: 0.03 is 3% slower."""
    low: float | None
    high: float | None
    """The 95% interval of `change`, if both runs have one."""
    doubts: list[str]
    """Why the difference may not be the candidates' own. Any of them makes a gate inconclusive."""
    notes: list[str]
    rounds: int | None = None
    """If the two were timed again, by turns."""

    def gate(self, allowed: float) -> Gate:
        if self.doubts or self.low is None or self.high is None:
            return "Inconclusive"
        if self.high <= allowed:
            return "Passed"
        return "Failed" if self.low > allowed and self.verdict == "Slower" else "Inconclusive"


def require_comparable(first: TuningRun, second: TuningRun) -> None:
    _result("A", first)
    _result("B", second)
    aims = [f"{run.spec.objective.goal} {run.spec.objective.metric}" for run in (first, second)]
    if aims[0] != aims[1]:
        raise Incomparable(f"A's objective is to {aims[0]}, and B's to {aims[1]}; they must agree")


def compare(first: TuningRun, second: TuningRun) -> Comparison:
    """By the numbers that each run stored."""
    require_comparable(first, second)
    (status_a, a), (status_b, b) = _result("A", first), _result("B", second)
    worse, better = (b, a) if first.spec.objective.goal == "minimize" else (a, b)
    ratio = math.log(worse.value / better.value)
    doubts = [*_timing_doubts("A", status_a, a), *_timing_doubts("B", status_b, b)]
    models = [sorted({each.model for each in s.devices}) for s in (status_a, status_b)]
    if models[0] != models[1]:
        doubts.append(f"A ran on {', '.join(models[0])}, and B on {', '.join(models[1])}.")
    notes = _other_tools(status_a, status_b)
    if any(is_host(each.kind) for each in (*status_a.devices, *status_b.devices)):
        remedy = "repeat both with isotune run --fresh" if status_a.model else "add --retime"
        notes.append(f"A CPU may drift between runs by more than this allows for; {remedy}.")

    low = high = None
    if (of_worse := _margins(worse)) and (of_better := _margins(better)):
        # The two runs' errors are independent, so they add in squares.
        low = math.expm1(ratio - math.hypot(of_worse[0], of_better[1]))
        high = math.expm1(ratio + math.hypot(of_worse[1], of_better[0]))
    return _judged(first, second, (a, b), math.expm1(ratio), low, high, doubts, notes)


def compare_retimed(first: TuningRun, second: TuningRun, now: Retimed, model: str) -> Comparison:
    """By new timings on a device of that `model`, whatever the two runs' own were like."""
    (status_a, a), (status_b, b) = _result("A", first), _result("B", second)
    doubts, notes = list[str](), _other_tools(status_a, status_b)
    for which, status, side in (("A", status_a, now.a), ("B", status_b, now.b)):
        other = status_b if status is status_a else status_a
        doubted, noted = _changed_since(which, status.versions, other.versions, side.versions)
        doubts, notes = doubts + doubted, notes + noted
        if model not in (models := sorted({each.model for each in status.devices})):
            notes.append(f"{which} was tuned on {', '.join(models)}, and this is {model}.")
        if side.checked_against == "Nothing":
            notes.append(f"{which}'s outputs are not checked.")
        notes += [f"{which}: {warning}" for warning in side.warnings]
    if disturbed := now.a.disturbed + now.b.disturbed:
        turns, seen = counted(2 * now.rounds, "turn"), now.b.seen or now.a.seen
        notes.append(f"{disturbed} of {turns} were disturbed, and count all the same: {seen}.")
    bests = _as_retimed(a, now.a), _as_retimed(b, now.b)
    found = _judged(first, second, bests, now.change, now.low, now.high, doubts, notes)
    return found.model_copy(update={"rounds": now.rounds})


def _changed_since(
    which: str, then: Mapping[str, str], others: Mapping[str, str], now: Mapping[str, str]
) -> tuple[list[str], list[str]]:
    """Doubts and notes. A change to what both runs had alike favours neither."""
    changed = [name for name in now if now[name] != then.get(name)]
    lost = [name for name in changed if name in then and then[name] != others.get(name)]
    unknown = [name for name in changed if name not in then and name.startswith("/")]
    rest = [name for name in changed if name not in (*lost, *unknown)]
    doubts = {
        "differed from the other in what has changed since, so that was not judged": lost,
        "has no record of files that it uses, so they may have changed": unknown,
    }
    return (
        [f"{which} {why}: {listed(of)}. Tune it again." for why, of in doubts.items() if of],
        [f"{which} was timed with what may have changed since: {listed(rest)}."] * bool(rest),
    )


def _as_retimed(best: Best, now: RetimedWinner) -> Best:
    numbers = now.model_dump(include={"value", "low", "high"})
    display = value_text(now.value, best.metric)
    return best.model_copy(update=numbers | {"display": display, "speedup": None})


def _judged(
    first: TuningRun,
    second: TuningRun,
    bests: tuple[Best, Best],
    change: float,
    low: float | None,
    high: float | None,
    doubts: list[str],
    notes: list[str],
) -> Comparison:
    """Adds what holds however the two were timed."""
    differs, is_narrow = abs(math.log1p(change)) > _TIE, False
    if low is not None and high is not None:
        differs, is_narrow = differs and (low > 0 or high < 0), max(-low, high) <= _SAME
    unfinished = [
        f"{which} is {run.status.phase}, so its best may change."
        for which, run in (("A", first), ("B", second))
        if run.status and run.status.phase != "Succeeded"
    ]
    doubts = [*unfinished, *doubts, *differences(problem(first), problem(second))]
    notes = [*differences(sizes(first.spec), sizes(second.spec)), *notes]
    if first.metadata.uid == second.metadata.uid and (first.metadata.uid or first == second):
        if bests[0].trial == bests[1].trial:
            doubts.insert(0, "A and B are the same run; make another with isotune run --fresh.")
        else:
            notes.insert(0, "A and B are the same run, at times when it had different winners.")
    return Comparison(
        a=bests[0],
        b=bests[1],
        verdict="Same" if not differs else "Slower" if change > 0 else "Faster",
        conclusive=differs or is_narrow,
        change=change,
        low=low,
        high=high,
        doubts=doubts,
        notes=notes,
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


def _timing_doubts(which: str, status: Status, best: Best) -> list[str]:
    isolated = status.condition("Isolated")
    signs = {
        f"{which} has too few samples for an interval.": not _margins(best),
        f"{which}'s timings were disturbed.": isolated and isolated.status == "False",
    }
    return [words for words, holds in signs.items() if holds]


def _other_tools(a: Status, b: Status) -> list[str]:
    known = sorted(a.versions.keys() | b.versions.keys())
    names = [name for name in known if not name.startswith("/")]
    paths = [name for name in known if name.startswith("/")]
    shared = [name for name in paths if a.versions.get(name) == b.versions.get(name)]
    files = {
        "A and B differ in files": [name for name in paths if name not in shared],
        # As when two checkouts both import the package that is installed from one of them.
        "A and B used the very same files here, so no change in them is judged": shared,
    }
    tools = [{name: each.versions.get(name, "not recorded") for name in names} for each in (a, b)]
    drivers = [sorted({each.driver for each in s.devices if each.driver}) for s in (a, b)]
    if all(drivers):
        for found, versions in zip(tools, drivers, strict=True):
            found["The driver"] = ", ".join(versions)
    return [*differences(*tools), *(f"{what}: {listed(of)}." for what, of in files.items() if of)]
