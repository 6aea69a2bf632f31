"""Each problem has its own best, baseline and finals, and from those comes its row."""

import json

import numpy as np
import pytest

from isotune.ledger.database import Refused
from isotune.protocol.messages import Stage
from isotune.results.status import Placement, status_of
from isotune.schema.trial import Outcome
from isotune.space.cover import safest_cover
from tests.support.runs import START, result
from tests.support.sweeps import TableScene


def status(scene):
    return status_of(scene.summary(), Placement(1), None, START)


def timed(scene, cells):
    """`cells` has a list for each problem, with the value of each `x`."""
    for n, values in enumerate(cells):
        for x, value in enumerate(values):
            scene.time(n, x, value)
    return scene


def test_the_smallest_problem_does_not_win_for_the_rest(database):
    scene = timed(TableScene(database, budget=6), [[2, 1, 3], [200, 400, 25]])
    assert scene.rows() == [(1, 1, 2), (2, 25, 200)]
    found = status(scene)
    assert (found.phase, found.best, found.warnings) == ("Succeeded", None, [])
    assert found.table.to_json() == {"problems": 2, "tuned": 2, "configurations": 2, "speedup": 4}
    assert [each.number for each in scene.trials()] == [1, 2, 3, 4, 5, 6]
    assert scene.trials()[3].problem == {"n": 1}


def test_the_speedup_is_weighted(tmp_path):
    traffic = {
        "problems": {"file": "t.csv", "dimensions": []},
        "files": {"t.csv": "n,weight\n0,3\n1,1"},
    }
    assert status(timed(TableScene(tmp_path, **traffic), [[1], [16, 1]])).table.speedup == 2


def test_what_is_in_use_stays_where_intervals_overlap(tmp_path):
    scene = TableScene(tmp_path)
    for n, high in enumerate([9.6, 9.4]):
        scene.time(n, 0, 10, low=9.5, high=10.5)
        scene.time(n, 1, 9, low=8.5, high=high)
    assert scene.rows() == [(0, 10, 10), (1, 9, 10)]


def test_each_problem_has_finals_and_a_tie_keeps_what_is_in_use(database):
    scene = timed(TableScene(database, count=3, budget=9, finalists=2), [[10, 5, 6]] * 3)
    assert scene.hold_finals({1: 7, 2: 6, 0: 12}, tied=[2]) == [1, 2, 0]
    assert "1 of 3 problems" in status(scene).condition("Complete").message
    scene.hold_finals({1: 9.9, 2: 11, 0: 10}, tied=[1, 0])
    scene.hold_finals({1: 5, 2: 6, 0: result(None, outcome=Outcome.DISTURBED)}, tied=[1])
    assert scene.rows() == [(2, 6, 12), (0, 10, 10), (0, 10, 10)]
    assert scene.summary().stage is Stage.FINISHED


def test_runners_hold_different_problems_finals_and_take_over_a_dead_ones(database):
    scene = timed(TableScene(database, budget=4, finalists=1), [[10, 5]] * 2)
    other = scene.join("b")
    first, second = (scene.claim(who).lineup for who in (scene.who, other))
    assert [each.candidates[0].problem for each in (first, second)] == [{"n": 0}, {"n": 1}]
    scene.hold_finals({1: 4, 0: 10}, tied=[1], who=other)
    assert scene.claim(other).lineup is None
    scene.die(scene.who)
    scene.hold_finals({1: 3, 0: 10}, tied=[1], who=other)
    assert (scene.rows(), status(scene).phase) == ([(1, 3, 10), (1, 4, 10)], "Succeeded")


def test_a_leader_that_fails_reopens_only_its_own_problem(tmp_path):
    scene = TableScene(tmp_path, budget=6, finalists=1)
    for n in (0, 1):
        timed_in_order = [(0, 10, None), (1, 1, None), (2, 4, Outcome.PRUNED)]
        for x, value, outcome in timed_in_order:
            scene.time(n, x, value, outcome=outcome)
    scene.hold_finals({1: result(None, outcome=Outcome.WRONG_RESULT), 0: 10}, tied=[0])
    assert scene.hold_finals({2: 4, 0: 10}, tied=[2]) == [0, 2]
    assert scene.hold_finals({1: 1, 0: 10}, tied=[1]) == [1, 0]
    assert scene.rows() == [(2, 4, 10), (1, 1, 10)]
    assert "The first was trial 2, for n=0. WrongResult" in status(scene).warnings[0]


def test_a_raised_budget_holds_all_finals_again(tmp_path):
    scene = timed(TableScene(tmp_path, budget=4, finalists=1), [[10, 5]] * 2)
    for _ in range(2):
        scene.hold_finals({1: 6, 0: 10}, tied=[1])
    scene.revise(5, **scene.spec)
    assert scene.rows() == [(1, 5, 10)] * 2
    scene.time(1, 2, 3)
    assert [scene.hold_finals({0: 10, 1: 6, 2: 2}, tied=[x]) for x in (1, 2)] == [[1, 0], [2, 0]]
    assert scene.rows() == [(1, 6, 10), (2, 2, 10)]


@pytest.mark.parametrize("finalists", [0, 2])
def test_a_problem_that_nothing_works_for_fails_alone(tmp_path, finalists):
    scene = timed(TableScene(tmp_path, budget=4, finalists=finalists), [[None, None], [2, 1]])
    if finalists:
        scene.hold_finals({1: 1, 0: 2}, tied=[1])
    found = status(scene)
    assert (found.phase, found.table.tuned, scene.rows()) == ("Succeeded", 1, [None, (1, 1, 2)])
    [warning] = found.warnings
    assert warning.startswith("Nothing that was tried works for 1 problem (n=0)")


def test_a_run_in_which_nothing_works_fails_but_not_for_its_defaults_alone(tmp_path):
    scene = timed(TableScene(tmp_path, count=60, budget=500), [[None]] * 60)
    assert scene.summary().stage is Stage.SEARCHING
    for x in range(1, 51):
        scene.time(0, x, None)
    assert status(scene).condition("Failed").reason == "NoValidCandidate"


CELLS = [[10, 1, 9, 2], [10, 11, 1, 2], [10, 11, 9, 8]]


@pytest.mark.parametrize(
    ("most", "chosen", "cost"), [(1, [3, 3, 3], 0.5874), (2, [1, 2, 2], 0.04), (3, [1, 2, 3], 0)]
)
def test_the_best_cover_and_its_cost(database, most, chosen, cost):
    scene = timed(TableScene(database, 3, 12, {"maxConfigurations": most}), CELLS)
    assert [row[0] for row in scene.rows()] == chosen
    assert (status(scene).table.configurations, status(scene).table.cover_cost) == (most, cost)


def test_a_cover_makes_no_row_worse_however_much_that_would_gain(tmp_path):
    scene = timed(TableScene(tmp_path, 2, 4, {"maxConfigurations": 1}), [[100, 1], [10, 10.1]])
    assert scene.rows() == [(0, 100, 100), (0, 10, 10)]


def test_where_no_cover_spares_every_row_the_fastest_is_chosen():
    costs = np.array([[0, 0.01], [0, 0.01], [5, 0.01]])
    assert safest_cover(costs, costs > 0, 1, [0]) == [1]


@pytest.mark.parametrize(("final", "chosen"), [(2, 3), (None, 0)])
def test_a_pruned_trial_joins_a_cover_only_through_the_finals(tmp_path, final, chosen):
    scene = TableScene(tmp_path, 2, 6, {"maxConfigurations": 1}, finalists=1)
    for n, best in enumerate((1, 2)):
        for x, value, outcome in [(0, 10, None), (best, 1, None), (3, 2, Outcome.PRUNED)]:
            scene.time(n, x, value, outcome=outcome)
    assert scene.hold_finals({1: 1, 3: 2, 0: 10}, tied=[1]) == [1, 3, 0]
    scene.hold_finals({2: 1, 3: final, 0: 10}, tied=[2])
    assert [row[0] for row in scene.rows()] == [chosen] * 2


def test_status_stays_small_with_the_most_problems(tmp_path):
    values = [f"{n:0200}" for n in range(2000)]
    many = {"dimensions": [{"name": "n", "values": values}]}
    scene = TableScene(tmp_path, budget=2000, problems=many, search={"maxDuration": "1s"})
    scene.time(0, 0, 1)
    scene.now += 5
    scene.claim(scene.who)
    found = status(scene)
    assert "Nothing was tried for 1999 problems" in found.warnings[0]
    assert len(json.dumps(found.to_json())) < 8192


def test_a_runner_cannot_make_up_a_problem(tmp_path):
    scene = TableScene(tmp_path)
    with pytest.raises(Refused, match="no such problem"):
        scene.claim(scene.who, ["key@2"])
