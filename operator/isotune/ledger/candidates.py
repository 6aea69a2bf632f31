"""Reads back the candidates that were tried, with the recipes that trials leave out."""

from collections.abc import Iterator

from sqlalchemy import select

from isotune.ledger.database import Ledger, Transaction
from isotune.ledger.tables import trials
from isotune.schema.trial import Candidate

_PAGE = 200
_PAGE_CHARACTERS = 2 * 2**20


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
