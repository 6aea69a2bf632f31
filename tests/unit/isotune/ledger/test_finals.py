import json

import pytest

from isotune.ledger import runners
from isotune.ledger.database import Refused
from isotune.ledger.finals import MOST_BARREN_LINEUPS, MOST_DEATHS
from isotune.ledger.runners import LEASE_SECONDS
from isotune.protocol.messages import Definition, Departure, Stage
from isotune.results.status import Placement, status_of
from isotune.schema.trial import Candidate, Outcome, Standing
from isotune_runner.app.derived_metrics import DerivedMetrics
from tests.support.runs import COMMAND, START, Scene, result, tuning_run

FIRST = {"default": 8.0, "p": 1.0, "q": 2.0, "r": 3.0, "s": None}
WRONG = result(None, "out[3] is off", Outcome.WRONG_RESULT)
DISTURBED = result(None, "", Outcome.DISTURBED)


def searched(folder, first=FIRST, finalists=2, **more):
    budget = len(first.keys() - {"baseline"})
    scene = Scene(folder, **{"budget": budget, "finalists": finalists} | more)
    who = scene.join("a")
    for key, value in first.items():
        scene.try_out(who, key, value)
    return scene, who


def status(scene):
    return status_of(scene.summary(), Placement(1), None, START)


def keys(lineup):
    return [each.key for each in lineup.candidates]


def test_status_has_the_numbers_of_the_finals_and_not_the_lucky_first_ones(database):
    scene, a = searched(database, finalists=3)
    before = status(scene)
    assert (before.phase, before.condition("Complete").reason) == ("Running", "InFinals")
    assert (before.best.value, before.finalists) == (1, [])

    lineup = scene.claim(a).lineup
    assert (keys(lineup), lineup.candidates[0].recipe) == (["p", "q", "r", "default"], "how p")
    scene.report_finals(a, lineup, tied="pq", p=2.02, q=2.0, r=1.9, default=6.0)
    after = status(scene)
    assert (after.phase, after.trials.total, after.warnings) == ("Succeeded", 5, [])
    assert (after.best.trial, after.best.value, after.best.speedup) == (3, 2, 3)
    assert after.baseline.value == 6
    # r lost early in paired rounds, so its lower median does not make it the winner.
    placed = [(each.trial, each.tied_with_best) for each in after.finalists]
    assert placed == [(3, True), (2, True), (4, False)]
    stored = {each.key: (each.value, each.finals and each.finals.value) for each in scene.trials()}
    assert (stored["p"], stored["s"]) == ((1, 2.02), (None, None))


@pytest.mark.parametrize(
    "more",
    [
        {"finalists": 0},
        {"workload": COMMAND, "objective": {"metric": "loss"}},
        {"workload": {"replay": {"file": "a.json"}}, "files": {"a.json": "{}"}},
    ],
)
def test_some_runs_have_no_finals(database, more):
    assert searched(database, **more)[0].summary().stage is Stage.FINISHED


def test_a_run_in_which_nothing_worked_has_no_finals(database):
    assert status(searched(database, {"p": None})[0]).phase == "Failed"


@pytest.mark.parametrize("search", [{"target": 1.5}, {"patience": 1}, {"maxDuration": "10s"}])
def test_a_search_that_a_rule_ends_drains_and_then_has_finals(database, search):
    scene = Scene(database, finalists=2, search=search)
    a, b = scene.join("a"), scene.join("b")
    scene.claim(b, ["default"])
    scene.claim(a, "pq")
    scene.report(a, "p", 1.0)
    scene.report(a, "q", 2.0)
    scene.now += 11
    reply = scene.claim(a, "r")
    assert (reply.stage, reply.held, reply.unclaimed) == (Stage.DRAINING, [], 0)
    scene.ledger.do(runners.leave, b, Departure())
    assert [each.key for each in scene.claim(a).held] == ["default"]
    scene.report(a, "default", 3.0)
    assert keys(scene.claim(a).lineup) == ["p", "q", "default"]


def test_the_one_to_beat_is_there_once_and_a_baseline_never_wins(database):
    scene, a = searched(database, {"baseline": 0.5, "default": 1.0, "p": 2.0})
    lineup = scene.claim(a).lineup
    assert keys(lineup) == ["default", "p", "baseline"]
    scene.report_finals(a, lineup, ["default", "baseline"], default=1.0, p=2.0, baseline=0.25)
    found = status(scene)
    assert ([each.trial for each in found.finalists], found.best.speedup) == ([1, 2], 0.25)


def test_a_default_that_was_unlucky_at_first_can_win(database):
    scene, a = searched(database)
    scene.report_finals(a, scene.claim(a).lineup, ["default"], p=2.0, q=3.0, default=1.0)
    assert (status(scene).best.trial, status(scene).best.speedup) == (1, 1)


def test_the_first_report_wins_and_one_that_misses_a_candidate_is_refused(database):
    scene, a = searched(database)
    lineup = scene.claim(a).lineup
    with pytest.raises(Refused, match="one standing for each"):
        scene.report_finals(a, lineup, p=1.0)
    for value in (1.5, 0.5):
        scene.report_finals(a, lineup, "p", p=value, q=2.0, default=8.0)
    assert status(scene).best.value == 1.5


def test_one_runner_holds_them_until_it_leaves_or_dies_and_deaths_are_bounded(database):
    scene, a = searched(database)
    lineup = scene.claim(a).lineup
    for name in "bcd":
        reply = scene.claim(who := scene.join(name))
        assert (reply.stage, reply.lineup) == (Stage.FINALS, None)
        scene.ledger.do(runners.leave, a, Departure())
        assert scene.claim(who).lineup == lineup
        a = who
    for lapse in range(MOST_DEATHS):
        scene.now += LEASE_SECONDS + 1
        a = scene.join(f"preempted-{lapse}")
        assert scene.claim(a).lineup == lineup
    for death in range(1, MOST_DEATHS + 1):
        assert scene.die(a)
        reply = scene.claim(a := scene.join(f"after-{death}"))
        assert reply.lineup == (lineup if death < MOST_DEATHS else None)
    found = status(scene)
    assert (reply.stage, found.phase, found.best.value) == (Stage.FINISHED, "Succeeded", 1)
    assert "runners died" in found.warnings[0]


def test_a_finalist_that_fails_is_dropped(database):
    scene, a = searched(database)
    scene.report_finals(a, scene.claim(a).lineup, "q", p=WRONG, q=2.5, default=8.0)
    found = status(scene)
    assert ([each.trial for each in found.finalists], found.best.value) == ([3], 2.5)
    assert found.warnings == ["Dropped in the finals: trial 2. WrongResult: out[3] is off"]


def test_if_all_finalists_fail_the_next_best_are_tried(database):
    scene, a = searched(database)
    first = scene.claim(a).lineup
    for _ in range(2):
        scene.report_finals(a, first, ["default"], p=WRONG, q=WRONG, default=8.0)
    assert (status(scene).best.trial, status(scene).finalists) == (4, [])
    second = scene.claim(a).lineup
    assert keys(second) == ["r", "default"]
    scene.report_finals(a, second, r=WRONG, default=WRONG)
    failed = status(scene).condition("Failed")
    assert (failed.reason, "out[3] is off" in failed.message) == ("NoValidCandidate", True)


def test_lineups_that_are_all_disturbed_are_bounded(database):
    scene, a = searched(database, {f"k{n}": float(n) for n in range(1, 9)}, finalists=1)
    for _ in range(MOST_BARREN_LINEUPS):
        lineup = scene.claim(a).lineup
        scene.report_finals(a, lineup, **dict.fromkeys(keys(lineup), DISTURBED))
    found = status(scene)
    assert (found.phase, found.best.trial, found.finalists) == ("Succeeded", 1, [])
    assert "given up" in found.warnings[-1]


def test_only_a_change_that_reopens_the_search_voids_the_finals(database):
    scene, a = searched(database)
    old = scene.claim(a).lineup
    scene.report_finals(a, old, "q", p=3.0, q=2.0, default=8.0)
    scene.revise(budget=5, count=2)
    assert status(scene).best.trial == 3
    scene.revise(budget=6)
    assert (scene.summary().stage, status(scene).best.trial) == (Stage.SEARCHING, 2)
    assert not any(each.finals for each in scene.trials())
    scene.try_out(a, "t", 0.5)
    assert keys(scene.claim(a).lineup) == ["t", "p", "default"]
    scene.report_finals(a, old, "q", p=3.0, q=2.0, default=8.0)
    assert scene.summary().stage is Stage.FINALS


def test_a_status_with_many_large_finalists_stays_small(database):
    scene = Scene(database, budget=16, finalists=16)
    a = scene.join("a")
    for index in range(16):
        scene.try_out(a, f"k{index}", 1.0 + index, parameters={"text": "é" * 600, "n": index})
    lineup = scene.claim(a).lineup
    scene.report_finals(a, lineup, **{each.key: float(each.number) for each in lineup.candidates})
    found = status(scene)
    assert len(json.dumps(found.to_json())) < 32 * 1024
    assert len(found.finalists) == 16 and found.finalists[1].parameters and found.best.parameters


@pytest.mark.parametrize(("expression", "tied"), [("8 / time", "ab"), ("size / time", "c")])
def test_ties_in_time_stand_only_where_time_alone_decides(expression, tied):
    run = tuning_run(
        workload=COMMAND,
        space={"parameters": [{"name": "size", "values": [1, 9]}]},
        metrics=[{"name": "rate", "expression": expression}],
        objective={"metric": "rate", "goal": "maximize"},
    )
    entries = [("a", 1, 1.0), ("b", 1, 1.02), ("c", 9, 2.0)]
    lineup = [Candidate(key=key, parameters={"size": size}) for key, size, _ in entries]
    timed = [Standing(key=key, result=result(t), tied_with_best=t < 2) for key, _, t in entries]
    found = DerivedMetrics(Definition.of(run.spec, {}, "cpu")).standings(timed, lineup)
    assert "".join(each.key for each in found if each.tied_with_best) == tied
    assert found[2].result.metrics["time"] == 2
