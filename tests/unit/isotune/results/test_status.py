from datetime import timedelta

import pytest

from isotune.results.status import Placement, status_of
from isotune.results.units import time_text
from isotune.schema.reasons import Reason
from isotune.schema.trial import Outcome
from tests.support.runs import COMMAND, START, Scene


def status(scene, running=1, obstacle=None, previous=None, now=START):
    return status_of(scene.summary(), Placement(running, obstacle), previous, now)


def test_the_speedup_is_against_the_default(tmp_path):
    scene = Scene(tmp_path, budget=4)
    a = scene.join("a")
    scene.try_out(a, "p", 0.004)
    assert (status(scene).baseline, status(scene).best.speedup) == (None, None)
    for key, value in (("default", 0.006), ("q", 0.002), ("r", None)):
        scene.try_out(a, key, value)
    found = status(scene)
    assert (found.best.trial, found.best.display, found.best.speedup) == (3, "2 ms", 3)
    assert (found.baseline.trial, found.baseline.stand_in) == (2, False)
    assert found.trials.by_outcome == {"BuildFailed": 1, "Measured": 3}
    assert (found.phase, found.condition("Complete").status) == ("Succeeded", "True")


def test_the_first_that_works_stands_in_for_a_failed_default(tmp_path):
    scene = Scene(tmp_path)
    a = scene.join("a")
    for key, value in (("default", None), ("p", 4.0), ("q", 1.0)):
        scene.try_out(a, key, value)
    found = status(scene)
    assert (found.baseline.trial, found.baseline.stand_in, found.best.speedup) == (2, True, 4)


def test_with_no_valid_candidate_it_fails_and_shows_the_commonest_error(tmp_path):
    scene = Scene(tmp_path, budget=3)
    a = scene.join("a")
    scene.try_out(a, "p", None, message="rare", outcome=Outcome.CRASHED)
    for key in "qr":
        scene.try_out(a, key, None, message="undeclared {name}")
    found = status(scene)
    assert (found.phase, found.condition("Complete").status) == ("Failed", "False")
    assert "BuildFailed (2 of 3): undeclared {name}" in found.condition("Failed").message


def test_the_phase_follows_the_runners(tmp_path):
    scene, full = Scene(tmp_path), Reason.Unschedulable("full")
    assert status(scene, 0).phase == status(scene, 0, full).phase == "Pending"
    assert status(scene, 0, Reason.Interrupted()).phase == "Suspended"
    partly = status(scene, 1, full)
    assert (partly.phase, partly.condition("Scheduled").reason) == ("Running", "Unschedulable")


def test_only_a_condition_that_turned_gets_a_new_time(tmp_path):
    scene, later = Scene(tmp_path), START + timedelta(hours=1)
    first = status(scene, 0)
    assert status(scene, 0, previous=first, now=later) == first
    turned = status(scene, 1, previous=first, now=later).conditions
    assert [each.type for each in turned if each.last_transition_time == later] == ["Scheduled"]


def test_a_status_stays_small(tmp_path):
    scene = Scene(tmp_path, budget=50)
    for index in range(50):
        who = scene.join(f"{index:063}", model="m" * 96, device=f"{index:0300}")
        scene.try_out(who, str(index), None, message="x" * 16_000)
    assert len(status(scene).model_dump_json()) < 32 * 1024


def test_runners_of_one_device_share_its_entry(tmp_path):
    scene = Scene(tmp_path)
    for name in "ab":
        scene.try_out(scene.join(name, device="gpu"), name)
    assert [(each.id, each.pod, each.trials) for each in status(scene).devices] == [("gpu", "b", 2)]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(1234, "1230 s"), (0.0009996, "1 ms"), (0.000412, "412 µs"), (5e-9, "5 ns")],
)
def test_times_are_rounded_for_people(seconds, text):
    assert time_text(seconds) == text


def test_a_given_baseline_is_outside_the_budget_and_is_never_the_best(tmp_path):
    scene = Scene(tmp_path, budget=1)
    a = scene.join("a")
    assert scene.try_out(a, "baseline", 1.0) == scene.report(a, "baseline", 9.0) == 0
    scene.try_out(a, "default", 2.0)
    found = status(scene)
    assert (found.trials.total, found.best.trial, found.best.speedup) == (1, 1, 0.5)
    assert (found.baseline.source, found.baseline.value) == ("Given", 1.0)


def test_a_failed_baseline_is_not_replaced_in_silence(tmp_path):
    scene = Scene(tmp_path)
    a = scene.join("a")
    scene.try_out(a, "baseline", None, message="no such kernel")
    scene.try_out(a, "default")
    assert status(scene).baseline.source == "Default"
    assert "no such kernel" in status(scene).warnings[0]


def test_a_score_has_no_unit_or_speedup_and_a_pruned_trial_never_wins(tmp_path):
    scene = Scene(tmp_path, workload=COMMAND, objective={"metric": "score", "goal": "maximize"})
    a = scene.join("a")
    scene.try_out(a, "default", -2.0, metrics={"time": 2})
    scene.try_out(a, "p", 0.0, metrics={"time": 1})
    scene.try_out(a, "q", 5.0, outcome=Outcome.PRUNED)
    best = status(scene).best
    assert (best.trial, best.metric, best.unit, best.display) == (2, "score", "", "0")
    assert best.speedup is None


def test_packing_is_judged_by_device_time_for_each_trial(tmp_path):
    scene = Scene(tmp_path)
    a = scene.join("a")
    for key, seconds, concurrency in (("p", 10, 1), ("q", 15, 3), ("r", 15, 3)):
        span = {"started_at": START, "finished_at": START + timedelta(seconds=seconds)}
        scene.try_out(a, key, concurrency=concurrency, **span)
        assert (status(scene).packing is None) == (key == "p")
    assert (status(scene).packing.trials, status(scene).packing.throughput_gain) == (2, 2)
    assert status(scene).trials.by_outcome == {"Measured": 3}


def failed_run(folder, **announced):
    scene = Scene(folder, budget=2)
    a = scene.join("a", **announced)
    for key in ("baseline", "default", "p"):
        scene.try_out(a, key, None, message="unknown type")
    assert status(scene).condition("Failed").reason == "NoValidCandidate"
    return status(scene)


def test_something_is_said_to_stand_in_while_the_run_goes_on(tmp_path):
    scene = Scene(tmp_path)
    a = scene.join("a", warnings=["no default"], warning_codes=["DefaultUnusable"])
    for key in ("baseline", "default"):
        scene.try_out(a, key, None)
    announced, derived = status(scene).warnings
    assert announced == "no default"
    assert "so the first candidate that works is used" in derived


def test_nothing_is_said_to_stand_in_when_nothing_works(tmp_path):
    announced = {
        "any words": "BaselineUnusable",
        "other words": "DefaultUnusable",
        "the baseline failed to load: the name of a file": None,
        "from a later release": "Unheard",
    }
    found = failed_run(tmp_path, warnings=[*announced], warning_codes=[*announced.values()])
    assert found.warnings == [*announced][2:]


def test_a_released_runners_warnings_are_known_without_their_codes(tmp_path):
    announced = [
        "the baseline failed (BuildFailed: unknown type), so its results can't be compared with",
        "the default configuration failed (BuildFailed: unknown type), so results are compared",
        "The default configuration failed, so outputs are compared with those of the first",
        "The default configuration breaks a constraint, so the first valid one stands in.",
        "out is not checked",
    ]
    assert failed_run(tmp_path, warnings=announced).warnings == ["out is not checked"]


def test_codes_that_do_not_pair_with_the_warnings_are_refused(tmp_path):
    with pytest.raises(ValueError, match="warningCodes for each warning"):
        Scene(tmp_path).join("a", warnings=["one", "two"], warning_codes=[None])
