"""How far the headline can be trusted, point by point."""

from dataclasses import dataclass
from typing import Literal

from isotune.report.digest import Digest
from isotune.report.finalists import timing_of
from isotune.report.formatting import many
from isotune.schema.objective import TIME
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec
from isotune.schema.status import Best, Status

Grade = Literal["good", "aside", "doubt", "bad"]

_CHECKS: dict[str, tuple[Grade, str]] = {
    "NumPy": ("good", "Each output was checked against NumPy's answer."),
    "Unscheduled": ("good", "Each output was checked against the unscheduled function's."),
    "Expect": ("good", "Each output was checked against its expect."),
    "Check": ("good", "Each trial had to pass the workload's check."),
    "Reference": ("good", "Each output was checked against the reference's."),
    "Baseline": ("good", "Each output was checked against the baseline's."),
    "Default": (
        "doubt",
        "Outputs were checked only against the default configuration's, which may be wrong too.",
    ),
    "Nothing": ("doubt", "No output was checked."),
}
_VERDICTS: dict[str, Grade] = {"Clean": "good", "Unverified": "doubt", "Disturbed": "bad"}
_ISOLATION: dict[str, Grade] = {"True": "good", "Unknown": "doubt", "False": "bad"}


@dataclass(frozen=True)
class Point:
    grade: Grade
    topic: str
    text: str


def points(run: TuningRun, digest: Digest) -> list[Point]:
    status = run.status or Status()
    found = _state(status)
    if digest.replayed:
        said = (
            "These timings were replayed from a recording. No device ran, and nothing was checked."
        )
        found.append(Point("doubt", "Replayed", said))
    else:
        found += _isolation(run.spec, status, digest)
        failed = status.condition("Failed")
        none_ran = failed and failed.reason == Reason.NoValidCandidate.name
        if status.checked_against and not none_ran:
            grade, said = _CHECKS[status.checked_against]
            found.append(Point(grade, "Outputs", said))
    if model := status.model:
        said = f"The whole model's outputs match onnxruntime's. Its timing is {model.isolation}."
        found.append(Point(_VERDICTS.get(model.isolation, "doubt"), "Model", said))
    if status.best:
        found += [_finals(status, status.best, digest), *_margin(status, status.best, digest)]
    if (read := digest.outcomes.total()) < status.trials.total:
        said = f"Only {read:,} of its {many(status.trials.total, 'trial')} could be read."
        found.append(Point("doubt", "Trials", said))
    return found + [Point("doubt", "Warning", each) for each in status.warnings]


def _state(status: Status) -> list[Point]:
    def message(of: Literal["Failed", "Complete", "Scheduled"]) -> str:
        return condition.message if (condition := status.condition(of)) else ""

    if status.phase == "Failed":
        found = [Point("bad", "Failed", message("Failed") or "The run failed.")]
    elif status.phase == "Succeeded":
        found = [Point("good", "Search", message("Complete") or "The run has ended.")]
    else:
        said = f"The run has not ended, so all of this may change. {message('Scheduled')}"
        found = [Point("doubt", "Unfinished", said)]
    stale = status.condition("Stored")
    return found + ([Point("bad", "Ledger", stale.message)] if stale else [])


def _isolation(spec: Spec, status: Status, digest: Digest) -> list[Point]:
    if not (isolated := status.condition("Isolated")):
        return []
    said = f"{isolated.reason}. {isolated.message}" if status.trials.total else isolated.message
    timed = spec.objective.metric in (TIME, *(each.name for each in spec.metrics))
    if spec.workload.chosen.prints_metrics and not timed:
        return [Point("aside", "Isolation", f"The objective is not a timing. {said}")]
    found = [Point(_ISOLATION[isolated.status], "Isolation", said)]
    timing = status.best and timing_of(status.best, status, digest)
    if timing and isolated.status != "True":
        verdict, reason = timing.isolation.verdict, timing.isolation.reason.rstrip(".")
        why = f" ({reason})" if reason and reason not in said else ""
        found.append(Point(_VERDICTS[verdict], "The best", f"Its own timing is {verdict}{why}."))
    return found


def _finals(status: Status, best: Best, digest: Digest) -> Point:
    if not status.finalists:
        if digest.outcomes.total() == 1:
            return Point("aside", "Finals", "None were held. The value is from one trial.")
        said = "None were held, so this is the best of many first values, and may be lucky."
        return Point("aside" if digest.replayed else "doubt", "Finals", said)
    rivals = status.finalists[1:]
    if tied := [str(each.trial) for each in rivals if each.tied_with_best]:
        which = f"trial{'s' * (len(tied) > 1)} {', '.join(tied)}"
        return Point("aside", "Finals", f"Timed again, trial {best.trial} is tied with {which}.")
    if rivals:
        said = (
            f"Timed again in turn with {many(len(rivals), 'other finalist')}, it won with no tie."
        )
        return Point("good", "Finals", said)
    return Point("good", "Finals", "It was timed again at the end, and the value is from then.")


def _margin(status: Status, best: Best, digest: Digest) -> list[Point]:
    if best.low is None or best.high is None:
        return [Point("doubt", "Interval", "The best has too few samples for an interval.")]
    baseline, found = status.baseline, []
    if not baseline or baseline.trial == best.trial:
        return []
    timing, isolated = timing_of(baseline, status, digest), status.condition("Isolated")
    if best.speedup and timing and timing.isolation.verdict == "Disturbed":
        said = "Its timing is Disturbed, so the speedup may be too high."
        found.append(Point("bad", "Baseline", said))
    elif best.speedup and not timing and isolated and isolated.reason == "Disturbed":
        # A given baseline is not among the trials, so its own verdict is not known here.
        said = "It may be among the disturbed timings, which would make the speedup too high."
        found.append(Point("doubt", "Baseline", said))
    if baseline.stand_in:
        said = "The default failed, so the first candidate that worked stands in for it."
        found.append(Point("aside", "Baseline", said))
    if baseline.low is None or baseline.high is None:
        return found
    if best.low <= baseline.high and baseline.low <= best.high:
        said = "Its interval overlaps the best's, so the difference may be noise."
        found.append(Point("doubt", "Baseline", said))
    elif best.metric == TIME and best.value > baseline.value:
        found.append(Point("bad", "Baseline", "It is faster than every candidate."))
    return found
