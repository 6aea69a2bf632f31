"""A run's status, as a pure function of the ledger's summary and what is known of its runners."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from isotune.ledger.activity import busy_share
from isotune.ledger.summary import Summary
from isotune.protocol.messages import Stage
from isotune.protocol.warning_codes import MOST_WARNINGS, CodedWarning, WarningCode, foremost
from isotune.results.advice import BuilderState, advice
from isotune.results.isolation import isolated
from isotune.results.table_warnings import table_warnings
from isotune.results.units import counted, significant, value_text
from isotune.schema.objective import ENERGY, TIME
from isotune.schema.reasons import Cause, Reason
from isotune.schema.status import (
    Baseline,
    Best,
    Condition,
    ConditionType,
    Finalist,
    Phase,
    Status,
    TrialCounts,
    Truth,
)
from isotune.schema.trial import Outcome, Result, Trial

# Under 32 KiB, with room for what the controller adds.
_LARGEST_STATUS = 31 * 1024
_MOST_DEVICES = 32
_LARGEST_PARAMETERS = 4096
_LARGEST_WARNINGS = 12 * 1024
_SOMETHING_STANDS_IN = (WarningCode.BASELINE_UNUSABLE, WarningCode.DEFAULT_UNUSABLE)
_STOPPED = (Reason.Interrupted.name, Reason.Suspended.name, Reason.Deleted.name)


@dataclass(frozen=True)
class Placement:
    """What is known of a run's runners."""

    running: int
    obstacle: Cause | None = None
    """Why more are not running."""
    builders: BuilderState | None = None
    """In a cluster, for a workload that compiles."""


def status_of(
    summary: Summary, placement: Placement, previous: Status | None, now: datetime
) -> Status:
    ended = summary.stage is Stage.FINISHED
    failure, table = summary.failure, summary.table
    if ended and not failure and not (summary.best or (table and table.status.tuned)):
        failure = Reason.NoValidCandidate(summary.commonest_error or "none was tried")
    success = None
    if ended and summary.ending and not failure:
        success = summary.ending(counted(summary.total, "candidate"))
    status = outline(summary.generation, placement, previous, now, success, failure, summary)
    counts = TrialCounts(
        total=summary.total, by_outcome=summary.by_outcome, by_verdict=_by_verdict(summary)
    )
    status = status.model_copy(
        update={
            "trials": counts,
            "best": summary.best and _best(summary, summary.best),
            "finalists": _finalists(summary),
            "baseline": _baseline(summary),
            "table": table and table.status,
            "model": table and table.model,
            "checked_against": summary.checked_against,
            "warnings": _warnings(summary, failure),
            "advice": advice(summary, placement.builders),
            "builders": placement.builders and placement.builders.running,
            "time_spent": summary.spent,
            "device_busy": busy_share(summary.spent),
            "versions": summary.versions,
            "packing": summary.packing,
            "devices": summary.devices[-_MOST_DEVICES:],
            "start_time": summary.started_at and _whole(summary.started_at),
            "completion_time": _whole(summary.updated_at) if ended else None,
        }
    )
    return _fitted(status)


def outline(
    generation: int,
    placement: Placement,
    previous: Status | None,
    now: datetime,
    success: Cause | None = None,
    failure: Cause | None = None,
    summary: Summary | None = None,
) -> Status:
    """Phase and conditions: the whole status of a run that the ledger doesn't hold."""

    def condition(type: ConditionType, truth: Truth, cause: Cause) -> Condition:
        before = previous and previous.condition(type)
        since = before.last_transition_time if before and before.status == truth else _whole(now)
        return Condition(
            type=type,
            status=truth,
            reason=cause.reason,
            message=cause.message,
            last_transition_time=since,
            observed_generation=generation,
        )

    phase: Phase
    scheduled: tuple[Truth, Cause]
    if success or failure:
        phase = "Succeeded" if success else "Failed"
        scheduled = "False", Reason.RunnersReleased()
    elif placement.running and not placement.obstacle:
        phase = "Running"
        scheduled = "True", Reason.RunnersStarted(counted(placement.running, "runner"))
    else:
        stopped = placement.obstacle and placement.obstacle.reason in _STOPPED
        phase = "Running" if placement.running else "Suspended" if stopped else "Pending"
        scheduled = "False", placement.obstacle or Reason.Starting()

    isolation: tuple[Truth, Cause] = "Unknown", Reason.NothingTimed()
    unfinished = Reason.RunFailed() if failure else Reason.InProgress()
    if summary:
        isolation = isolated(summary)
        if summary.stage is Stage.FINALS:
            table = summary.table
            done = (
                table
                and f" That is done for {table.finals_over} of {table.status.problems} problems."
            )
            unfinished = Reason.InFinals(done or "")
    active = phase in ("Pending", "Running")
    return Status(
        phase=phase,
        observed_generation=generation,
        conditions=[
            condition("Scheduled", *scheduled),
            condition("Isolated", *isolation),
            condition("Complete", "True" if success else "False", success or unfinished),
            condition("Failed", "True" if failure else "False", failure or Reason.NoFailure()),
            # The two that kstatus reads. A deadline counts from when the first became true.
            condition(
                "Reconciling", *(("True", unfinished) if active else ("False", scheduled[1]))
            ),
            condition(
                "Stalled",
                *(("True", Reason.RunFailed()) if failure else ("False", Reason.NoFailure())),
            ),
        ],
    )


def _best(summary: Summary, trial: Trial) -> Best:
    metric, numbers = summary.objective.metric, _numbers(summary, trial)
    assert numbers.value is not None
    fits = len(json.dumps(trial.parameters)) <= _LARGEST_PARAMETERS
    rival, in_joules = _to_beat(summary), metric == ENERGY and not summary.is_timed
    ours, theirs = _seconds(numbers, metric), rival and _seconds(_numbers(summary, rival), metric)
    return Best(
        trial=trial.number,
        parameters=trial.parameters if fits else {},
        value=numbers.value,
        low=numbers.low,
        high=numbers.high,
        metric=metric,
        unit="s" if metric == TIME else "J" * in_joules,
        display=value_text(numbers.value, metric) + " J" * in_joules,
        speedup=significant(theirs / ours) if ours and theirs and summary.is_timed else None,
    )


def _finalists(summary: Summary) -> list[Finalist]:
    return [
        Finalist(
            **dict(_best(summary, trial)),
            tied_with_best=not place or bool(trial.finals and trial.finals.tied_with_best),
        )
        for place, trial in enumerate(summary.placings.finalists)
    ]


def _numbers(summary: Summary, trial: Trial) -> Result:
    """Those of the finals, once they have a winner. The least of many first values is lucky."""
    final = trial.finals
    if not final or final.value is None:
        return trial
    return final if summary.placings.finalists else trial.conclusion


def _seconds(result: Result, metric: str) -> float | None:
    return result.value if metric == TIME else result.metrics.get(TIME)


def _to_beat(summary: Summary) -> Trial | None:
    given = summary.given
    return given if given and given.outcome is Outcome.MEASURED else summary.default


def _baseline(summary: Summary) -> Baseline | None:
    trial = _to_beat(summary)
    if trial is None:
        return None
    given, numbers = trial is summary.given, _numbers(summary, trial)
    assert numbers.value is not None
    return Baseline(
        trial=trial.number,
        value=numbers.value,
        low=numbers.low,
        high=numbers.high,
        source="Given" if given else "Default",
        stand_in=summary.default_failed and not given,
    )


def _warnings(summary: Summary, failure: Cause | None) -> list[str]:
    found, given, placings = _that_fit(summary.warnings), summary.given, summary.placings
    if failure and failure.reason == Reason.NoValidCandidate.name:
        # Nothing stood in for anything, and the failure has the error already.
        found = _that_fit([e for e in summary.warnings if e.code not in _SOMETHING_STANDS_IN])
    elif given and given.outcome is not Outcome.MEASURED:
        said = f"{given.outcome}: {given.message[:400]}"
        other = "the first candidate that works" if summary.default_failed else "the default"
        found.append(f"The baseline failed, so {other} is used in its place. {said}")
    if summary.table and summary.table.status.tuned:
        found += table_warnings(summary.table)
    if mixed := summary.mixed_versions:
        listed = "; ".join(f"{name} {' and '.join(each)}" for name, each in mixed.items())
        found.append(
            f"Its runners had different versions, so its trials may not compare: {listed[:400]}"
        )
    if placings.dropped:
        named = [f"trial {t.number}" if t.number else "the baseline" for t in placings.dropped]
        first = placings.dropped[0].finals
        assert first
        headline = first.message.partition("\n")[0][:400]
        found.append(f"Dropped in the finals: {', '.join(named)}. {first.outcome}: {headline}")
    rival = _to_beat(summary)
    if placings.finalists and rival and _numbers(summary, rival) is rival:
        found.append("The speedup is against a first timing, and not one from the finals.")
    if placings.abandoned and summary.best:
        found.append(
            f"The finals were given up: {placings.abandoned}. The best has its first timing, "
            "which may be lucky."
        )
    return found


def _that_fit(warnings: list[CodedWarning]) -> list[str]:
    shown = warnings
    while len(json.dumps(shown)) > _LARGEST_WARNINGS:
        shown = foremost(shown, len(shown) - 1)
    left_out = counted(len(warnings) - len(shown), "more warning")
    at_least = "at least " * (len(warnings) == MOST_WARNINGS)
    last = f"There is no room here for {at_least}{left_out}. Mend those above to see them."
    return [*map(str, shown), *[last] * (shown != warnings)]


def _by_verdict(summary: Summary) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for tally in summary.verdicts:
        counts[tally.verdict] += tally.count
    return dict(counts)


def _fitted(status: Status) -> Status:
    """Sheds the last finalists' parameters, which their trials have too, then the first devices."""
    finalists, devices = [*status.finalists], status.devices
    while len(json.dumps(status.to_json())) > _LARGEST_STATUS:
        if full := [place for place, each in enumerate(finalists) if each.parameters]:
            finalists[full[-1]] = finalists[full[-1]].model_copy(update={"parameters": {}})
        elif devices:
            devices = devices[1:]
        else:
            break
        status = status.model_copy(update={"finalists": finalists, "devices": devices})
    return status


def _whole(moment: datetime) -> datetime:
    return moment.replace(microsecond=0)
