"""Trials, as much of them as a search needs."""

import json

from sqlalchemy import bindparam, select

from isotune.ledger.database import Transaction
from isotune.ledger.tables import trials
from isotune.protocol.messages import Observation
from isotune.schema.trial import Candidate, Parameters

_PAGE = 500
_MOST_OBSERVATIONS = 5000
_AFTER = (
    select(trials.c.arrival, trials.c.candidate, trials.c.value, trials.c.curve)
    .where(trials.c.run == bindparam("of"), trials.c.arrival > bindparam("cursor"))
    .order_by(trials.c.arrival)
    .limit(bindparam("most"))
)


def after(db: Transaction, run: str, cursor: int, most: int = _PAGE) -> list[Observation]:
    return [
        Observation(
            arrival=row.arrival,
            candidate=Candidate.model_validate_json(row.candidate),
            value=row.value,
            curve=json.loads(row.curve),
        )
        for row in db.sql.execute(_AFTER, {"of": run, "cursor": cursor, "most": most})
    ]


def for_warm_start(db: Transaction, run: str) -> list[tuple[Parameters, float | None]]:
    """For a warm start."""
    return [
        (each.candidate.parameters, each.value) for each in after(db, run, 0, _MOST_OBSERVATIONS)
    ]
