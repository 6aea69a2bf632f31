"""A run's record: made once, then kept in step with its spec."""

import json
import math
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, func, select

from isotune.ledger import problems, quota, rows, standings, stopping
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.tables import claims, finals, manifests, runners, runs
from isotune.protocol.messages import Definition, Limits, Stage
from isotune.schema.model import FieldError
from isotune.schema.reasons import Cause
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec
from isotune.schema.trial import Candidate, Result

# Building a statement costs more than running it, so those that each trial needs are built once.
_OPEN_CLAIMS = select(func.count()).where(claims.c.run == bindparam("which")).label("open_claims")
_FIND = select(runs, _OPEN_CLAIMS).where(runs.c.uid == bindparam("which"))
_UPDATE = runs.update().where(runs.c.uid == bindparam("which")).returning(runs, _OPEN_CLAIMS)
_COUNT_TRIAL = _UPDATE.values(
    trial_count=runs.c.trial_count + 1, trial_bytes=runs.c.trial_bytes + bindparam("size")
)


class NoEarlierRun(FieldError):
    def __init__(self, field: str, title: str) -> None:
        super().__init__(field, f"there is no earlier run {title} here; see isotune list")
        self.name = title.partition("@")[0]


@dataclass(frozen=True)
class RunEntry:
    uid: str
    name: str


def create(db: Transaction, run: TuningRun, definition: Definition, most: float = math.inf) -> None:
    """Does nothing if the run is known: the first definition stands.

    Raises `OverQuota` if its namespace would then have stored over `most` bytes.
    """
    uid = run.metadata.uid or ""
    if find(db, uid):
        return
    earlier = [_earlier(db, run, *each) for each in enumerate(definition.warm_start)]
    kept, defined = stored(run), definition.model_dump_json()
    size = len(kept.encode()) + len(defined.encode())
    if most < math.inf and quota.used(db, run.metadata.namespace or "") + size > most:
        raise quota.OverQuota
    quota.charge(db, run.metadata.namespace or "", size)
    given = run.spec.problems
    record = {
        "manifest_bytes": size,
        "uid": uid,
        "namespace": run.metadata.namespace or "",
        "name": run.metadata.name,
        "generation": run.metadata.generation,
        "limits": Limits.of(run.spec, definition.problem_count).model_dump_json(),
        "read_key": secrets.token_urlsafe(24),
        "created_at": db.now,
        "updated_at": db.now,
        "objective": definition.objective.model_dump_json(),
        "is_timed": definition.is_timed,
        "warnings": "[]",
        "active_seconds": 0,
        "trial_count": 0,
        "claim_count": 0,
        "best_arrival": 0,
        "exhausted": False,
        "finalist_count": definition.finalists,
        "lineup_count": 0,
        "finals_over": False,
        "stage": Stage.SEARCHING.value,
        "problem_count": definition.problem_count,
        "has_current": bool(given.current) if given else None,
        "max_configurations": given and given.max_configurations,
    }
    db.sql.execute(runs.insert(), record)
    problems.create(db, uid, definition.problems)
    texts = {"resource": kept, "definition": defined, "warm_start": json.dumps(earlier)}
    db.sql.execute(manifests.insert(), {"run": uid, **texts})


def revise(db: Transaction, run: TuningRun) -> None:
    """Takes the limits of a newer generation of the spec, which gives a failed run another try."""
    record = get(db, run.metadata.uid or "")
    if (run.metadata.generation or 0) <= record.generation:
        return
    uid, earlier, kept = record.uid, resource(db, record.uid), stored(run)
    before, growth = earlier.spec, len(kept.encode()) - len(stored(earlier).encode())
    db.sql.execute(manifests.update().where(manifests.c.run == uid).values(resource=kept))
    quota.charge(db, record.namespace, growth)
    revised = {
        "manifest_bytes": record.manifest_bytes + growth,
        "generation": run.metadata.generation,
        "limits": Limits.of(run.spec, record.problem_count).model_dump_json(),
    }
    if _only_puts_away(before, run.spec):
        update(db, uid, **revised, updated_at=record.updated_at)
        return
    given_up = runners.update().where(runners.c.run == uid, runners.c.gave_up)
    db.sql.execute(given_up.values(gave_up=False, busy=None))
    best = problems.rank_again(db, record, 0) if record.has_current is None else {}
    reopened = update(db, uid, **revised, **best, failure=None, stage=Stage.SEARCHING.value)
    if not reopened.ended_by:
        void_finals(db, uid)
    elif record.stage == reopened.stage == Stage.FINISHED:
        # For a run that stays finished, `updated_at` is when it ended, which its TTL counts from.
        update(db, uid, updated_at=record.updated_at)


def _only_puts_away(before: Spec, after: Spec) -> bool:
    """Nobody who suspends a failed run, or gives it a TTL, means to start it again."""
    same = {
        "ttl_seconds_after_finished": before.ttl_seconds_after_finished,
        "suspend": after.suspend and before.suspend,
    }
    return after != before and after.model_copy(update=same) == before


def void_finals(db: Transaction, uid: str) -> None:
    db.sql.execute(finals.delete().where(finals.c.run == uid))
    standings.void(db, uid)
    problems.forget_winners(db, get(db, uid))
    update(db, uid, finals_over=False, cover=None, model=None)


def fail(db: Transaction, uid: str, cause: Cause) -> None:
    """Ends a run that has work left."""
    if stage(db, uid) is not Stage.FINISHED:
        update(db, uid, failure=cause.model_dump_json())


def find(db: Transaction, uid: str) -> Row[Any] | None:
    """A run's record is its row, and the number of its `open_claims`."""
    return db.sql.execute(_FIND, {"which": uid}).first()


def get(db: Transaction, uid: str) -> Row[Any]:
    if record := find(db, uid):
        return record
    raise Refused("there is no such run")


def update(db: Transaction, uid: str, **values: object) -> Row[Any]:
    """Changes a run's record, and returns it. Call it also after opening or closing claims."""
    changed = db.sql.execute(_UPDATE, {"which": uid, "updated_at": db.now, **values}).one()
    return _advance(db, changed)


def count_trial(db: Transaction, uid: str, size: int) -> Row[Any]:
    """The record's `trial_count` is the trial's place in the order of arrival."""
    record = db.sql.execute(_COUNT_TRIAL, {"which": uid, "size": size, "updated_at": db.now}).one()
    quota.charge(db, record.namespace, size)
    return record


def note_trial(db: Transaction, record: Row[Any], candidate: Candidate, result: Result) -> None:
    """Of a trial that has been counted and stored."""
    if problems.note(db, record, candidate, result):
        update(db, record.uid, best_value=result.value, best_arrival=record.trial_count)
    else:
        _advance(db, record)
    if record.stage == Stage.FINISHED and record.max_configurations:
        rows.choose_cover(db, record)


def _advance(db: Transaction, record: Row[Any]) -> Row[Any]:
    """Moves a run whose record has changed to the stage that follows.

    A finished run stays so, whatever is reported late, until `revise` starts it again.
    """
    if record.stage == Stage.FINISHED:
        return record
    stage, ending = stopping.next_stage(record)
    ended_by = ending.name if ending else None
    if (record.stage, record.ended_by) == (stage, ended_by):
        return record
    if stage is Stage.FINISHED and record.max_configurations:
        rows.choose_cover(db, record)
    moved = {"which": record.uid, "stage": stage.value, "ended_by": ended_by}
    return db.sql.execute(_UPDATE, moved).one()


def entries(db: Transaction) -> list[RunEntry]:
    """Every run, oldest first."""
    rows = db.sql.execute(select(runs.c.uid, runs.c.name).order_by(runs.c.created_at))
    return [RunEntry(row.uid, row.name) for row in rows]


def resource(db: Transaction, uid: str) -> TuningRun:
    query = select(manifests.c.resource).where(manifests.c.run == uid)
    return TuningRun.model_validate_json(db.sql.execute(query).scalar_one())


def definition(db: Transaction, uid: str) -> Definition:
    query = select(manifests.c.definition).where(manifests.c.run == uid)
    return Definition.model_validate_json(db.sql.execute(query).scalar_one())


def stage(db: Transaction, uid: str) -> Stage:
    return Stage(get(db, uid).stage)


def warm_start(db: Transaction, uid: str) -> list[str]:
    """The UIDs of the runs that it learns from."""
    query = select(manifests.c.warm_start).where(manifests.c.run == uid)
    return list(json.loads(db.sql.execute(query).scalar_one()))


def _earlier(db: Transaction, run: TuningRun, place: int, title: str) -> str:
    """`NAME` is the latest run of that name in the same namespace, and `NAME@1` the first."""
    name, _, number = title.partition("@")
    same = select(runs).where(
        runs.c.namespace == (run.metadata.namespace or ""), runs.c.name == name
    )
    found = list(db.sql.execute(same.order_by(runs.c.created_at)))
    if number:
        found = [record for count, record in enumerate(found, 1) if str(count) == number]
    field, ours = f"spec.search.warmStart[{place}]", run.spec.objective
    if not found:
        raise NoEarlierRun(field, title)
    theirs = stopping.objective(found[-1])
    if (theirs.metric, theirs.goal) != (ours.metric, ours.goal):
        raise FieldError(field, f"{title} had another objective, to {theirs.goal} {theirs.metric}")
    return str(found[-1].uid)


def stored(run: TuningRun) -> str:
    return run.model_dump_json(exclude={"status"}, exclude_none=True)
