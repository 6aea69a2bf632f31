"""`ttlSecondsAfterFinished`."""

from datetime import datetime

from isotune.schema.status import Status


def seconds_left(ttl: int | None, status: Status, now: datetime) -> float | None:
    """Until the run is to be deleted. None if it is to stay."""
    if ttl is None or status.completion_time is None:
        return None
    return ttl - (now - status.completion_time).total_seconds()
