"""Reads back the candidates that were tried, with their recipes: for exports, and for searches."""

import json
from collections.abc import Collection, Iterator

from sqlalchemy import bindparam, select

from isotune.ledger import runs, standings
from isotune.ledger.database import Ledger, Transaction
from isotune.ledger.tables import trials
from isotune.protocol.messages import MOST_OBSERVATIONS, Observation
from isotune.schema.trial import Candidate, Parameters

_PAGE = 200
_PAGE_CHARACTERS = 2 * 2**20
_MOST_FOR_A_WARM_START = 5000
_AFTER = (
    select(trials.c.arrival, trials.c.key, trials.c.candidate, trials.c.value, trials.c.curve)
    .where(trials.c.run == bindparam("of"), trials.c.arrival > bindparam("cursor"))
    .order_by(trials.c.arrival)
    .limit(bindparam("most"))
)


def page(db: Transaction, run: str, after: int) -> list[Candidate]:
    """Shorter where recipes are large, so that a page costs little memory."""
    query = select(trials.c.candidate).where(trials.c.run == run, trials.c.number > after)
    query = query.order_by(trials.c.number).limit(_PAGE).execution_options(yield_per=20)
    found, size = [], 0
    with db.sql.execute(query) as rows:
        for row in rows:
            found.append(Candidate.model_validate_json(row.candidate))
            if (size := size + len(row.candidate)) > _PAGE_CHARACTERS:
                break
    return found


def read(ledger: Ledger, run: str, after: int = 0) -> Iterator[Candidate]:
    """All after a trial's number, with one short transaction for each page."""
    while found := ledger.do(page, run, after):
        yield from found
        after = found[-1].number


def observations(
    db: Transaction,
    run: str,
    cursor: int,
    disqualified: Collection[str],
    most: int = MOST_OBSERVATIONS,
) -> list[Observation]:
    """A trial whose key is among the `disqualified` is told as a failure."""
    return [
        Observation(
            arrival=row.arrival,
            candidate=Candidate.model_validate_json(row.candidate),
            value=None if row.key in disqualified else row.value,
            curve=json.loads(row.curve),
        )
        for row in db.sql.execute(_AFTER, {"of": run, "cursor": cursor, "most": most})
    ]


def for_warm_start(db: Transaction, run: str) -> list[tuple[Parameters, float | None]]:
    disqualified = standings.disqualified_keys(db, runs.get(db, run))
    return [
        (each.candidate.values, each.value)
        for each in observations(db, run, 0, disqualified, _MOST_FOR_A_WARM_START)
    ]
