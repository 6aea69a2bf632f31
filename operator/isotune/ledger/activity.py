"""What a run's runners are doing, in more detail than its status has room for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from isotune.ledger import stopping
from isotune.protocol.messages import Stage
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Device

# The finals report nothing until each finalist, and the one to beat, has had this many turns.
_ROUNDS = 6
# Centuries. Whatever runners say, their sum stays finite.
_MOST_SECONDS = 1e10


@dataclass(frozen=True)
class DeviceActivity:
    """Over all the runners of one run that have held the device."""

    device: Device
    node: str
    spent: TimeSpent
    timed: int
    disturbed: int
    throttled: int
    waiting: bool
    """Whether its runner waits for others to leave it."""
    megahertz: float | None
    celsius: float | None
    watts: float | None
    leased_until: float
    progressed_at: float


@dataclass(frozen=True)
class RunActivity:
    max_trials: int
    progressed_at: float | None
    """When a runner last started, or reported a trial."""
    allowance: float
    """The seconds that its time-outs allow until the next progress."""
    devices: list[DeviceActivity]


def of(
    record: Row[Any], stage: Stage, runner_rows: list[Row[Any]], by_device: list[list[Row[Any]]]
) -> RunActivity:
    limits = stopping.limits(record)
    turns = (record.finalist_count + 1) * _ROUNDS if stage is Stage.FINALS else 1
    return RunActivity(
        max_trials=limits.max_trials,
        progressed_at=max((each.progressed_at for each in runner_rows), default=None),
        allowance=limits.build_timeout + limits.isolation_timeout + turns * limits.timeout,
        devices=[_on_device(holders) for holders in by_device],
    )


def is_waiting(runner: Row[Any]) -> bool:
    return bool(runner.busy) and runner.leased_until is not None


def _on_device(holders: list[Row[Any]]) -> DeviceActivity:
    last = holders[-1]
    return DeviceActivity(
        device=Device.model_validate_json(last.device),
        node=last.node,
        spent=total_spent(holders) or TimeSpent(),
        timed=sum(each.timed_count for each in holders),
        disturbed=sum(each.disturbed_count for each in holders),
        throttled=sum(each.throttled_count for each in holders),
        waiting=is_waiting(last),
        megahertz=last.megahertz,
        celsius=last.celsius,
        watts=last.watts,
        leased_until=max(each.leased_until or 0 for each in holders),
        progressed_at=max(each.progressed_at for each in holders),
    )


def total_spent(runner_rows: Iterable[Row[Any]]) -> TimeSpent | None:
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
