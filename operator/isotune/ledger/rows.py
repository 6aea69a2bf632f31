"""Chooses each problem's row. What is in use stays, unless another is surely better."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Row, bindparam, select

from isotune.ledger import standings, stopping, tables
from isotune.ledger.database import Transaction
from isotune.ledger.tables import problems, trials
from isotune.schema.objective import gain, loss_of
from isotune.schema.table import TableRow
from isotune.schema.trial import Candidate, Final, Outcome, Result, split_key

_MOST_CONSIDERED = 1000

_STANDING = tables.standings.c
_WITH_FINALS = trials.outerjoin(tables.standings, standings.OF_TRIAL)
_TRIAL = (
    select(trials, _STANDING.final)
    .select_from(_WITH_FINALS)
    .where(trials.c.run == bindparam("of"), trials.c.number == bindparam("which"))
)
_STORE = problems.update().filter_by(run=bindparam("of"), number=bindparam("which"))


class _Cell:
    """A trial that has worked."""

    def __init__(self, row: Row[Any], final: Final | None) -> None:
        self.number, self.candidate = row.number, Candidate.model_validate_json(row.candidate)
        self.first, self.final = Result.model_validate_json(row.result), final
        self.retimed = final if final and final.value is not None else None


def choose(db: Transaction, record: Row[Any], problem: Row[Any]) -> None:
    """With no regard to `maxConfigurations`."""
    _store(db, record, problem, _free_choice(db, record, problem), None)


def choose_cover(db: Transaction, record: Row[Any]) -> None:
    """Once the run has finished: chooses all rows again, from `maxConfigurations` of them."""
    goal, timed = stopping.objective(record).goal, _timed(db, record, checked=True)
    listed = _problems(db, record)
    chosen = _best_cover(record, listed, timed)
    for problem in listed:
        free, own = _free_choice(db, record, problem), timed[problem.number]
        able = [(number, value) for key, (number, value) in own.items() if key in chosen]
        numbers = [number for number, _ in sorted(able, key=lambda each: loss_of(each[1], goal))]
        cell = free if free and free.number in numbers else None
        if numbers and not cell:
            cell = _unless_tied(db, record, problem, _cell(db, record, numbers[0]), numbers)
        cost = None
        if free and cell:
            ours, theirs = _alike(problem, cell, free)
            cost = gain(theirs.value, ours.value, goal)
        _store(db, record, problem, cell, cost and max(cost, 1.0))


def likely_cover(db: Transaction, record: Row[Any]) -> list[str]:
    """Before the finals, which have yet to check the pruned trials among these."""
    return sorted(_best_cover(record, _problems(db, record), _timed(db, record, checked=False)))


def _free_choice(db: Transaction, record: Row[Any], problem: Row[Any]) -> _Cell | None:
    best = problem.best_trial if problem.winner is None else problem.winner
    return _unless_tied(db, record, problem, _cell(db, record, best), [problem.default_trial])


def _unless_tied(
    db: Transaction, record: Row[Any], problem: Row[Any], best: _Cell | None, able: Collection[int]
) -> _Cell | None:
    in_use = _cell(db, record, problem.default_trial) if problem.default_trial in able else None
    if not (best and in_use) or best.number == in_use.number:
        return best
    if problem.winner is not None and in_use.final:
        if not in_use.retimed:  # It was disturbed, so they were never compared.
            return in_use
        if best.number == problem.winner:
            return in_use if in_use.final.tied_with_best else best
    ours, theirs = _alike(problem, best, in_use)
    return in_use if ours.overlaps(theirs) else best


def _alike(problem: Row[Any], one: _Cell, other: _Cell) -> tuple[Result, Result]:
    """Both from the finals, or else both as first timed."""
    if problem.winner is not None and one.retimed and other.retimed:
        return one.retimed, other.retimed
    first, second = (
        (each.retimed or each.first) if each.first.outcome is Outcome.PRUNED else each.first
        for each in (one, other)
    )
    return first, second


def _cell(db: Transaction, record: Row[Any], number: int | None) -> _Cell | None:
    row = db.sql.execute(_TRIAL, {"of": record.uid, "which": number}).first()
    if not row or row.value is None:
        return None
    final = Final.model_validate_json(row.final) if row.final else None
    return None if final and final.failed else _Cell(row, final)


def _store(
    db: Transaction, record: Row[Any], problem: Row[Any], cell: _Cell | None, cost: float | None
) -> None:
    stored: dict[str, object] = dict.fromkeys(("row", "configuration", "speedup", "cover_cost"))
    if cell:
        given = None if record.has_current else _cell(db, record, -problem.number)
        rival = given or _cell(db, record, problem.default_trial)
        ours, theirs = _alike(problem, cell, rival or cell)
        goal, baseline = stopping.objective(record).goal, theirs.value if rival else None
        row = TableRow(
            problem=json.loads(problem.dimensions),
            weight=problem.weight,
            parameters=cell.candidate.parameters,
            value=ours.value,
            low=ours.low,
            high=ours.high,
            baseline=baseline,
            trial=cell.number,
            speedup=gain(ours.value, baseline, goal) if record.is_timed else None,
        )
        stored = {
            "row": row.model_dump_json(),
            "configuration": split_key(cell.candidate.key)[0],
            "speedup": row.speedup,
            "cover_cost": cost,
        }
    db.sql.execute(_STORE, {"of": record.uid, "which": problem.number, **stored})


def _problems(db: Transaction, record: Row[Any]) -> Sequence[Row[Any]]:
    return db.sql.execute(select(problems).filter_by(run=record.uid).order_by("number")).all()


_Timed = dict[int, dict[str, tuple[int, float]]]


def _timed(db: Transaction, record: Row[Any], *, checked: bool) -> _Timed:
    """By problem and configuration, the number and the latest value of each trial that worked."""
    columns = trials.c.number, trials.c.key, trials.c.value, trials.c.outcome
    query = select(*columns, _STANDING.value.label("retimed"), _STANDING.failed)
    worked = trials.c.run == record.uid, trials.c.number > 0, trials.c.value.is_not(None)
    found: _Timed = defaultdict(dict)
    for each in db.sql.execute(query.select_from(_WITH_FINALS).where(*worked).order_by("number")):
        is_whole = each.outcome == Outcome.MEASURED or each.retimed is not None
        if not each.failed and (is_whole or not checked):
            key, problem = split_key(each.key)
            found[problem][key] = each.number, each.value if each.retimed is None else each.retimed
    return found


def _best_cover(record: Row[Any], listed: Sequence[Row[Any]], timed: _Timed) -> set[str]:
    import numpy as np  # Only such runs need it, and it takes a while to load.

    from isotune.space.cover import NO_ANSWER, safest_cover

    goal, total = stopping.objective(record).goal, sum(each.weight for each in listed)
    counts = Counter(key for own in timed.values() for key in own)
    winners = [min(own, key=lambda k: loss_of(own[k][1], goal)) for own in timed.values() if own]
    defaults = {each.default_trial for each in listed}
    used = {k: None for own in timed.values() for k, (n, _) in own.items() if n in defaults}
    keys = [*dict.fromkeys([*used, *dict(counts.most_common(_MOST_CONSIDERED)), *winners])]
    if not keys:
        return set()
    columns = {key: at for at, key in enumerate(keys)}
    costs = np.full((len(listed), len(keys)), NO_ANSWER)
    is_worse = np.zeros(costs.shape, bool)
    for problem in listed:
        own = timed[problem.number]
        losses = {number: loss_of(value, goal) for number, value in own.values()}
        least, in_use = min(losses.values(), default=0), losses.get(problem.default_trial, math.inf)
        for key in own.keys() & columns.keys():
            loss = losses[own[key][0]]
            # Even a problem with no traffic prefers the faster.
            costs[problem.number, columns[key]] = (problem.weight / total + 1e-9) * (loss - least)
            is_worse[problem.number, columns[key]] = loss > in_use
    chosen = safest_cover(costs, is_worse, record.max_configurations, [*range(len(used))])
    return {keys[at] for at in chosen}
