"""When a run's search ends, and which stage comes next. `runs` stores the answers."""

import json
from typing import Any

from sqlalchemy import Row

from isotune.protocol.messages import Limits, Stage
from isotune.protocol.warning_codes import WarningCode
from isotune.schema.objective import Objective, is_better
from isotune.schema.reasons import Reason

HOPELESS_TRIALS = 50
"""With no `patience` given, a run in which nothing works ends after this many."""


def limits(record: Row[Any]) -> Limits:
    return Limits.model_validate_json(record.limits)


def objective(record: Row[Any]) -> Objective:
    return Objective.model_validate_json(record.objective)


def next_stage(record: Row[Any]) -> tuple[Stage, Reason | None]:
    """The stage that a changed record calls for, and the rule that has ended its search."""
    rules = limits(record)
    ending = _ending(record, rules)
    if record.failure:
        return Stage.FINISHED, ending
    if not ending:
        full = record.trial_count + record.open_claims >= rules.max_trials
        return Stage.DRAINING if record.exhausted or full else Stage.SEARCHING, None
    # Where every measured trial has been disqualified, pruned ones may be left.
    has_contenders = record.best_value is not None or record.lineup_count
    if record.finals_over or not (record.finalist_count or record.is_model) or not has_contenders:
        return Stage.FINISHED, ending
    # A trial in flight may belong in the finals, so here they are not dropped.
    return Stage.DRAINING if record.open_claims else Stage.FINALS, ending


def _ending(record: Row[Any], rules: Limits) -> Reason | None:
    best = record.best_value
    # Each problem starts with what is in use there, which says little of the rest of its space.
    opening = 0 if record.has_current is None else (1 + record.has_current) * record.problem_count
    patience = rules.patience or (HOPELESS_TRIALS if best is None else None)
    if rules.target is not None and not is_better(rules.target, best, objective(record).goal):
        return Reason.TargetReached
    if record.exhausted and not record.open_claims:
        gave_up = any(code == WarningCode.SEARCH_GAVE_UP for _, code in json.loads(record.warnings))
        return Reason.SearchGaveUp if gave_up else Reason.SpaceExhausted
    if record.trial_count >= rules.max_trials:
        return Reason.BudgetSpent
    if patience and record.trial_count - max(record.best_arrival, opening) >= patience:
        return Reason.PatienceSpent
    if rules.max_duration and record.active_seconds >= rules.max_duration:
        return Reason.TimeSpent
    return None
