"""The finals: for each problem, a claim outside the budget to time its best again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, func, select

from isotune.ledger import models, problems, rows, runners, runs, standings, stopping, trials
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.runners import Identity
from isotune.ledger.tables import finals
from isotune.protocol.messages import Empty, FinalsReport, Lineup, Stage
from isotune.schema.reasons import Reason
from isotune.schema.table import ModelStatus
from isotune.schema.trial import Candidate, Device, Final, Outcome, Trial, joined_key, split_key

MOST_DEATHS = 2
"""Of runners that held the finals. A finalist may well be what kills them."""
MOST_BARREN_LINEUPS = 3
"""Of those in which every timing was disturbed. Any other has a winner, or leaves fewer to try."""
_REOPENED_AT_ONCE = 8
_OF_THE_COVER = 3
_ALL_FAILED = "every candidate that had worked failed there"


@dataclass(frozen=True)
class FinalsResult:
    finalists: list[Trial]
    """Those that came through, the winner first."""
    dropped: list[Trial]
    """Those that failed in the finals."""
    abandoned: str | None
    """Why there is no winner, if the finals were given up."""


def claim(db: Transaction, who: Identity) -> Lineup | None:
    """None if other runners hold all that are left."""
    begun = db.sql.execute(select(finals).where(finals.c.run == who.run, ~finals.c.over)).all()
    free = [e for e in begun if not e.runner or not runners.is_live(db, who.run, e.runner)]
    state = next((each for each in begun if each.runner == who.runner), next(iter(free), None))
    while state := state or _begin(db, who.run):
        if state.problem == models.WHOLE or json.loads(state.finalists):
            _update(db, state, runner=who.runner)
            return Lineup.model_validate_json(state.lineup)
        _end(db, state, abandoned=_ALL_FAILED)
        state = None
    return None


def _begin(db: Transaction, run: str) -> Row[Any] | None:
    """The next problem's. A whole model's follows when all those are over."""
    record = runs.get(db, run)
    number = db.sql.execute(select(func.count()).where(finals.c.run == run)).scalar_one()
    if record.stage != Stage.FINALS:
        return None
    fresh = {"run": run, "problem": number, "over": False, "deaths": 0, "barren": 0}
    if number >= record.problem_count or not record.finalist_count:
        if (
            not record.is_model
            or db.sql.execute(select(finals).filter_by(run=run, over=False)).first()
        ):
            return None
        whole = {"problem": models.WHOLE, "lineup": models.lineup(db, record).model_dump_json()}
        db.sql.execute(finals.insert().values(**fresh | whole, finalists="[]"))
        return _state(db, run, models.WHOLE)
    if record.max_configurations and record.cover is None:
        runs.update(db, run, cover=json.dumps(rows.likely_cover(db, record)))
    db.sql.execute(finals.insert().values(**fresh, **_next_lineup(db, run, number)))
    return _state(db, run, number)


def count_death(db: Transaction, who: Identity) -> bool:
    """Returns whether that runner held any."""
    state = db.sql.execute(select(finals).filter_by(run=who.run, runner=who.runner)).first()
    if state is None:
        return False
    _update(db, state, runner=None, deaths=state.deaths + 1)
    if state.deaths + 1 >= MOST_DEATHS:
        _end(db, state, abandoned=f"{MOST_DEATHS} runners died while they held them")
    return True


def report(db: Transaction, who: Identity, report: FinalsReport) -> Empty:
    """The first report wins. Of a repeated one, or one of a voided lineup, only failures count."""
    runner, record = runners.announced(db, who), runs.get(db, who.run)
    if report.model or report.failure:
        state = _state(db, who.run, models.WHOLE)
        if state and Lineup.model_validate_json(state.lineup).number == report.number:
            _end_model(db, state, report.model, report.failure)
        return Empty()
    keys = [each.key for each in report.standings]
    problem, *others = {split_key(key)[1] for key in keys} or {0}
    if others or problem >= record.problem_count:
        raise Refused("give the standings of one problem of the run")
    state = _state(db, who.run, problem)
    if record.finals_over or (state and state.over) or report.number > record.lineup_count:
        return Empty()
    device = Device.model_validate_json(runner.device).id
    numbers = trials.numbers_of(db, who.run, keys)
    results = {
        numbers[each.key]: Final(
            **dict(each.result), device=device, tied_with_best=each.tied_with_best
        )
        for each in report.standings
        if each.key in numbers
    }
    standings.store(db, who.run, problem, {n: e for n, e in results.items() if e.failed})
    if state is None:
        runs.update(db, who.run, **problems.rank_again(db, record, problem))
    elif (lineup := Lineup.model_validate_json(state.lineup)).number == report.number:
        if sorted(keys) != sorted(each.key for each in lineup.candidates):
            raise Refused("give one standing for each candidate of the lineup")
        _decide(db, record, state, results)
    return Empty()


def _decide(db: Transaction, record: Row[Any], state: Row[Any], results: dict[int, Final]) -> None:
    run, problem, listed = record.uid, state.problem, json.loads(state.finalists)
    if {results[number].outcome for number in listed} == {Outcome.DISTURBED}:
        # That is the device's fault, so the same finalists get another lineup.
        if state.barren + 1 >= MOST_BARREN_LINEUPS:
            _end(
                db, state, abandoned=f"every timing was disturbed in {MOST_BARREN_LINEUPS} lineups"
            )
        else:
            _update(db, state, barren=state.barren + 1, **_next_lineup(db, run, problem, listed))
        return
    standings.store(db, run, problem, results)
    through = [each.number for each in _through(record, state, trials.retimed(db, run, problem))]
    through = through if set(through) & set(listed) else []
    if through and not standings.to_reopen(db, record, problem, 1):
        _end(db, state, winner=through[0])
    elif json.loads((lineup := _next_lineup(db, run, problem, through))["finalists"]):
        _update(db, state, **lineup)
    else:
        _end(db, state, abandoned=_ALL_FAILED)


def placings(db: Transaction, record: Row[Any]) -> FinalsResult:
    """Of a run with one problem."""
    if not record.lineup_count:
        return FinalsResult([], [], None)
    state, retimed = _state(db, record.uid, 0), trials.retimed(db, record.uid, 0)
    dropped = [trial for trial in retimed if trial.finals and trial.finals.value is None]
    if state and record.finals_over and not state.abandoned:
        return FinalsResult(_through(record, state, retimed), dropped, None)
    return FinalsResult([], dropped, state.abandoned if state else None)


def _through(record: Row[Any], state: Row[Any], retimed: list[Trial]) -> list[Trial]:
    """Those that came through the latest lineup, the winner first."""
    sign = 1 if stopping.objective(record).goal == "minimize" else -1
    listed = json.loads(state.finalists)
    lineup = Lineup.model_validate_json(state.lineup)
    present = {each.number for each in lineup.candidates if not each.baseline}
    through = [
        # One that lost early was timed in fewer rounds, so drift may flatter its value.
        ((not final.tied_with_best, sign * final.value), trial)
        for trial in retimed
        if (final := trial.finals) and final.value is not None
        if trial.number in listed or (trial.number in present and final.tied_with_best)
    ]
    return [trial for _, trial in sorted(through, key=lambda each: each[0])]


def _next_lineup(
    db: Transaction, run: str, problem: int, staying: Sequence[int] = ()
) -> dict[str, str]:
    """The best, starting with those that are `staying` from the last one, and the reopened."""
    record, dropped = runs.get(db, run), standings.dropped(db, run, problem)
    leading = standings.leading(db, record, problem, record.finalist_count, dropped)
    best = [n for n in dict.fromkeys([*staying, *(e.number for e in leading)]) if n not in dropped]
    reopened = standings.to_reopen(db, record, problem, _REOPENED_AT_ONCE)
    cover = [joined_key(each, problem) for each in json.loads(record.cover or "[]")]
    covering = (
        [n for n in trials.fastest_of(db, record, cover) if n not in dropped] if cover else []
    )
    numbers = [
        *dict.fromkeys([*best[: record.finalist_count], *reopened, *covering[:_OF_THE_COVER]])
    ]
    candidates = {number: trials.candidate_of(db, run, number) for number in numbers}
    candidates |= {each.number: each for each in _to_beat(db, record, problem, dropped)}
    lineup = Lineup(number=record.lineup_count + 1, candidates=list(candidates.values()))
    runs.update(db, run, lineup_count=lineup.number)
    return {"lineup": lineup.model_dump_json(), "finalists": json.dumps(numbers)}


def _to_beat(
    db: Transaction, record: Row[Any], problem: int, dropped: list[int]
) -> list[Candidate]:
    """A table's row is held against the default too, where there is a baseline."""
    default = trials.default(db, problems.get(db, record.uid, problem))
    found = [
        trials.candidate_of(db, record.uid, trial.number)
        for trial in (trials.find(db, record.uid, -problem), default)
        if trial and trial.outcome is Outcome.MEASURED and trial.number not in dropped
    ]
    # The first that worked may stand in for the default.
    found = [each.model_copy(update={"default": not each.baseline}) for each in found]
    return found[:1] if record.has_current is None else found


def _end(
    db: Transaction, state: Row[Any], winner: int | None = None, abandoned: str | None = None
) -> None:
    if state.problem == models.WHOLE:
        return _end_model(db, state, None, "its runners died, twice, as they built or ran it.")
    _update(db, state, runner=None, over=True, abandoned=abandoned)
    record = runs.get(db, run := state.run)
    best = problems.rank_again(db, record, state.problem, winner=winner)
    over = db.sql.scalar(select(func.count()).where(finals.c.run == run, finals.c.over))
    is_last = over == record.problem_count and not record.is_model
    if not runs.update(db, run, finals_over=is_last, **best).ended_by:
        # What had ended the search, such as a target that was met, rested on one that failed.
        runs.void_finals(db, run)
    return None


def _end_model(
    db: Transaction, state: Row[Any], found: ModelStatus | None, why: str | None
) -> None:
    """After a failure the claim is left to be made again, if the run is revised."""
    db.sql.execute(finals.delete().filter_by(run=state.run, problem=models.WHOLE))
    if found:
        runs.update(db, state.run, finals_over=True, model=found.model_dump_json())
    else:
        runs.fail(db, state.run, Reason.ModelFailed(why or ""))


def _state(db: Transaction, run: str, problem: int) -> Row[Any] | None:
    return db.sql.execute(select(finals).filter_by(run=run, problem=problem)).first()


def _update(db: Transaction, state: Row[Any], **values: object) -> None:
    db.sql.execute(finals.update().filter_by(run=state.run, problem=state.problem).values(**values))
