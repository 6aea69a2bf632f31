"""Shares a run's budget among its runners, with no candidate twice."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any

from sqlalchemy import Row, bindparam, select, union

from isotune.ledger import candidates, finals, runners, runs, standings, stopping, tables
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.runners import Identity
from isotune.ledger.tables import claims
from isotune.protocol.messages import ClaimReply, ClaimRequest, Stage
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.trial import Candidate

_MOST_PENDING = 256
_LONGEST_KEPT = 8192
_BY_NUMBER = attrgetter("number")
_GAVE_UP = CodedWarning(
    "The search could not list its space, and sampling found no more, so some may be untried.",
    WarningCode.SEARCH_GAVE_UP,
)

_OPEN = select(claims.c.candidate).where(claims.c.run == bindparam("of"))
_HELD = _OPEN.where(claims.c.runner == bindparam("who"))
_PENDING = _OPEN.limit(_MOST_PENDING)
_GRANT = claims.insert()
_TAKEN = union(
    *(
        select(table.c.key).where(
            table.c.run == bindparam("of"), table.c.key.in_(bindparam("keys", expanding=True))
        )
        for table in (claims, tables.trials)
    )
)
_LAPSED = select(tables.runners.c.uid).where(
    tables.runners.c.run == bindparam("of"),
    tables.runners.c.leased_until.is_(None) | (tables.runners.c.leased_until <= bindparam("now")),
)
_ORPHANED = claims.c.run == bindparam("of"), claims.c.runner.in_(_LAPSED)
_ORPHANS = select(claims.c.candidate).where(*_ORPHANED).limit(bindparam("most"))
_DROP_ORPHANS = claims.delete().where(*_ORPHANED)


def claim(db: Transaction, who: Identity, request: ClaimRequest) -> ClaimReply:
    runners.announced(db, who)
    runners.renew(db, who, request.spent)
    record = runs.get(db, who.run)
    if _searches(record):
        is_last = {"exhausted": True} if request.exhausted and not request.offers else {}
        if is_last and request.gave_up:
            runners.warn(db, who.run, [_GAVE_UP])
        record = runs.update(db, who.run, **runners.time_counted(db, record), **is_last)

    if any(each.problem_number >= record.problem_count for each in request.offers):
        raise Refused("the run has no such problem")
    limits = stopping.limits(record)
    remainder = max(0, limits.max_trials - record.trial_count)
    held = _held(db, who)
    taken = _taken(db, who.run, [offer.key for offer in request.offers])

    if searching := _searches(record):
        share = min(request.window, math.ceil(remainder / limits.runners))
        held += _adopt(db, who, share - len(held))
        room = 0 if record.exhausted else min(share - len(held), remainder - record.open_claims)
        new = {offer.key: offer for offer in request.offers if offer.key not in taken}
        if granted := _grant(db, who, islice(new.values(), max(0, room)), record.claim_count):
            held += granted
            count = record.claim_count + sum(not each.baseline for each in granted)
            record = runs.update(db, who.run, claim_count=count)
    elif record.stage == Stage.DRAINING:
        if remainder:
            held += _adopt(db, who, min(request.window, remainder) - len(held))
        elif db.sql.execute(_DROP_ORPHANS, {"of": who.run, "now": db.now}).rowcount:
            # They were granted under a larger budget, and trying them would overspend this one.
            record = runs.update(db, who.run)

    unclaimed = max(0, remainder - record.open_claims) if searching and not record.exhausted else 0
    disqualified = standings.disqualified_keys(db, record)
    return ClaimReply(
        stage=Stage(record.stage),
        limits=limits,
        held=held,
        pending=_pending(db, who.run) if request.wants_pending else [],
        duplicates=sorted(taken - {candidate.key for candidate in held}),
        unclaimed=unclaimed,
        observations=candidates.observations(db, who.run, request.cursor, disqualified),
        disqualified=disqualified,
        lineup=finals.claim(db, who) if record.stage == Stage.FINALS else None,
        stand_by=runners.another_may_give_up(db, who),
    )


def _searches(record: Row[Any]) -> bool:
    return not (record.stage == Stage.FINISHED or record.ended_by)


def _grant(
    db: Transaction, who: Identity, offers: Iterable[Candidate], count: int
) -> list[Candidate]:
    granted = []
    for offer in offers:
        count += not offer.baseline
        given = {"number": -offer.problem_number if offer.baseline else count, "suspect": False}
        granted.append(offer.model_copy(update=given))
    if granted:
        ours = {"run": who.run, "runner": who.runner}
        rows = [ours | {"key": each.key, "candidate": each.model_dump_json()} for each in granted]
        db.sql.execute(_GRANT, rows)
    return granted


def _held(db: Transaction, who: Identity) -> list[Candidate]:
    texts = db.sql.scalars(_HELD, {"of": who.run, "who": who.runner})
    return sorted(map(Candidate.model_validate_json, texts), key=_BY_NUMBER)


def _pending(db: Transaction, run: str) -> list[Candidate]:
    texts = db.sql.scalars(_PENDING, {"of": run}).all()
    found = [(_recent if len(text) < _LONGEST_KEPT else _without_recipe)(text) for text in texts]
    return sorted((each for each in found if not each.baseline), key=_BY_NUMBER)


def _without_recipe(text: str) -> Candidate:
    return Candidate.model_validate_json(text).model_copy(update={"recipe": ""})


# Every runner is told of the same open claims.
_recent = lru_cache(2048)(_without_recipe)


def _taken(db: Transaction, run: str, keys: list[str]) -> set[str]:
    return set(db.sql.scalars(_TAKEN, {"of": run, "keys": keys})) if keys else set()


def _adopt(db: Transaction, who: Identity, most: int) -> list[Candidate]:
    """Takes over claims whose runner's lease has ended."""
    if most <= 0:
        return []
    orphans = db.sql.scalars(_ORPHANS, {"of": who.run, "now": db.now, "most": most})
    adopted = [Candidate.model_validate_json(text) for text in orphans]
    if keys := [candidate.key for candidate in adopted]:
        chosen = claims.update().where(claims.c.run == who.run, claims.c.key.in_(keys))
        db.sql.execute(chosen.values(runner=who.runner))
    return adopted
