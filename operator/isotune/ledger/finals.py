"""The finals: one claim outside the budget, under which a runner times the best again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select

from isotune.ledger import runners, runs, standings, stopping, trials
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.runners import Identity
from isotune.ledger.tables import finals
from isotune.protocol.messages import Empty, FinalsReport, Lineup
from isotune.schema.trial import Candidate, Device, Final, Outcome, Trial

MOST_DEATHS = 2
"""Of runners that held the finals. A finalist may well be what kills them."""
MOST_BARREN_LINEUPS = 3
"""Of those in which every timing was disturbed. Any other has a winner, or leaves fewer to try."""
_REOPENED_AT_ONCE = 8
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
    """None if another runner holds them, or if no candidate is left for them."""
    if (state := _state(db, who.run)) is None:
        db.sql.execute(
            finals.insert().values(run=who.run, deaths=0, barren=0, **_next_lineup(db, who.run))
        )
        state = _state(db, who.run)
        assert state
    if not json.loads(state.finalists):
        _end(db, who.run, _ALL_FAILED)
        return None
    if state.runner not in (None, who.runner) and runners.is_live(db, who.run, state.runner):
        return None
    _update(db, who.run, runner=who.runner)
    return Lineup.model_validate_json(state.lineup)


def count_death(db: Transaction, who: Identity) -> bool:
    """Returns whether that runner held them."""
    state = _state(db, who.run)
    if state is None or state.runner != who.runner:
        return False
    _update(db, who.run, runner=None, deaths=state.deaths + 1)
    if state.deaths + 1 >= MOST_DEATHS:
        _end(db, who.run, f"{MOST_DEATHS} runners died while they held them")
    return True


def report(db: Transaction, who: Identity, report: FinalsReport) -> Empty:
    """The first report wins. Of a repeated one, or one of a voided lineup, only failures count."""
    runner, state = runners.announced(db, who), _state(db, who.run)
    record = runs.get(db, who.run)
    if record.finals_over or report.number > record.lineup_count:
        return Empty()
    device = Device.model_validate_json(runner.device).id
    numbers = trials.numbers_of(db, who.run, [each.key for each in report.standings])
    results = {
        numbers[each.key]: Final(
            **dict(each.result), device=device, tied_with_best=each.tied_with_best
        )
        for each in report.standings
        if each.key in numbers
    }
    standings.store(db, who.run, {n: final for n, final in results.items() if final.failed})
    if state is None:
        runs.update(db, who.run, **standings.best_columns(db, record))
    elif (lineup := Lineup.model_validate_json(state.lineup)).number == report.number:
        if sorted(each.key for each in report.standings) != sorted(
            c.key for c in lineup.candidates
        ):
            raise Refused("give one standing for each candidate of the lineup")
        _decide(db, record, state, results)
    return Empty()


def _decide(db: Transaction, record: Row[Any], state: Row[Any], results: dict[int, Final]) -> None:
    run, listed = record.uid, json.loads(state.finalists)
    if {results[number].outcome for number in listed} == {Outcome.DISTURBED}:
        # That is the device's fault, so the same finalists get another lineup.
        if state.barren + 1 >= MOST_BARREN_LINEUPS:
            _end(db, run, f"every timing was disturbed in {MOST_BARREN_LINEUPS} lineups")
        else:
            _update(db, run, barren=state.barren + 1, **_next_lineup(db, run, listed))
        return
    standings.store(db, run, results)
    through = [each.number for each in _through(record, state, trials.retimed(db, run))]
    through = through if set(through) & set(listed) else []
    if through and not standings.to_reopen(db, record, 1):
        _end(db, run)
    elif json.loads((lineup := _next_lineup(db, run, through))["finalists"]):
        _update(db, run, **lineup)
    else:
        _end(db, run, _ALL_FAILED)


def placings(db: Transaction, record: Row[Any]) -> FinalsResult:
    if not record.lineup_count:
        return FinalsResult([], [], None)
    state, retimed = _state(db, record.uid), trials.retimed(db, record.uid)
    dropped = [trial for trial in retimed if trial.finals and trial.finals.value is None]
    if state and record.finals_over and not state.abandoned:
        return FinalsResult(_through(record, state, retimed), dropped, None)
    return FinalsResult([], dropped, state.abandoned if state else None)


def _through(record: Row[Any], state: Row[Any], retimed: list[Trial]) -> list[Trial]:
    """Those that came through the latest lineup, the winner first."""
    sign = 1 if stopping.objective(record).goal == "minimize" else -1
    listed = json.loads(state.finalists)
    present = {each.number for each in Lineup.model_validate_json(state.lineup).candidates} - {0}
    through = [
        # One that lost early was timed in fewer rounds, so drift may flatter its value.
        ((not final.tied_with_best, sign * final.value), trial)
        for trial in retimed
        if (final := trial.finals) and final.value is not None
        if trial.number in listed or (trial.number in present and final.tied_with_best)
    ]
    return [trial for _, trial in sorted(through, key=lambda each: each[0])]


def _next_lineup(db: Transaction, run: str, staying: Sequence[int] = ()) -> dict[str, str]:
    """The best, starting with those that are `staying` from the last one, and the reopened."""
    record, dropped = runs.get(db, run), standings.dropped(db, run)
    leading = trials.leading(db, run, record.finalist_count, dropped)
    best = [number for number in dict.fromkeys([*staying, *leading]) if number not in dropped]
    reopened = standings.to_reopen(db, record, _REOPENED_AT_ONCE)
    numbers = list(dict.fromkeys([*best[: record.finalist_count], *reopened]))
    candidates = {number: trials.candidate_of(db, run, number) for number in numbers}
    if rival := _to_beat(db, record, dropped):
        candidates[rival.number] = rival
    lineup = Lineup(number=record.lineup_count + 1, candidates=list(candidates.values()))
    runs.update(db, run, lineup_count=lineup.number)
    return {"lineup": lineup.model_dump_json(), "finalists": json.dumps(numbers)}


def _to_beat(db: Transaction, record: Row[Any], dropped: list[int]) -> Candidate | None:
    for trial in (trials.find(db, record.uid, 0), trials.default(db, record)):
        if trial and trial.outcome is Outcome.MEASURED and trial.number not in dropped:
            candidate = trials.candidate_of(db, record.uid, trial.number)
            # The first that worked may stand in for the default.
            return candidate.model_copy(update={"default": not candidate.baseline})
    return None


def _end(db: Transaction, run: str, abandoned: str | None = None) -> None:
    _update(db, run, runner=None, abandoned=abandoned)
    best = standings.best_columns(db, runs.get(db, run))
    if not runs.update(db, run, finals_over=True, **best).ended_by:
        # What had ended the search, such as a target that was met, rested on one that failed.
        runs.void_finals(db, run)


def _state(db: Transaction, run: str) -> Row[Any] | None:
    return db.sql.execute(select(finals).where(finals.c.run == run)).first()


def _update(db: Transaction, run: str, **values: object) -> None:
    db.sql.execute(finals.update().where(finals.c.run == run).values(**values))
