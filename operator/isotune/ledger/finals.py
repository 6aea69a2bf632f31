"""The finals: one claim outside the budget, under which a runner times the best again."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, select

from isotune.ledger import runners, runs, stopping, trials
from isotune.ledger.database import Refused, Transaction
from isotune.ledger.runners import Identity
from isotune.ledger.tables import finals, standings
from isotune.protocol.messages import Empty, FinalsReport, Lineup
from isotune.schema.trial import Candidate, Device, Final, Outcome, Trial

MOST_DEATHS = 2
"""Of runners that held the finals. A finalist may well be what kills them."""
MOST_BARREN_LINEUPS = 3


@dataclass(frozen=True)
class FinalsResult:
    finalists: list[Trial]
    """Those that came through, the winner first."""
    dropped: list[Trial]
    """Those that failed in the finals."""
    abandoned: str | None
    """Why there is no winner, if the finals were given up."""


def claim(db: Transaction, who: Identity) -> Lineup | None:
    """None if another runner holds them."""
    if (state := _state(db, who.run)) is None:
        values = _next_lineup(db, who.run, barren=0)
        db.sql.execute(finals.insert().values(run=who.run, deaths=0, **values))
        state = _state(db, who.run)
        assert state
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
    """The first report wins. A repeated one, or one of a voided lineup, changes nothing."""
    runner, state = runners.announced(db, who), _state(db, who.run)
    if state is None or runs.get(db, who.run).finals_over:
        return Empty()
    lineup = Lineup.model_validate_json(state.lineup)
    if lineup.number != report.number:
        return Empty()
    numbers = {candidate.key: candidate.number for candidate in lineup.candidates}
    if sorted(each.key for each in report.standings) != sorted(numbers):
        raise Refused("give one standing for each candidate of the lineup")

    device = Device.model_validate_json(runner.device).id
    results = {
        numbers[each.key]: Final(
            **dict(each.result), device=device, tied_with_best=each.tied_with_best
        )
        for each in report.standings
    }
    outcomes = {results[number].outcome for number in json.loads(state.finalists)}
    # That is the device's fault, so the same finalists get another lineup.
    disturbed = outcomes == {Outcome.DISTURBED}
    if not disturbed:
        _store(db, who.run, results)
    if Outcome.MEASURED in outcomes:
        _end(db, who.run)
    elif state.barren + 1 >= MOST_BARREN_LINEUPS:
        why = "every timing was disturbed" if disturbed else "every finalist failed"
        _end(db, who.run, f"{MOST_BARREN_LINEUPS} lineups had no winner, and in the last {why}")
    elif trials.leading(db, who.run, 1, _dropped(db, who.run)):
        _update(db, who.run, **_next_lineup(db, who.run, state.barren + 1))
    else:
        _end(db, who.run, "every candidate that had worked failed there")
    return Empty()


def placings(db: Transaction, record: Row[Any]) -> FinalsResult:
    if not record.lineup_count or (state := _state(db, record.uid)) is None:
        return FinalsResult([], [], None)
    sign = 1 if stopping.objective(record).goal == "minimize" else -1
    listed = json.loads(state.finalists)
    through, dropped = [], []
    for trial in trials.retimed(db, record.uid):
        final = trial.finals
        assert final
        if final.value is None or final.outcome is not Outcome.MEASURED:
            dropped.append(trial)
        elif trial.number in listed or (trial.number and final.tied_with_best):
            # One that lost early was timed in fewer rounds, so drift may flatter its value.
            through.append(((not final.tied_with_best, sign * final.value), trial))
    decided = record.finals_over and not state.abandoned
    ranked = [trial for _, trial in sorted(through, key=lambda each: each[0])]
    return FinalsResult(ranked if decided else [], dropped, state.abandoned)


def _next_lineup(db: Transaction, run: str, barren: int) -> dict[str, object]:
    record, dropped = runs.get(db, run), _dropped(db, run)
    numbers = trials.leading(db, run, record.finalist_count, dropped)
    candidates = {number: trials.candidate_of(db, run, number) for number in numbers}
    if rival := _to_beat(db, record, dropped):
        candidates[rival.number] = rival
    lineup = Lineup(number=record.lineup_count + 1, candidates=list(candidates.values()))
    runs.update(db, run, lineup_count=lineup.number)
    return {"lineup": lineup.model_dump_json(), "finalists": json.dumps(numbers), "barren": barren}


def _to_beat(db: Transaction, record: Row[Any], dropped: list[int]) -> Candidate | None:
    for trial in (trials.find(db, record.uid, 0), trials.default(db, record)):
        if trial and trial.outcome is Outcome.MEASURED and trial.number not in dropped:
            candidate = trials.candidate_of(db, record.uid, trial.number)
            # The first that worked may stand in for the default.
            return candidate.model_copy(update={"default": not candidate.baseline})
    return None


def _dropped(db: Transaction, run: str) -> list[int]:
    found = trials.retimed(db, run)
    return [t.number for t in found if t.finals and t.finals.outcome is not Outcome.MEASURED]


def _store(db: Transaction, run: str, results: dict[int, Final]) -> None:
    again = standings.c.run == run, standings.c.number.in_(results)
    db.sql.execute(standings.delete().where(*again))
    for number, final in results.items():
        values = {"run": run, "number": number, "final": final.model_dump_json()}
        db.sql.execute(standings.insert().values(values))


def _end(db: Transaction, run: str, abandoned: str | None = None) -> None:
    _update(db, run, runner=None, abandoned=abandoned)
    runs.update(db, run, finals_over=True)


def _state(db: Transaction, run: str) -> Row[Any] | None:
    return db.sql.execute(select(finals).where(finals.c.run == run)).first()


def _update(db: Transaction, run: str, **values: object) -> None:
    db.sql.execute(finals.update().where(finals.c.run == run).values(**values))
