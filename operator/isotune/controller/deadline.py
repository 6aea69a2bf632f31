"""`activeDeadlineSeconds`. As on a Job, the clock starts again when a run is resumed."""

from datetime import datetime

from isotune.results.status import Placement, outline
from isotune.schema.reasons import Reason
from isotune.schema.run import TuningRun
from isotune.schema.status import Status


def status_so_far(run: TuningRun, written: Status | None) -> Status | None:
    """A run that the operator has not seen yet has been waiting ever since it was made."""
    made = run.metadata.creation_timestamp
    if (written and written.conditions) or made is None or run.metadata.generation != 1:
        return written
    return outline(1, Placement(0), None, made)


def seconds_left(run: TuningRun, status: Status | None, now: datetime) -> float | None:
    """None if no clock is running."""
    allowed = run.spec.active_deadline_seconds
    if allowed is None or run.spec.suspend:
        return None
    failed = status and status.condition("Failed")
    current = failed and failed.observed_generation == run.metadata.generation
    if failed and current and failed.reason == Reason.DeadlineExceeded.name:
        # Only its status remembers this of a run that never reached the ledger.
        return 0
    active = status and status.condition("Reconciling")
    since = active.last_transition_time if active and active.status == "True" else now
    return allowed - (now - since).total_seconds()
