"""A leader that fails in the finals: what it had pruned, and what it leaves behind."""

import pytest

from isotune.formats.t4 import t4_results
from isotune.ledger import candidates
from isotune.protocol.messages import Definition, Observation, Stage
from isotune.results.status import Placement, status_of
from isotune.schema.trial import Candidate, Outcome
from isotune_runner.measure.pruning import BestTime, Timed
from tests.support.runs import START, UID, Scene, result, tuning_run

WRONG = result(None, "out[3] is off", Outcome.WRONG_RESULT)
DISTURBED = result(None, "", Outcome.DISTURBED)


def searched(place, measured, pruned, **more):
    scene = Scene(place, **{"budget": len(measured) + len(pruned), "finalists": 2} | more)
    who = scene.join("a")
    scene.claim(who, [*measured, *pruned])
    for key, value in measured.items():
        scene.report(who, key, value)
    for key, value in pruned.items():
        scene.report(who, key, value, outcome=Outcome.PRUNED)
    return scene, who


def hold_finals(scene, who, truth):
    """Until there is no more lineup. Returns the keys of each."""
    lineups = []
    while lineup := scene.claim(who).lineup:
        lineups.append(keys := [each.key for each in lineup.candidates])
        worked = [key for key in keys if isinstance(truth[key], float)]
        winner = [min(worked, key=truth.get)] if worked else []
        scene.report_finals(who, lineup, winner, **{key: truth[key] for key in keys})
    return lineups


def status(scene):
    return status_of(scene.summary(), Placement(1), None, START)


LATE_FAULT = {"default": 16.0, "racy": 1.0}, {"good": 4.5, "hopeless": 99.0}
TRUTH = {"default": 16.0, "racy": WRONG, "good": 4.0}


def test_those_pruned_against_it_meet_the_finalists_that_came_through(database):
    scene, a = searched(database, *LATE_FAULT)
    assert hold_finals(scene, a, TRUTH) == [["racy", "default"], ["default", "good"]]
    found = status(scene)
    assert (found.phase, found.trials.total) == ("Succeeded", 4)
    assert (found.best.trial, found.best.value, found.best.speedup) == (3, 4, 4)
    assert [each.trial for each in found.finalists] == [3, 1]
    assert found.warnings == ["Dropped in the finals: trial 2. WrongResult: out[3] is off"]
    exported = list(t4_results(scene.run, scene.trials()))
    assert [each["correctness"] for each in exported] == [1, 0, 1, 1]
    assert exported[2]["measurements"][0]["value"] == 4000


def test_nothing_is_reopened_while_the_leader_stands(tmp_path):
    scene, a = searched(tmp_path, {"default": 2.0, "p": 1.0}, {"q": 1.5})
    assert hold_finals(scene, a, {"default": WRONG, "p": 1.0}) == [["p", "default"]]
    baseline = status(scene).baseline
    assert (baseline.trial, baseline.stand_in) == (2, True)


def test_the_best_is_found_among_many_whose_short_timings_mislead(tmp_path):
    pruned = {f"k{n}": 4.0 + n / 10 for n in range(40)}
    scene, a = searched(tmp_path, {"default": 1.0}, pruned)
    faulty = {f"k{n}": WRONG for n in range(33)}
    hold_finals(scene, a, pruned | faulty | {"default": WRONG, "k39": 3.0})
    found = status(scene)
    assert (found.phase, found.best.trial, found.finalists[0].value) == ("Succeeded", 41, 3)


def test_a_raised_budget_does_not_bring_it_back(database):
    scene, a = searched(database, *LATE_FAULT)
    hold_finals(scene, a, TRUTH)
    scene.revise(budget=5)
    reply = scene.claim(b := scene.join("b"))
    assert (reply.stage, reply.disqualified) == (Stage.SEARCHING, ["racy"])
    assert [each.value for each in reply.observations] == [16, None, 4.5, 99]
    assert [value for _, value in scene.ledger.do(candidates.for_warm_start, UID)][1] is None
    found = status(scene)
    assert (found.best.trial, found.best.value, "trial 2" in found.warnings[0]) == (3, 4, True)
    scene.try_out(b, "new", 5.0)
    assert hold_finals(scene, b, TRUTH | {"new": 5.0}) == [["good", "new", "default"]]
    assert status(scene).best.trial == 3


@pytest.mark.parametrize(("target", "stage"), [(2, Stage.SEARCHING), (4, Stage.FINISHED)])
def test_a_target_that_only_it_had_met_is_not_reached(database, target, stage):
    scene, a = searched(database, *LATE_FAULT, budget=9, search={"target": target})
    hold_finals(scene, a, TRUTH)
    assert scene.summary().stage is stage
    if stage is Stage.SEARCHING:
        scene.try_out(a, "new", 1.5)
        hold_finals(scene, a, TRUTH | {"new": 1.5})
    found = status(scene)
    assert found.condition("Complete").reason == "TargetReached" and found.best.value <= target


def test_a_failure_counts_though_its_lineup_was_voided(database):
    scene, a = searched(database, *LATE_FAULT)
    lineup = scene.claim(a).lineup
    scene.revise(budget=5)
    scene.report_finals(a, lineup, ["default"], racy=WRONG, default=16.0)
    assert (status(scene).best.trial, scene.claim(a).disqualified) == (1, ["racy"])


def test_a_failure_counts_though_the_finals_are_given_up(tmp_path):
    scene, a = searched(tmp_path, {"default": 3.0, "p": 1.0, "q": 2.0}, {}, finalists=1)
    hold_finals(scene, a, {"default": WRONG, "p": DISTURBED, "q": DISTURBED})
    failed = [each.key for each in scene.trials() if each.conclusion.value is None]
    assert (failed, "given up" in status(scene).warnings[-1]) == (["default"], True)


def test_a_run_whose_every_candidate_failed_fails_again_under_a_raised_budget(database):
    scene, a = searched(database, {"default": 1.0}, {"p": 4.0})
    hold_finals(scene, a, {"default": WRONG, "p": WRONG})
    assert status(scene).condition("Failed").reason == "NoValidCandidate"
    scene.revise(budget=3)
    scene.try_out(a, "q", None)
    assert hold_finals(scene, a, {}) == []
    assert status(scene).condition("Failed").reason == "NoValidCandidate"


def test_a_live_runner_stops_pruning_against_it():
    best = BestTime(Definition.of(tuning_run().spec, {}, "cpu"))
    for key, seconds in {"slow": 16.0, "racy": 1.0}.items():
        best.note(Candidate(key=key), Timed(seconds))
        best.tell([Observation(arrival=1, candidate=Candidate(key=key), value=seconds)])
    best.tell([Observation(arrival=0, candidate=Candidate(key="racy"))])
    assert [each.seconds for each in best.to_beat(Candidate(key="next"))] == [16, 16]
