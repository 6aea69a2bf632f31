"""One search over all of a run's problems."""

import math
import statistics
from collections import Counter

import numpy as np
import pytest

from isotune_runner.search.choice import make_for_problems
from isotune_runner.search.cross_timing import CrossTiming
from isotune_runner.search.features import Features
from isotune_runner.search.joint_process import JointProcess, Known
from tests.support import sweeps
from tests.support.runs import manifest

STRATEGIES = ["model", "random", "grid"]


def tune(document, budget, time, seed=0, batch=1, earlier=()):
    search = make_for_problems(
        sweeps.definition(document), budget=budget, seed=seed, earlier=earlier
    )
    tried = []
    while len(tried) < budget and (found := search.ask(min(batch, budget - len(tried)))):
        search.tell(results := [(each, time(**each.values)) for each in found])
        tried += results
    return tried


def slowdown(tried):
    def best(size):
        return min(filter(None, (sweeps.seconds(size, t, d) for t in sweeps.TILES for d in (2, 3))))

    def found(size):
        return min(value for each, value in tried if value and each.problem == {"size": size})

    return statistics.geometric_mean(found(size) / best(size) for size in sweeps.SIZES)


def command(dimensions, parameters, constraints=(), problems=None, **spec):
    return manifest(
        workload={"command": {"args": ["true"]}},
        space={"parameters": parameters, "constraints": [*constraints]},
        problems={"dimensions": [{"name": n, "values": v} for n, v in dimensions.items()]}
        | (problems or {}),
        **spec,
    )


@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_each_valid_pair_is_tried_once_with_the_defaults_first(strategy, batch):
    tiles = [{"name": "tile", "values": [8, 1, 2, 4]}, {"name": "way", "values": ["a", "b"]}]
    document = command({"n": [0, 2, 8]}, tiles, ["tile <= n"], search={"strategy": strategy})
    tried = [each for each, _ in tune(document, 100, lambda n, tile, way: tile, batch=batch)]
    assert len(tried) == len({each.key for each in tried}) == 4 + 8
    assert all(each.parameters["tile"] <= each.problem["n"] for each in tried)
    assert [(e.problem["n"], e.parameters["tile"]) for e in tried if e.default] == [(2, 1), (8, 8)]
    assert tried[0].default and tried[1].default


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_new_search_goes_on_from_what_it_is_told(strategy):
    document = sweeps.replay(search={"strategy": strategy})
    before = tune(document, 30, sweeps.seconds)
    search = make_for_problems(sweeps.definition(document), budget=200, seed=1)
    search.tell(before[:-4])
    after = search.ask(200, [each for each, _ in before[-4:]])
    assert len({e.key for e in after} | {e.key for e, _ in before}) == len(after) + 30 == 120


def test_what_one_size_teaches_serves_the_rest():
    def mean(strategy):
        document = sweeps.replay(search={"strategy": strategy})
        return statistics.mean(slowdown(tune(document, 36, sweeps.seconds, n)) for n in range(4))

    assert mean("model") - 1 < (mean("random") - 1) / 3


def test_a_configuration_that_has_failed_is_seldom_tried_on_another_size():
    tried = tune(sweeps.replay(), 36, sweeps.seconds)
    failed = Counter(repr(each.parameters) for each, value in tried if value is None)
    assert 1 <= max(failed.values()) <= 2


def test_a_warm_start_saves_trials():
    earlier = [[(each.values, value) for each, value in tune(sweeps.replay(), 60, sweeps.seconds)]]
    cold, warm = (
        statistics.mean(
            slowdown(tune(sweeps.replay(), 13, sweeps.seconds, n, earlier=e)) for n in range(3)
        )
        for e in ((), earlier)
    )
    assert warm - 1 < (cold - 1) / 2


def test_texts_as_dimensions_and_a_space_too_large_to_list():
    ranges = [{"name": name, "min": 1, "max": 10**6, "scale": "log"} for name in "abc"]
    document = command({"n": [10, 1000], "kind": ["x", "y"]}, ranges, ["a <= 100 * n"])

    def time(n, kind, a, b, c):
        return 1 + (math.log(a / n) ** 2 + math.log(b / {"x": 30, "y": 3000}[kind]) ** 2) / 10

    tried = tune(document, 80, time)
    assert all(each.values["a"] <= 100 * each.values["n"] for each, _ in tried)
    for number in range(4):
        assert min(value for each, value in tried if each.problem_number == number) < 1.1


@pytest.mark.parametrize("strategy", ["model", "random"])
def test_the_budget_follows_the_weights(strategy):
    ranges = [{"name": name, "min": 1, "max": 50} for name in "ab"]
    document = command({}, ranges, problems={"file": "t"}, search={"strategy": strategy})
    document["spec"]["files"] = {"t": "kind,weight\nrare,1\ncommon,100"}
    centre = {"rare": 10, "common": 40}
    tried = tune(document, 20, lambda kind, a, b: 9 + abs(a - centre[kind]) + abs(b - 20))
    counts = Counter(each.problem["kind"] for each, _ in tried)
    assert counts["common"] > 2 * counts["rare"]


def test_a_hopeless_problem_does_not_take_the_budget():
    def time(size, tile, depth):
        return None if size == 16 else sweeps.seconds(size, tile, depth)

    tried = tune(sweeps.replay(), 36, time)
    assert 2 <= sum(each.problem == {"size": 16} for each, _ in tried) <= 9


@pytest.mark.parametrize("strategy", ["model", "random"])
def test_the_winners_are_timed_on_their_neighbours(strategy):
    tried = tune(sweeps.replay(search={"strategy": strategy}), 100, sweeps.seconds)
    timed = {(each.problem_number, repr(each.parameters)) for each, _ in tried}
    for number in range(1, 5):
        own = [
            (value, repr(e.parameters))
            for e, value in tried
            if value and e.problem_number == number
        ]
        assert {(number - 1, min(own)[1]), (number + 1, min(own)[1])} <= timed


def test_the_processs_gradient_is_its_likelihoods():
    rng, points = (
        np.random.default_rng(0),
        sweeps.definition(sweeps.replay()).problem_spaces().whole.points,
    )
    features = Features(points.axes)
    process = JointProcess(features, rng.normal(size=(5, 2)) * 3, np.array([True, False]))
    known = Known(
        features.of(points.draw(rng, 30)), rng.integers(5, size=30), rng.normal(size=30) / 9
    )

    def likelihood(change):
        process._settings.logs = process._settings.prior + change
        process._unpack()
        covariance = process._parts(known)[0] + process._levels(known.problems)
        covariance += (process._noise + 1e-5) * np.eye(30)
        fit = known.scores @ np.linalg.solve(covariance, known.scores)
        return -(fit + np.linalg.slogdet(covariance)[1]) / 2

    expected = process._gradient(known)
    found = [(likelihood(e) - likelihood(-e)) / 2e-4 for e in 1e-4 * np.eye(len(expected))]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_the_trials_kept_for_a_cover_finish_timing_one():
    """Each problem has a winner of its own, which looks perfect until it is timed elsewhere."""
    sizes, budget = [2**n for n in range(24)], 96
    document = command({"n": sizes}, [{"name": "x", "min": 0, "max": 24}])
    spaces = sweeps.definition(document).problem_spaces()
    timing, tried = CrossTiming(spaces, "minimize", budget, 1), {}

    def note(candidate):
        x = candidate.parameters["x"]
        tried[candidate.key] = x
        timing.tell(candidate, 1 + abs(x - 1 - candidate.problem_number) / 24 if x else 9)

    for number in range(len(sizes)):
        note(spaces.in_use(number))
        note(spaces.candidate(number, {"x": number + 1}))
    for number in range(budget - timing.reserve - len(tried)):
        note(spaces.candidate(number, {"x": number + 2}))
    while len(tried) < budget and (candidate := timing.next(tried)):
        note(candidate)
    assert max(Counter(filter(None, tried.values())).values()) == len(sizes)
