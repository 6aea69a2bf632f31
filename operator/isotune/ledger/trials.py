"""Records each trial once, and reads trials back in order."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Row, Select, bindparam, select

from isotune.ledger import runners, runs, standings, stopping, tables, verdicts
from isotune.ledger.database import Ledger, Refused, Transaction
from isotune.ledger.runners import Identity
from isotune.ledger.tables import claims, tallies, trials
from isotune.protocol.messages import Receipt, Report
from isotune.schema.trial import Candidate, Device, Final, Outcome, Result, Trial

_PAGE = 500
_PAGE_CHARACTERS = 4 * 2**20
# A trial that had company for a twentieth of its time or less counts as having run alone.
_ALONE = 1.05
_STANDING = tables.standings.c
_WITH_FINALS = select(trials, _STANDING.final).outerjoin(tables.standings, standings.OF_TRIAL)
_ARRIVED = _WITH_FINALS.where(
    trials.c.run == bindparam("of"), trials.c.arrival > bindparam("count")
).order_by(trials.c.arrival)
_FIND = _WITH_FINALS.where(trials.c.run == bindparam("of"), trials.c.number == bindparam("which"))
_EARLIER = select(trials.c.number, trials.c.runner).filter_by(
    run=bindparam("of"), key=bindparam("which")
)
_CLOSE_CLAIM = (
    claims.delete()
    .filter_by(run=bindparam("of"), key=bindparam("which"))
    .returning(claims.c.candidate)
)
_RECORD = trials.insert()
_ONE_MORE = (
    tallies.update()
    .filter_by(run=bindparam("of"), outcome=bindparam("kind"), packed=bindparam("shared"))
    .values(
        trial_count=tallies.c.trial_count + 1,
        device_seconds=tallies.c.device_seconds + bindparam("seconds"),
    )
)


def report(db: Transaction, who: Identity, report: Report) -> Receipt:
    """The first report of a candidate wins, even from a runner that has lost the claim."""
    which = {"of": who.run, "which": report.key}
    if (text := db.sql.scalar(_CLOSE_CLAIM, which)) is None:
        runners.announced(db, who)
        if earlier := db.sql.execute(_EARLIER, which).first():
            return Receipt(number=earlier.number, superseded=earlier.runner != who.runner)
        raise Refused("that candidate was never claimed")

    candidate, result = Candidate.model_validate_json(text), report.result
    if result.cost:
        text = candidate.model_copy(update={"cost": round(result.cost, 4)}).model_dump_json()
    size = len(text.encode()) + len((stored := result.model_dump_json()).encode())
    if candidate.baseline:
        device, arrival = runners.announced(db, who).device, candidate.number
        record = runs.update(db, who.run)
    else:
        device = runners.count_trial(db, who, result)
        arrival = (record := runs.count_trial(db, who.run, size)).trial_count
        _tally(db, who.run, result)
        verdicts.tally(db, who.run, result)
    # A metric that goes by the parameters may still rank the two apart.
    first = find(db, who.run, result.same_as)
    db.sql.execute(
        _RECORD,
        {
            "run": who.run,
            "number": candidate.number,
            "key": report.key,
            "runner": who.runner,
            "device": Device.model_validate_json(device).id,
            "arrival": arrival,
            "outcome": result.outcome.value,
            "value": result.value,
            "curve": json.dumps(result.curve),
            "candidate": text,
            "result": stored,
            "problem": candidate.problem_number,
            "repeats": bool(first and first.value == result.value),
        },
    )
    runs.note_trial(db, record, candidate, result)
    return Receipt(number=candidate.number)


def arrived(db: Transaction, run: str, count: int) -> list[Trial]:
    """The trials reported after the first `count`, in that order."""
    return [_trial(row) for row in db.sql.execute(_ARRIVED, {"of": run, "count": count})]


def page(db: Transaction, run: str, after: int) -> list[Trial]:
    """Shorter where trials are large, so that a page costs little memory."""
    found, size = [], 0
    with db.sql.execute(_after(run, after).execution_options(yield_per=20)) as rows:
        for row in rows:
            found.append(_trial(row))
            if (size := size + len(row.result) + len(row.candidate)) > _PAGE_CHARACTERS:
                break
    return found


def read(ledger: Ledger, run: str, after: int = 0) -> Iterator[Trial]:
    """All trials after a number, with one short transaction for each page."""
    while found := ledger.do(page, run, after):
        yield from found
        after = found[-1].number


def find(db: Transaction, run: str, number: int | None) -> Trial | None:
    row = None if number is None else db.sql.execute(_FIND, {"of": run, "which": number}).first()
    return _trial(row) if row else None


def default(db: Transaction, problem: Row[Any]) -> Trial | None:
    """The default's trial, or if that failed the first that worked."""
    found = find(db, problem.run, problem.default_trial)
    if found is None or found.conclusion.outcome is Outcome.MEASURED:
        return found
    if problem.best_trial is None:
        return None
    worked = _after(problem.run, 0).where(
        trials.c.problem == problem.number,
        trials.c.outcome == Outcome.MEASURED.value,
        trials.c.number.not_in(standings.disqualified(db, problem.run, problem.number)),
    )
    return _trial(row) if (row := db.sql.execute(worked.limit(1)).first()) else None


def retimed(db: Transaction, run: str, problem: int) -> list[Trial]:
    """The trials that have been in a problem's finals."""
    numbers = db.sql.scalars(select(_STANDING.number).filter_by(run=run, problem=problem)).all()
    query = _WITH_FINALS.where(trials.c.run == run, trials.c.number.in_(numbers))
    return [_trial(row) for row in db.sql.execute(query.order_by(trials.c.number))]


def fastest_of(db: Transaction, record: Row[Any], keys: Collection[str]) -> list[int]:
    """The numbers of those that have a value, the best first."""
    value, is_low = trials.c.value, stopping.objective(record).goal == "minimize"
    query = select(trials.c.number).where(
        trials.c.run == record.uid, trials.c.key.in_(keys), value.is_not(None)
    )
    return list(db.sql.scalars(query.order_by(value if is_low else value.desc())))


def numbers_of(db: Transaction, run: str, keys: Collection[str]) -> dict[str, int]:
    query = select(trials.c.key, trials.c.number).where(trials.c.run == run, trials.c.key.in_(keys))
    return {row.key: row.number for row in db.sql.execute(query)}


def candidate_of(db: Transaction, run: str, number: int) -> Candidate:
    query = select(trials.c.candidate).where(trials.c.run == run, trials.c.number == number)
    return Candidate.model_validate_json(db.sql.execute(query).scalar_one())


def _after(run: str, number: int) -> Select[Any]:
    query = _WITH_FINALS.where(trials.c.run == run, trials.c.number > number)
    return query.order_by(trials.c.number).limit(_PAGE)


def _trial(row: Row[Any]) -> Trial:
    candidate = Candidate.model_validate_json(row.candidate)
    return Trial(
        **dict(Result.model_validate_json(row.result)),
        number=row.number,
        key=row.key,
        parameters=candidate.parameters,
        problem=candidate.problem,
        device=row.device,
        finals=Final.model_validate_json(row.final) if row.final else None,
    )


def _tally(db: Transaction, run: str, result: Result) -> None:
    start, end = result.started_at, result.finished_at
    seconds = (end - start).total_seconds() / max(result.concurrency, 1) if start and end else 0
    outcome, packed = result.outcome.value, result.concurrency > _ALONE
    more = {"of": run, "kind": outcome, "shared": packed, "seconds": seconds}
    if not db.sql.execute(_ONE_MORE, more).rowcount:
        key = {"run": run, "outcome": outcome, "packed": packed}
        db.sql.execute(tallies.insert().values(**key, trial_count=1, device_seconds=seconds))
