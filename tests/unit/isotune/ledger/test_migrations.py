import json
from contextlib import closing

import pytest

from isotune.ledger import runs
from isotune.ledger.database import Ledger
from isotune.ledger.summary import summarize
from tests.support import first_revision

WORKED = {"trial_count": 3, "best_trial": 1, "best_value": 5.0, "best_arrival": 1}
SPENT = WORKED | {"trial_count": 100}
IMPATIENT = WORKED | {"limits": {"patience": 2}}
FINALS = {"finalist_count": 2}
CASES = {
    "new": ({}, "Searching", None),
    "under way": (WORKED | {"claimed": 2}, "Searching", None),
    "short of its target": (WORKED | {"limits": {"target": 4}}, "Searching", None),
    "its budget reserved": (WORKED | {"trial_count": 99, "claimed": 1}, "Draining", None),
    "its space claimed": (WORKED | {"exhausted": True, "claimed": 1}, "Draining", None),
    "before the finals": (IMPATIENT | FINALS | {"claimed": 1}, "Draining", "PatienceSpent"),
    "in the finals": (SPENT | FINALS, "Finals", "BudgetSpent"),
    "after the finals": (SPENT | FINALS | {"finals_over": True}, "Finished", "BudgetSpent"),
    "without finals": (IMPATIENT | {"claimed": 1}, "Finished", "PatienceSpent"),
    "its space tried": (WORKED | {"exhausted": True}, "Finished", "SpaceExhausted"),
    "at its target": (WORKED | {"limits": {"target": 5}}, "Finished", "TargetReached"),
    "above its target": (
        WORKED | {"limits": {"target": 4}, "goal": "maximize"},
        "Finished",
        "TargetReached",
    ),
    "out of time": (
        WORKED | {"limits": {"maxDuration": 9}, "active_seconds": 9},
        "Finished",
        "TimeSpent",
    ),
    "nothing worked": (FINALS | {"trial_count": 50}, "Finished", "PatienceSpent"),
    "a late gain": (WORKED | FINALS | {"ended_by": "PatienceSpent"}, "Finished", "PatienceSpent"),
    "failed": ({"failure": '{"reason": "InvalidSpec", "message": "no"}'}, "Finished", None),
}


def migrated(database, run):
    first_revision.write(database, {"other": {"claimed": 3}, "ours": run})
    with closing(Ledger(database)) as ledger:
        return ledger.do(runs.get, "ours")


@pytest.mark.parametrize(("run", "stage", "ending"), CASES.values(), ids=CASES)
def test_a_run_gets_the_stage_that_was_derived_for_it(database, run, stage, ending):
    record = migrated(database, run)
    assert record.stage == stage
    assert record.ended_by == ending


def test_stored_warnings_keep_their_text_and_get_codes(database):
    codes = {
        "the baseline failed (Crashed: 100%), so its results can't be": "BaselineUnusable",
        "The default configuration breaks a constraint, so the first": "DefaultUnusable",
        "out is not checked": None,
    }
    first_revision.write(database, {"ours": {"warnings": json.dumps([*codes])}})
    with closing(Ledger(database)) as ledger:
        assert {each: each.code for each in ledger.do(summarize, "ours").warnings} == codes


def test_a_finished_run_keeps_the_time_of_its_end(database):
    assert migrated(database, SPENT | {"updated_at": 7}).updated_at == 7
