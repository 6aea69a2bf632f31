"""While the ledger can't answer for a run, its status stays as it was, with one more condition."""

import asyncio
import contextlib
from datetime import UTC, datetime

from isotune.controller.api_server import ApiError, ApiServer
from isotune.controller.election import Election
from isotune.controller.objects import RunObject
from isotune.controller.watches import Watches
from isotune.results.status import Placement, outline
from isotune.schema.reasons import Cause, Reason
from isotune.schema.status import Condition, ConditionType, Status, Truth

_TELLING_SECONDS = 20


def is_open(run: RunObject) -> bool:
    return run.status is None or run.status.phase not in ("Succeeded", "Failed")


def has_trials(run: RunObject) -> bool:
    return run.status is not None and run.status.trials.total > 0


def may_be_stale(run: RunObject, status: Status) -> bool:
    """If so, it may say that a run has ended whose budget has since been raised."""
    stored = status.condition("Stored")
    unavailable = stored is not None and stored.reason == Reason.LedgerUnavailable.name
    return unavailable or status.observed_generation != run.generation


def frozen(run: RunObject, cause: Cause, now: datetime) -> Status:
    return _with(run, {"Stored": "False"}, cause, now)


def lost(run: RunObject, now: datetime) -> Status:
    """Of a run that the ledger no longer holds. One that has not ended can't go on by itself."""
    if not is_open(run):
        return frozen(run, Reason.NotInLedger(), now)
    truths: dict[ConditionType, Truth] = {
        "Scheduled": "False",
        "Reconciling": "False",
        "Stalled": "True",
        "Stored": "False",
    }
    status = _with(run, truths, Reason.NotInLedger(), now)
    return status.model_copy(update={"phase": "Pending", "observed_generation": run.generation})


def _with(
    run: RunObject, truths: dict[ConditionType, Truth], cause: Cause, now: datetime
) -> Status:
    status = run.status or outline(run.generation, Placement(0), None, now)
    conditions = {each.type: each for each in status.conditions}
    for type, truth in truths.items():
        before = conditions.get(type)
        since = before.last_transition_time if before and before.status == truth else now
        conditions[type] = Condition(
            type=type,
            status=truth,
            reason=cause.reason,
            message=cause.message,
            last_transition_time=since.replace(microsecond=0),
            observed_generation=run.generation,
        )
    return status.model_copy(update={"conditions": list(conditions.values())})


async def tell_runs(api: ApiServer, watches: Watches, election: Election, trouble: str) -> None:
    """For an operator that can't open its ledger, and so makes no passes."""
    cause = Reason.LedgerUnavailable(trouble)
    with contextlib.suppress(TimeoutError, ApiError):
        async with asyncio.timeout(_TELLING_SECONDS):
            if await election.is_led_by_another():
                return
            await watches.fill()
            for run in filter(is_open, watches.runs.all()):
                if (status := frozen(run, cause, datetime.now(UTC))) != run.status:
                    await api.replace_status(run.path, run.uid, status.to_json())
