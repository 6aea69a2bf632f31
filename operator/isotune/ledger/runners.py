"""Who works for a run, on which device, and under what lease."""

import json
import secrets
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue
from sqlalchemy import Row, bindparam, func, select

from isotune.ledger import candidates, models, provenance, runs, stopping, verdicts
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.tables import claims, finals, runners
from isotune.ledger.tables import runs as runs_table
from isotune.protocol.messages import (
    Admission,
    Announcement,
    Departure,
    Empty,
    Enlistment,
    Registration,
    Stage,
    Wait,
)
from isotune.protocol.provenance import listed
from isotune.protocol.warning_codes import MOST_WARNINGS, CodedWarning, WarningCode, foremost
from isotune.schema.reasons import Reason
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Device, Result

LEASE_SECONDS = 30
_LONGEST_WARNING = 1000
_LONGEST_SIGHTING = 600

_ONE = runners.c.run == bindparam("of"), runners.c.uid == bindparam("who")
_FIND = select(runners).where(*_ONE)
_UPDATE = runners.update().where(*_ONE)
_COUNT_TRIAL = _UPDATE.values(
    trial_count=runners.c.trial_count + 1,
    timed_count=runners.c.timed_count + bindparam("timed"),
    clean_count=runners.c.clean_count + bindparam("clean"),
    disturbed_count=runners.c.disturbed_count + bindparam("disturbed"),
    throttled_count=runners.c.throttled_count + bindparam("throttled"),
).returning(runners.c.device)
_HOLDERS = select(claims.c.runner).where(claims.c.run == bindparam("of"))
_DOUBTFUL = (
    select(runners.c.uid)
    .where(runners.c.run == bindparam("of"), runners.c.uid != bindparam("who"))
    .where(runners.c.leased_until > bindparam("now"))
    .where(runners.c.busy.is_not(None) | (runners.c.unproven & runners.c.uid.in_(_HOLDERS)))
    .limit(1)
)
_READINGS = {"megahertz": "clockMHz", "celsius": "celsius", "watts": "watts"}
_LARGEST_READING = 1e6


@dataclass(frozen=True)
class Identity:
    """What a token shows."""

    run: str
    runner: str
    """Its pod's UID, or a local process's own."""
    namespace: str = ""
    pod: str | None = None
    is_builder: bool = False


def enlist(db: Transaction, who: Identity, _: Empty) -> Enlistment:
    """For a builder pod, of which the ledger keeps no record."""
    record = runs.get(db, who.run)
    if record.namespace != who.namespace:
        raise Refused("the run is in another namespace")
    if not (key := record.build_key):
        key = secrets.token_urlsafe(32)
        runs.update(db, who.run, build_key=key, updated_at=record.updated_at)
    return Enlistment(definition=runs.definition(db, who.run), build_key=key)


def register(db: Transaction, who: Identity, _: Empty) -> Registration:
    enlistment, record = enlist(db, who, Empty()), runs.get(db, who.run)
    definition = enlistment.definition
    if not _find(db, who):
        earlier = db.sql.execute(select(func.count()).where(runners.c.run == who.run)).scalar_one()
        live = runners.c.run == who.run, runners.c.leased_until.is_not(None)
        taken = set(db.sql.scalars(select(runners.c.place).where(*live)))
        db.sql.execute(
            runners.insert().values(
                run=who.run,
                uid=who.runner,
                ordinal=earlier,
                place=min(set(range(len(taken) + 1)) - taken),
                pod=who.pod,
                registered_at=db.now,
                progressed_at=db.now,
                trial_count=0,
                timed_count=0,
                clean_count=0,
                disturbed_count=0,
                throttled_count=0,
                on_device="[]",
                gave_up=False,
                unproven=definition.waits_for_quiet,
            )
        )
    renew(db, who)
    runner = _registered(db, who)
    return Registration(
        run=who.run,
        ordinal=runner.ordinal,
        place=runner.place,
        definition=definition,
        limits=stopping.limits(record),
        stage=Stage(record.stage),
        build_key=enlistment.build_key,
        earlier=[candidates.for_warm_start(db, uid) for uid in runs.warm_start(db, who.run)],
    )


def announce(db: Transaction, who: Identity, announcement: Announcement) -> Admission:
    runner, record = _registered(db, who), runs.get(db, who.run)
    fixed, model = record.device_model, announcement.device.model
    if fixed is None:
        runs.update(db, who.run, device_model=model, checked_against=announcement.checked_against)
    elif fixed != model:
        raise Refused(
            f"this run's timings are from {fixed}, but this runner has {model}; "
            "keep its runners on one model, or start a new run"
        )
    working = select(runners.c.uid).where(
        runners.c.run == who.run, runners.c.device.is_not(None), runners.c.leased_until > db.now
    )
    is_alone = not db.sql.scalar(working.limit(1))
    if (ours := announcement.provenance) and runner.device is None:
        # Until something has been measured, a mended image may take a faulty one's place.
        theirs = None if is_alone and not record.trial_count else provenance.read(db, who.run)
        if theirs is None:
            provenance.write(db, who.run, ours)
        elif changes := ours.changes_since(theirs):
            return _refuse(db, who, announcement.node, changes)
    is_first = runner.device is None
    if is_first and announcement.problems and not models.adopt(db, who.run, announcement.problems):
        return _refuse(db, who, announcement.node, ["the model's subgraphs have changed"])
    warn(db, who.run, announcement.coded_warnings())
    if is_alone:
        runs.update(db, who.run, counted_until=db.now)
    update(
        db,
        who,
        device=announcement.device.model_dump_json(),
        node=announcement.node,
        versions=json.dumps(announcement.versions | (ours.versions() if ours else {})),
    )
    return Admission()


def _refuse(db: Transaction, who: Identity, node: str, changes: list[str]) -> Admission:
    """Not by raising `Refused`, which would undo the warning."""
    refusal = (
        f"A runner on {node} was refused, since its numbers would not compare with the run's: "
        f"{listed(changes)}. Give runners what the run began with, or start a new run."
    )
    warn(db, who.run, [CodedWarning(refusal, WarningCode.RUNNER_REFUSED)])
    release(db, who.run, [who.runner])
    return Admission(refusal=refusal)


def warn(db: Transaction, run: str, warnings: Iterable[CodedWarning]) -> None:
    """Adds those that the run doesn't have yet."""
    known = [CodedWarning(*each) for each in json.loads(runs.get(db, run).warnings)]
    new = [CodedWarning(each[:_LONGEST_WARNING], each.code) for each in warnings]
    if (kept := foremost([*known, *new], MOST_WARNINGS)) != known:
        runs.update(db, run, warnings=json.dumps([(each, each.code) for each in kept]))


def leave(db: Transaction, who: Identity, departure: Departure) -> Empty:
    runner = _registered(db, who)
    release(db, who.run, [who.runner])
    held = finals.update().where(finals.c.run == who.run, finals.c.runner == who.runner)
    db.sql.execute(held.values(runner=None))
    if departure.failure:
        runs.fail(db, who.run, departure.failure)
    if departure.busy is not None:
        seen = _what_it_saw(runner, departure.busy)
        update(db, who, busy=seen, gave_up=True)
        others = runners.c.run == who.run, runners.c.leased_until.is_not(None)
        if not db.sql.scalar(select(runners.c.uid).where(*others).limit(1)):
            runs.fail(db, who.run, Reason.DeviceNotExclusive(seen))
    return Empty()


def wait(db: Transaction, who: Identity, wait: Wait) -> Empty:
    runner = _registered(db, who)
    if not runner.gave_up:
        update(db, who, busy=None if wait.seen is None else _what_it_saw(runner, wait.seen))
    return Empty()


def another_may_give_up(db: Transaction, who: Identity) -> bool:
    return db.sql.scalar(_DOUBTFUL, {"of": who.run, "who": who.runner, "now": db.now}) is not None


def is_live(db: Transaction, run: str, uid: str) -> bool:
    query = select(runners.c.leased_until).where(runners.c.run == run, runners.c.uid == uid)
    return bool((db.sql.scalar(query) or 0) > db.now)


def _what_it_saw(runner: Row[Any], seen: str) -> str:
    where = Device.model_validate_json(runner.device).id if runner.device else "its device"
    return f"On {where}: {seen.strip().rstrip('.')}"[:_LONGEST_SIGHTING] + "."


def announced(db: Transaction, who: Identity) -> Row[Any]:
    runner = _registered(db, who)
    if runner.device is None:
        raise Refused("announce a device first")
    return runner


def count_trial(db: Transaction, who: Identity, result: Result) -> str:
    """Returns its device."""
    proven = {"unproven": False} if result.value is not None else {}
    news = {
        "progressed_at": db.now,
        **proven,
        **_counts(result),
        **_readings(result),
    }
    device = db.sql.scalar(_COUNT_TRIAL, {"of": who.run, "who": who.runner, **news})
    return str(device or announced(db, who).device)


def renew(db: Transaction, who: Identity, spent: TimeSpent | None = None) -> None:
    account = {"spent": spent.model_dump_json()} if spent else {}
    update(db, who, leased_until=db.now + LEASE_SECONDS, **account)


def time_counted(db: Transaction, record: Row[Any]) -> dict[str, float]:
    """Columns with the time since any runner was last heard from, unless all had gone quiet."""
    gap = db.now - record.counted_until
    active = record.active_seconds + (gap if 0 < gap <= LEASE_SECONDS else 0)
    return {"active_seconds": active, "counted_until": db.now}


def renew_all(db: Transaction) -> None:
    """For when the ledger starts: no runner could renew its lease while it was down."""
    leased = runners.update().where(runners.c.leased_until.is_not(None))
    db.sql.execute(leased.values(leased_until=db.now + LEASE_SECONDS))


def progress(db: Transaction) -> set[tuple[str, object]]:
    """Of each runner with a lease: its run, and values that change with all but a heartbeat."""
    own = runners.c.uid, runners.c.busy, runners.c.device.is_(None)
    query = select(runs_table.c.uid, runs_table.c.trial_count, runs_table.c.stage, *own)
    query = query.join(runners).where(runners.c.leased_until.is_not(None))
    return {(run, tuple(rest)) for run, *rest in db.sql.execute(query)}


def release(db: Transaction, run: str, which: Collection[str] | None = None) -> None:
    """Ends the leases of these runners, or of all, so that others may take their claims."""
    leases = runners.update().where(runners.c.run == run, runners.c.leased_until.is_not(None))
    if which is not None:
        leases = leases.where(runners.c.uid.in_(which))
    db.sql.execute(leases.values(leased_until=None))


def update(db: Transaction, who: Identity, **values: object) -> None:
    db.sql.execute(_UPDATE, {"of": who.run, "who": who.runner, **values})


def _find(db: Transaction, who: Identity) -> Row[Any] | None:
    return db.sql.execute(_FIND, {"of": who.run, "who": who.runner}).first()


def _registered(db: Transaction, who: Identity) -> Row[Any]:
    if runner := _find(db, who):
        return runner
    raise Refused("register first")


def _counts(result: Result) -> dict[str, int]:
    """What a trial adds to its runner's counts."""
    timed = verdicts.was_timed(result)
    evidence = result.isolation.evidence
    throttled = bool(evidence.get("clockReasons") or evidence.get("throttledSamples"))
    return {
        "timed": int(timed),
        "clean": int(timed and result.isolation.verdict == "Clean"),
        "disturbed": int(timed and result.isolation.verdict == "Disturbed"),
        "throttled": int(timed and throttled),
    }


def _readings(result: Result) -> dict[str, float]:
    """By column. Evidence is free-form, and a reading that it lacks keeps its earlier value."""
    evidence = result.isolation.evidence
    found = {column: _number(evidence.get(key)) for column, key in _READINGS.items()}
    return {column: value for column, value in found.items() if value is not None}


def _number(value: JsonValue) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < _LARGEST_READING else None
