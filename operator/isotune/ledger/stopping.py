"""When a run has ended, as a pure function of its record."""

from typing import Any

from sqlalchemy import Row

from isotune.protocol.messages import Limits, Stage
from isotune.schema.objective import Objective, is_better
from isotune.schema.reasons import Reason

HOPELESS_TRIALS = 50
"""With no `patience` given, a run in which nothing works ends after this many."""


def limits(record: Row[Any]) -> Limits:
    return Limits.model_validate_json(record.limits)


def objective(record: Row[Any]) -> Objective:
    return Objective.model_validate_json(record.objective)


def ending(record: Row[Any], claimed: int) -> Reason | None:
    """Which rule ends the search, if any does."""
    if record.ended_by:
        return Reason[record.ended_by]
    rules, best = limits(record), record.best_value
    patience = rules.patience or (HOPELESS_TRIALS if best is None else None)
    if rules.target is not None and not is_better(rules.target, best, objective(record).goal):
        return Reason.TargetReached
    if record.exhausted and not claimed:
        return Reason.SpaceExhausted
    if record.trial_count >= rules.max_trials:
        return Reason.BudgetSpent
    if patience and record.trial_count - record.best_arrival >= patience:
        return Reason.PatienceSpent
    if rules.max_duration and record.active_seconds >= rules.max_duration:
        return Reason.TimeSpent
    return None


def stage(record: Row[Any], claimed: int) -> Stage:
    if record.failure or record.ended_by:
        return Stage.FINISHED
    if ending(record, claimed):
        if record.finals_over or not record.finalist_count or record.best_trial is None:
            return Stage.FINISHED
        # A trial in flight may belong in the finals, so here they are not dropped.
        return Stage.DRAINING if claimed else Stage.FINALS
    full = record.trial_count + claimed >= limits(record).max_trials
    return Stage.DRAINING if record.exhausted or full else Stage.SEARCHING
