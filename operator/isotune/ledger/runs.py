"""A run's record: made once, then kept in step with its spec."""

import json
import secrets
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, bindparam, func, select

from isotune.ledger import stopping
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.tables import claims, finals, manifests, runners, runs, standings
from isotune.protocol.messages import Definition, Limits, Stage
from isotune.schema.model import FieldError
from isotune.schema.reasons import Cause
from isotune.schema.run import TuningRun
from isotune.schema.spec import Spec

# Building a statement costs more than running it, so those that each trial needs are built once.
_FIND = select(runs).where(runs.c.uid == bindparam("which"))
_UPDATE = runs.update().where(runs.c.uid == bindparam("which"))
_UPDATED = _UPDATE.returning(runs)
_COUNT_TRIAL = _UPDATE.values(trial_count=runs.c.trial_count + 1).returning(
    runs.c.trial_count, runs.c.best_value, runs.c.objective
)
_OPEN_CLAIMS = select(func.count()).where(claims.c.run == bindparam("which"))


class NoEarlierRun(FieldError):
    def __init__(self, field: str, title: str) -> None:
        super().__init__(field, f"there is no earlier run {title} here; see isotune list")
        self.name = title.partition("@")[0]


@dataclass(frozen=True)
class RunEntry:
    uid: str
    name: str


def create(db: Transaction, run: TuningRun, definition: Definition) -> None:
    """Does nothing if the run is known: the first definition stands."""
    uid = run.metadata.uid or ""
    if find(db, uid):
        return
    earlier = [_earlier(db, run, *each) for each in enumerate(definition.warm_start)]
    db.sql.execute(
        runs.insert().values(
            uid=uid,
            namespace=run.metadata.namespace or "",
            name=run.metadata.name,
            generation=run.metadata.generation,
            limits=Limits.of(run.spec).model_dump_json(),
            read_key=secrets.token_urlsafe(24),
            created_at=db.now,
            updated_at=db.now,
            objective=definition.objective.model_dump_json(),
            is_timed=definition.is_timed,
            warnings="[]",
            active_seconds=0,
            trial_count=0,
            claim_count=0,
            best_arrival=0,
            exhausted=False,
            finalist_count=definition.finalists,
            lineup_count=0,
            finals_over=False,
        )
    )
    db.sql.execute(
        manifests.insert().values(
            run=uid,
            resource=_stored(run),
            definition=definition.model_dump_json(),
            warm_start=json.dumps(earlier),
        )
    )


def revise(db: Transaction, run: TuningRun) -> None:
    """Takes the limits of a newer generation of the spec, which gives a failed run another try."""
    record = get(db, run.metadata.uid or "")
    if (run.metadata.generation or 0) <= record.generation:
        return
    before, had_finished = resource(db, record.uid).spec, stage(db, record.uid) is Stage.FINISHED
    db.sql.execute(
        manifests.update().where(manifests.c.run == record.uid).values(resource=_stored(run))
    )
    row = runs.update().where(runs.c.uid == record.uid)
    limits = Limits.of(run.spec).model_dump_json()
    db.sql.execute(row.values(generation=run.metadata.generation, limits=limits))
    if _only_puts_away(before, run.spec):
        return
    db.sql.execute(row.values(failure=None, ended_by=None))
    given_up = runners.update().where(runners.c.run == record.uid, runners.c.gave_up)
    db.sql.execute(given_up.values(gave_up=False, busy=None))
    if not stopping.ending(get(db, record.uid), open_claims(db, record.uid)):
        _void_finals(db, record.uid)
    # For a run that stays finished, `updated_at` is when it ended, and its TTL counts from that.
    if not (had_finished and stage(db, record.uid) is Stage.FINISHED):
        update(db, record.uid)


def _only_puts_away(before: Spec, after: Spec) -> bool:
    """Nobody who suspends a failed run, or gives it a TTL, means to start it again."""
    same = {
        "ttl_seconds_after_finished": before.ttl_seconds_after_finished,
        "suspend": after.suspend and before.suspend,
    }
    return after != before and after.model_copy(update=same) == before


def _void_finals(db: Transaction, uid: str) -> None:
    for table in (finals, standings):
        db.sql.execute(table.delete().where(table.c.run == uid))
    update(db, uid, finals_over=False)


def fail(db: Transaction, uid: str, cause: Cause) -> None:
    """Ends a run that has work left."""
    if stage(db, uid) is not Stage.FINISHED:
        update(db, uid, failure=cause.model_dump_json())


def find(db: Transaction, uid: str) -> Row[Any] | None:
    return db.sql.execute(_FIND, {"which": uid}).first()


def get(db: Transaction, uid: str) -> Row[Any]:
    if record := find(db, uid):
        return record
    raise Refused("there is no such run")


def update(db: Transaction, uid: str, **values: object) -> None:
    db.sql.execute(_UPDATE, {"which": uid, "updated_at": db.now, **values})


def count_trial(db: Transaction, uid: str) -> tuple[int, float | None, str]:
    """Returns the new count, the best value before this trial, and the objective."""
    count, best, objective = db.sql.execute(
        _COUNT_TRIAL, {"which": uid, "updated_at": db.now}
    ).one()
    return count, best, objective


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


def open_claims(db: Transaction, uid: str) -> int:
    return db.sql.execute(_OPEN_CLAIMS, {"which": uid}).scalar_one()


def updated(db: Transaction, uid: str, **values: object) -> Row[Any]:
    """As `update`, and gives the new record."""
    return db.sql.execute(_UPDATED, {"which": uid, "updated_at": db.now, **values}).one()


def stage(db: Transaction, uid: str) -> Stage:
    return stopping.stage(get(db, uid), open_claims(db, uid))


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


def _stored(run: TuningRun) -> str:
    return run.model_dump_json(exclude={"status"}, exclude_none=True)
