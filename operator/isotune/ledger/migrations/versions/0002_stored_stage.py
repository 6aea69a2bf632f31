"""Stores each run's stage, the rule that ended its search, and the codes of its warnings.

Under revision 0001 the first two were derived on every read. Those rules are repeated here, so that
a later change to `stopping` can't change what an old ledger meant.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from isotune.protocol.warning_codes import code_from_old_text

revision = "0002"
down_revision = "0001"

_RUNS = "SELECT *, (SELECT count(*) FROM claims WHERE claims.run = runs.uid) AS claimed FROM runs"
_STORE = (
    "UPDATE runs SET stage = :stage, ended_by = :ended_by, warnings = :warnings WHERE uid = :uid"
)
_HOPELESS_TRIALS = 50


def upgrade() -> None:
    op.add_column("runs", sa.Column("stage", sa.Text, nullable=False, server_default="Searching"))
    sql = op.get_bind()
    for run in sql.execute(sa.text(_RUNS)).all():
        limits = json.loads(run.limits)
        ending = run.ended_by or _ending(run, limits)
        values = {"uid": run.uid, "stage": _stage(run, limits, ending), "ended_by": ending}
        warnings = [(text, code_from_old_text(text)) for text in json.loads(run.warnings)]
        sql.execute(sa.text(_STORE), values | {"warnings": json.dumps(warnings)})


def _ending(run: sa.Row[Any], limits: dict[str, Any]) -> str | None:
    best, target = run.best_value, limits.get("target")
    patience = limits.get("patience") or (_HOPELESS_TRIALS if best is None else None)
    sign = 1 if json.loads(run.objective)["goal"] == "minimize" else -1
    if target is not None and best is not None and sign * best <= sign * target:
        return "TargetReached"
    if run.exhausted and not run.claimed:
        return "SpaceExhausted"
    if run.trial_count >= limits["maxTrials"]:
        return "BudgetSpent"
    if patience and run.trial_count - run.best_arrival >= patience:
        return "PatienceSpent"
    if limits.get("maxDuration") and run.active_seconds >= limits["maxDuration"]:
        return "TimeSpent"
    return None


def _stage(run: sa.Row[Any], limits: dict[str, Any], ending: str | None) -> str:
    if run.failure or run.ended_by:
        return "Finished"
    if not ending:
        full = run.trial_count + run.claimed >= limits["maxTrials"]
        return "Draining" if run.exhausted or full else "Searching"
    if run.finals_over or not run.finalist_count or run.best_trial is None:
        return "Finished"
    return "Draining" if run.claimed else "Finals"
