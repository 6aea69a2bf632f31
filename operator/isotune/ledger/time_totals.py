"""Adds up the accounts that runners give of their time."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Row

from isotune.schema.time_spent import TimeSpent

# Centuries. Whatever runners say, their sum stays finite.
_MOST_SECONDS = 1e10


def total(runner_rows: Iterable[Row[Any]]) -> TimeSpent | None:
    """None until one of these runners has given an account."""
    accounts = [
        dict(TimeSpent.model_validate_json(each.spent)) for each in runner_rows if each.spent
    ]
    if not accounts:
        return None
    return TimeSpent(
        **{
            field: round(min(sum(each[field] for each in accounts), _MOST_SECONDS), 3)
            for field in TimeSpent.model_fields
        }
    )


def busy_share(spent: TimeSpent | None) -> float | None:
    return round(min(spent.timing / spent.total, 1), 3) if spent and spent.total else None
