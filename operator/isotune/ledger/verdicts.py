"""Counts what the guard saw, so that a summary need not read every trial."""

from dataclasses import dataclass

from sqlalchemy import bindparam, select

from isotune.ledger.database import Transaction
from isotune.ledger.tables import verdicts
from isotune.schema.trial import Outcome, Result

_LONGEST_REASON = 500
_ONE_MORE = (
    verdicts.update()
    .filter_by(run=bindparam("of"), verdict=bindparam("kind"), counted=bindparam("counts"))
    .values(
        trial_count=verdicts.c.trial_count + 1,
        dropped_samples=verdicts.c.dropped_samples + bindparam("dropped"),
    )
)


@dataclass(frozen=True)
class VerdictCount:
    verdict: str
    counted: bool
    """False for timings that lost their value to a disturbance."""
    count: int
    dropped_samples: int
    reason: str
    seen: str
    """The latest reason that was given, and the latest cause of a dropped sample."""


def was_timed(result: Result) -> bool:
    has_timing = result.value is not None or result.outcome is Outcome.DISTURBED
    return has_timing and result.same_as is None


def of(result: Result) -> VerdictCount | None:
    """None for a candidate that failed, of whose timing there is nothing to say."""
    if not was_timed(result):
        return None
    isolation = result.isolation
    reason, seen = (text[:_LONGEST_REASON] for text in (isolation.reason, isolation.seen))
    return VerdictCount(
        isolation.verdict, result.value is not None, 1, isolation.dropped, reason, seen
    )


def tally(db: Transaction, run: str, result: Result) -> None:
    if (one := of(result)) is None:
        return
    more = {"of": run, "kind": one.verdict, "counts": one.counted, "dropped": one.dropped_samples}
    said = {column: text for column, text in (("reason", one.reason), ("seen", one.seen)) if text}
    if not db.sql.execute(_ONE_MORE, more | said).rowcount:
        key = {"run": run, "verdict": one.verdict, "counted": one.counted}
        first = {"trial_count": 1, "dropped_samples": one.dropped_samples}
        db.sql.execute(verdicts.insert().values(**key, **first, reason=one.reason, seen=one.seen))


def read(db: Transaction, run: str) -> list[VerdictCount]:
    query = select(verdicts).where(verdicts.c.run == run)
    return [
        VerdictCount(
            row.verdict, row.counted, row.trial_count, row.dropped_samples, row.reason, row.seen
        )
        for row in db.sql.execute(query.order_by(verdicts.c.verdict, verdicts.c.counted))
    ]
