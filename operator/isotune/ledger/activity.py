"""What a run's runners are doing, in more detail than its status has room for."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from isotune.ledger import stopping, time_totals
from isotune.protocol.messages import Stage
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Device

# The finals report nothing until each finalist, and the one to beat, has had this many turns.
_ROUNDS = 6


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
        spent=time_totals.total(holders) or TimeSpent(),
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
