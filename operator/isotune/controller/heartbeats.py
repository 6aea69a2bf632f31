"""Each heartbeat moves a run's account of its time. That alone is not worth a write of status."""

from typing import Any

from isotune.schema.status import Status

REFRESH_SECONDS = 10
"""A heartbeat brings no pass, so during a long trial the metrics need one this often."""

_ACCOUNT: dict[str, Any] = {
    "time_spent": True,
    "device_busy": True,
    "advice": True,
    "devices": {"__all__": {"busy"}},
}


def is_news(status: Status, written: Status | None) -> bool:
    """Once its runners have been let go, their last accounts are news, and no more will come."""
    if written is None or status == written or status.phase not in ("Pending", "Running"):
        return status != written
    return status.model_dump(exclude=_ACCOUNT) != written.model_dump(exclude=_ACCOUNT)
