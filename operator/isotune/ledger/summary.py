"""All that status and metrics need to know of a run."""

import json
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, bindparam, select

from isotune.ledger import (
    activity,
    finals,
    problems,
    runs,
    standings,
    stopping,
    table_summary,
    trials,
    verdicts,
)
from isotune.ledger.database import Transaction
from isotune.ledger.tables import runners, tallies
from isotune.protocol.messages import Limits, Stage
from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.objective import Objective
from isotune.schema.reasons import Cause, Reason
from isotune.schema.status import DeviceUse, Packing
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import CheckedAgainst, Device, Outcome, Trial

_TALLIES = select(tallies).filter_by(run=bindparam("of")).order_by(tallies.c.outcome)
_RUNNERS = select(runners).filter_by(run=bindparam("of")).order_by(runners.c.ordinal)


@dataclass(frozen=True)
class Summary:
    generation: int
    limits: Limits
    objective: Objective
    is_timed: bool
    """Whether the objective is time, or derived from it."""
    stage: Stage
    ending: Reason | None
    total: int
    by_outcome: dict[str, int]
    best: Trial | None
    """The winner of the finals, or else the best by first values that did not fail there."""
    placings: finals.FinalsResult
    table: table_summary.TableSummary | None
    """Of a run with `spec.problems`, which has no best, placings, baseline or default."""
    verdicts: list[verdicts.VerdictCount]
    waiting: list[str]
    """What each runner that waits for a quiet device sees."""
    gave_up: dict[str, str]
    """The runners whose devices stayed busy, each with what it saw."""
    given: Trial | None
    """Of the workload's `baseline`."""
    default: Trial | None
    default_failed: bool
    """If so, `default` is the first trial that worked."""
    commonest_error: str | None
    """Given once a run has finished with no best."""
    failure: Cause | None
    checked_against: CheckedAgainst | None
    warnings: list[CodedWarning]
    versions: dict[str, str]
    mixed_versions: dict[str, list[str]]
    """Each package of which its runners have had several versions, the earliest first."""
    image: str | None
    """The chart's image with which it began, once the controller has seen a runner work."""
    packing: Packing | None
    devices: list[DeviceUse]
    spent: TimeSpent | None
    """By all its runners, once any has said."""
    activity: activity.RunActivity
    leased: frozenset[str]
    """The runners not yet known to be gone."""
    unblamed: frozenset[str]
    """The runners that are not known to have died."""
    read_key: str
    started_at: datetime | None
    updated_at: datetime


def summarize(db: Transaction, uid: str) -> Summary | None:
    record = runs.find(db, uid)
    if record is None:
        return None
    stage = Stage(record.stage)
    placings, problem = finals.FinalsResult([], [], None), problems.get(db, uid, 0)
    best = default = given = table = None
    if record.has_current is None:
        placings, given = finals.placings(db, record), trials.find(db, uid, 0)
        best, default = _best(db, record, problem, placings), trials.default(db, problem)
    else:
        table = table_summary.summarize(db, record)
    has_failed = stage is Stage.FINISHED and not (best or (table and table.status.tuned))
    rows = list(db.sql.execute(_TALLIES, {"of": uid})) if record.trial_count else []
    by_outcome: Counter[str] = Counter()
    for row in rows:
        by_outcome[row.outcome] += row.trial_count
    runner_rows = list(db.sql.execute(_RUNNERS, {"of": uid}))
    by_device = _by_device(runner_rows)
    return Summary(
        generation=record.generation,
        limits=stopping.limits(record),
        objective=stopping.objective(record),
        is_timed=record.is_timed,
        ending=Reason[record.ended_by] if record.ended_by else None,
        stage=stage,
        total=record.trial_count,
        by_outcome=dict(by_outcome),
        best=best,
        placings=placings,
        verdicts=verdicts.read(db, uid) if record.trial_count else [],
        waiting=[each.busy for each in runner_rows if activity.is_waiting(each)],
        gave_up={each.uid: each.busy for each in runner_rows if each.gave_up},
        given=given,
        table=table,
        default=default,
        default_failed=problem.default_trial != (default and default.number),
        commonest_error=_commonest_error(db, uid) if has_failed else None,
        failure=Cause.model_validate_json(record.failure) if record.failure else None,
        checked_against=record.checked_against,
        warnings=[CodedWarning(*each) for each in json.loads(record.warnings)],
        versions=json.loads(next((r.versions for r in reversed(runner_rows) if r.versions), "{}")),
        mixed_versions=_mixed_versions(runner_rows),
        image=record.image,
        packing=_packing(rows),
        devices=[_use(holders) for holders in by_device],
        spent=activity.total_spent(runner_rows),
        activity=activity.of(record, stage, runner_rows, by_device),
        leased=frozenset(runner.uid for runner in runner_rows if runner.leased_until is not None),
        unblamed=frozenset(runner.uid for runner in runner_rows if runner.on_device is not None),
        read_key=record.read_key,
        started_at=datetime.fromtimestamp(runner_rows[0].registered_at, UTC)
        if runner_rows
        else None,
        updated_at=datetime.fromtimestamp(record.updated_at, UTC),
    )


def _best(
    db: Transaction, record: Row[Any], problem: Row[Any], placings: finals.FinalsResult
) -> Trial | None:
    if placings.finalists:
        return placings.finalists[0]
    if problem.best_trial not in (dropped := [each.number for each in placings.dropped]):
        return trials.find(db, record.uid, problem.best_trial)
    left = standings.leading(db, record, 0, 1, dropped)
    return trials.find(db, record.uid, left[0].number) if left else None


def _by_device(runner_rows: list[Row[Any]]) -> list[list[Row[Any]]]:
    """The runners that have held each device. The device that was taken last comes last."""
    holders: dict[str, list[Row[Any]]] = {}
    for runner in runner_rows:
        if runner.device:
            id = Device.model_validate_json(runner.device).id
            holders[id] = [*holders.pop(id, []), runner]
    return list(holders.values())


def _use(holders: list[Row[Any]]) -> DeviceUse:
    last = holders[-1]
    seen = Counter[str]()
    for each in holders:
        rest = each.timed_count - each.clean_count - each.disturbed_count
        seen.update(Clean=each.clean_count, Disturbed=each.disturbed_count, Unverified=rest)
    return DeviceUse(
        **dict(Device.model_validate_json(last.device)),
        node=last.node,
        pod=last.pod,
        trials=sum(each.trial_count for each in holders),
        by_verdict=dict(+seen),
        waiting_for_quiet=activity.is_waiting(last) or None,
        busy=activity.busy_share(activity.total_spent(holders)),
    )


def _mixed_versions(runner_rows: list[Row[Any]]) -> dict[str, list[str]]:
    seen: dict[str, dict[str, None]] = {}
    for text in dict.fromkeys(e.versions for e in runner_rows if e.versions and e.trial_count):
        for package, version in json.loads(text).items():
            seen.setdefault(package, {})[version] = None
    return {package: list(versions) for package, versions in seen.items() if len(versions) > 1}


def _packing(counts: list[Row[Any]]) -> Packing | None:
    if not any(row.packed for row in counts):
        return None
    # Pruned trials are short whatever their company, so only measured ones are compared.
    measured = {row.packed: row for row in counts if row.outcome == Outcome.MEASURED}
    cost = {packed: row.device_seconds / row.trial_count for packed, row in measured.items()}
    gain = round(cost[False] / cost[True], 2) if cost.get(False) and cost.get(True) else None
    return Packing(
        trials=measured[True].trial_count if True in measured else 0, throughput_gain=gain
    )


def _commonest_error(db: Transaction, uid: str) -> str | None:
    failed = [trial.finals or trial for trial in trials.page(db, uid, 0)]
    failed = [each for each in failed if each.value is None]
    if not failed:
        return None
    # Messages differ in their numbers, so the outcome decides first.
    [(outcome, count)] = Counter(trial.outcome for trial in failed).most_common(1)
    [(message, _)] = Counter(t.message for t in failed if t.outcome is outcome).most_common(1)
    advice = ". Make a new run on a quieter device, or with isolation.policy: Report."
    said = f"{outcome} ({count} of {len(failed)}): {message}"
    return said + advice if outcome is Outcome.DISTURBED else said
