import pytest

from isotune.ledger import runners
from isotune.ledger.stopping import HOPELESS_TRIALS
from isotune.protocol.messages import Departure, Stage
from isotune.schema.reasons import Reason
from tests.support.runs import COMMAND, Scene


def endings(scene, values):
    who = scene.join("a")
    for key, value in enumerate(values):
        scene.try_out(who, str(key), value)
        yield scene.summary().ending


def test_patience_counts_trials_since_the_last_gain(database):
    found = list(endings(Scene(database, search={"patience": 2}), [5, 6, 4, None, 4]))
    assert found == [None] * 4 + [Reason.PatienceSpent]


@pytest.mark.parametrize(("goal", "values"), [("minimize", [1, 0]), ("maximize", [-1, 0.5])])
def test_a_target_follows_the_goal(database, goal, values):
    objective = {"metric": "score", "goal": goal}
    scene = Scene(database, search={"target": 0}, workload=COMMAND, objective=objective)
    assert list(endings(scene, values)) == [None, Reason.TargetReached]


@pytest.mark.parametrize(("search", "ends"), [({}, True), ({"patience": 99}, False)])
def test_a_run_in_which_nothing_works_ends_early_unless_told_to_be_patient(database, search, ends):
    *before, last = endings(Scene(database, budget=1000, search=search), [None] * HOPELESS_TRIALS)
    assert (any(before), bool(last)) == (False, ends)


def test_max_duration_counts_only_time_with_a_live_runner_and_counts_it_once(database):
    scene = Scene(database, search={"maxDuration": "30s"})

    def after(seconds, *who):
        scene.now += seconds
        return [scene.claim(each).stage for each in who][-1]

    scene.now += 20
    a, b = scene.join("a"), scene.join("b")
    assert after(20, a, b) is after(3600, a, b) is Stage.SEARCHING
    for who in (a, b):
        scene.ledger.do(runners.leave, who, Departure())
    scene.now += 20
    c = scene.join("c")
    assert (after(9, c), after(1, c)) == (Stage.SEARCHING, Stage.FINISHED)
    assert scene.summary().ending is Reason.TimeSpent


@pytest.mark.parametrize(("finalists", "values"), [(0, [5, 6]), (2, [None])])
def test_a_late_gain_counts_but_only_a_new_spec_reopens_the_run(tmp_path, finalists, values):
    scene = Scene(tmp_path, count=2, search={"patience": 1}, finalists=finalists)
    late = scene.join("b")
    scene.claim(late, ["late"])
    assert list(endings(scene, values))[-1] is Reason.PatienceSpent
    assert scene.summary().stage is Stage.FINISHED

    scene.report(late, "late", 1.0)
    found = scene.summary()
    assert (found.stage, found.ending, found.best.value) == (
        Stage.FINISHED,
        Reason.PatienceSpent,
        1,
    )
    assert scene.claim(late, ["more"]).held == []
    scene.revise(budget=20)
    assert scene.summary().stage is Stage.SEARCHING


def test_a_late_trial_does_not_change_why_a_run_finished(database):
    scene = Scene(database, budget=3, count=2, search={"patience": 1})
    scene.claim(late := scene.join("b"), ["late"])
    assert list(endings(scene, [5, 6]))[-1] is Reason.PatienceSpent
    scene.report(late, "late", 7.0)
    assert scene.summary().ending is Reason.PatienceSpent


def test_the_baseline_may_be_the_last_claim_of_a_run(database):
    scene = Scene(database)
    scene.claim(who := scene.join("a"), ["baseline", "p"])
    scene.report(who, "p")
    assert scene.claim(who, exhausted=True).stage is Stage.DRAINING
    scene.report(who, "baseline")
    assert scene.summary().stage is Stage.FINISHED
