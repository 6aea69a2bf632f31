"""What strategies over a space of parameters add to the contract, and what is special to each."""

import itertools
import math
import statistics

import numpy as np
import pytest

from isotune.schema.expressions import Expression
from isotune.space.configurations import Configurations
from isotune_runner.errors import WorkloadError
from isotune_runner.search.choice import make, resolve
from isotune_runner.search.evidence import Evidence
from isotune_runner.search.features import FeatureKind
from isotune_runner.search.gaussian_process import GaussianProcess
from tests.support.spaces import ONE_IN_100_000, configurations, huge

each_strategy = pytest.mark.parametrize("name", ["grid", "random", "model"])
SMALL = configurations(
    "a * b <= 16", a=[1, 2, 4, 8], b=[1, 3, 4], m=["x", 1, True], on=[False, True]
)
WIDE = configurations(a={"min": 1, "max": 30}, b={"min": 1, "max": 30}, m=["x", "y", "z"])
TIGHT = huge(ONE_IN_100_000)


def strategy(name, space, seed=0, goal="minimize", earlier=()):
    return make(name, space, goal=goal, budget=100, seed=seed, earlier=earlier)


def run(search, space, objective, trials):
    """Its trials, the default's first."""
    history, asked = [], [space.default()]
    while asked and len(history) < trials:
        history.append((asked[0].parameters, objective(asked[0].parameters)))
        search.tell([(asked[0], history[-1][1])])
        asked = search.ask(1)
    return history


def bowl(p):
    return (p["a"] - 21) ** 2 + (p["b"] - 8) ** 2 + 40 * (p.get("m") != "y")


def least(history):
    return min(value for _, value in history if value is not None)


@each_strategy
@pytest.mark.parametrize(
    "objective", [bowl, lambda p: None, lambda p: 0.0, lambda p: None if p["on"] else -1e300]
)
def test_tries_each_configuration_once_and_then_stops(name, objective):
    search = strategy(name, SMALL)
    tried = [parameters for parameters, _ in run(search, SMALL, objective, 1000)]
    assert len({repr(each) for each in tried}) == len(tried) == SMALL.size().count == 60
    assert all(each["a"] * each["b"] <= 16 for each in tried)
    assert search.ask(1) == []


@each_strategy
def test_proposes_nothing_told_or_pending(name):
    others = strategy("random", SMALL, seed=9).ask(40)
    search = strategy(name, SMALL)
    search.tell([(each, bowl(each.parameters)) for each in others[:25]])
    found = search.ask(5, others[25:]) + search.ask(100, others[25:])
    assert len(found) == 19
    assert len({each.key for each in [SMALL.default(), *others, *found]}) == 60


@each_strategy
def test_no_parameters_leave_nothing_to_propose(name):
    assert strategy(name, configurations()).ask(3) == []


@each_strategy
def test_keeps_to_a_recordings_rows(name):
    rows = [{"a": a, "b": (a * 7) % 11, "m": "xy"[a % 2]} for a in range(30, 0, -1)]
    space = Configurations.listed(rows)
    tried = [parameters for parameters, _ in run(strategy(name, space), space, bowl, 99)]
    assert sorted(tried, key=lambda each: -each["a"]) == rows


@each_strategy
def test_works_in_a_huge_tight_space(name):
    tried = [parameters for parameters, _ in run(strategy(name, TIGHT), TIGHT, bowl, 16)]
    assert len({repr(each) for each in tried}) == 16
    assert all(Expression(ONE_IN_100_000).evaluate(each) for each in tried)


@each_strategy
def test_repeats_for_a_seed(name):
    first, again, other = (run(strategy(name, WIDE, seed), WIDE, bowl, 25) for seed in (1, 1, -2))
    assert first == again
    assert (first == other) == (name == "grid")


def test_auto_is_grid_only_if_the_budget_covers_the_space():
    assert [resolve("auto", SMALL, budget) for budget in (59, 60)] == ["model", "grid"]
    assert resolve("auto", configurations(x={"min": 0.5, "max": 1}), 10**9) == "model"


def test_grid_goes_in_the_manifests_order():
    space = configurations("a != c", a=[3, 1], b={"min": 0.1, "max": 0.3, "step": 0.1}, c=[2, 1])
    wanted = [
        each for each in itertools.product([3, 1], [0.1, 0.2, 0.3], [2, 1]) if each[::2] != (1, 1)
    ]
    found = strategy("grid", space).ask(99)
    assert [tuple(each.parameters.values()) for each in found] == wanted[1:]


def test_grid_refuses_a_real_range():
    with pytest.raises(WorkloadError, match=r"parameters\[1\] a step"):
        strategy("grid", configurations(a=[1], x={"min": 0.5, "max": 1}))


@pytest.mark.parametrize("constraints", [(), ("x > 0",)])
@pytest.mark.parametrize("kind", ["integer", "real"])
def test_random_is_even_over_a_log_scale(kind, constraints):
    space = configurations(
        *constraints,
        x={"min": 1, "max": 10**4, "scale": "log", "type": kind},
        y={"min": 0, "max": 10**6},
    )
    drawn = [each.parameters["x"] for each in strategy("random", space).ask(1000)]
    assert 60 < statistics.median(drawn) < 160


@pytest.mark.parametrize(
    ("goal", "sign", "offset"), [("minimize", 1, -500), ("maximize", -1e-6, 0)]
)
def test_the_model_finds_an_optimum_of_any_sign_and_goal(goal, sign, offset):
    history = run(strategy("model", WIDE, goal=goal), WIDE, lambda p: sign * bowl(p) + offset, 60)
    assert min(bowl(parameters) for parameters, _ in history) <= 1


def test_the_model_searches_real_and_log_ranges():
    space = configurations(
        "x < 0.9",
        x={"min": 0, "max": 1, "type": "real"},
        lr={"min": 1e-6, "max": 1, "scale": "log"},
    )

    def loss(p):
        return math.hypot(p["x"] - 0.3, (math.log10(p["lr"]) + 4) / 6)

    assert least(run(strategy("model", space), space, loss, 50)) < 0.01


def test_the_model_searches_a_space_too_large_to_list():
    def distance(p):
        return math.dist(p.values(), (700, 200, 450, 900))

    assert least(run(strategy("model", huge()), huge(), distance, 80)) < 30


def test_the_model_begins_with_powers_of_two_but_finds_an_optimum_that_has_none():
    space = configurations(a=[*range(1, 31)], b=[*range(1, 31)], m=["x", "y", "z"])
    powers = []
    for seed in range(5):
        history = run(
            strategy("model", space, seed), space, lambda p: bowl(p | {"b": p["b"] - 5}), 120
        )
        powers += [p["a"].bit_count() == 1 for p, _ in history[1:8]]
        assert least(history) == 0
    assert statistics.fmean(powers) > 0.4  # At random it would be a sixth.


def test_the_model_learns_from_failures():
    history = run(strategy("model", WIDE), WIDE, lambda p: bowl(p) if p["a"] > 18 else None, 60)
    # At random, 30 of these would fail.
    assert sum(value is None for _, value in history[10:]) < 15


def test_the_model_keeps_away_from_pending_claims():
    space = configurations(a={"min": 0.5, "max": 30}, b={"min": 0.5, "max": 30})
    apart = {True: 0, False: 0}
    for seed, heeded in itertools.product(range(6), apart):
        search = strategy("model", space, seed)
        others = strategy("random", space, seed + 50).ask(12)
        search.tell([(each, bowl(each.parameters)) for each in others])
        [first] = search.ask(1)
        [second] = search.ask(1, [first] if heeded else [])
        apart[heeded] += math.dist(first.parameters.values(), second.parameters.values())
    assert apart[True] > 2 * apart[False]


def test_the_model_tries_beside_the_best_a_value_that_is_bad_everywhere_else():
    space = configurations(**{name: [1, 2, 3, 4] for name in "abcdefgh"}, m=["good", "bad"])

    def objective(p):
        distance = sum((p[name] - 2) ** 2 for name in "abcdefgh")
        return 1 + distance if p["m"] == "good" else 100 * distance

    assert least(run(strategy("model", space), space, objective, 160)) == 0


def test_the_evidence_is_bounded_and_keeps_the_best():
    rng = np.random.default_rng(0)
    evidence, sizes = Evidence("minimize", rng), []
    for value in rng.permutation(10_000):
        evidence.add(np.array([value]), float(value))
        sizes.append(len(evidence.points))
    assert sizes[499] == sizes[-1] < 500
    assert set(range(50)) <= {point[0] for point in evidence.points}


def test_the_gaussian_process_learns_which_feature_matters():
    features = np.random.default_rng(0).random((140, 6))
    scores = np.sin(8 * features[:, 0])
    errors = []
    for steps in (0, 60):
        process = GaussianProcess([FeatureKind.MAGNITUDE] * 6, range(6))
        process.fit(features[:40], scores[:40], steps)
        process.condition(features[:40], scores[:40])
        errors.append(np.abs(process.mean(features[40:]) - scores[40:]).mean())
    assert errors[1] < errors[0] / 4


def test_a_warm_start_helps_across_scales_and_spaces():
    before = configurations(a={"min": 1, "max": 40}, b=[2, 5, 9, 20], m=["w", "y"], gone=[0, 1])
    earlier = run(strategy("random", before), before, lambda p: 1000 * bowl(p) + 7, 150)
    cold, warm = (
        [
            least(run(strategy("model", WIDE, seed, earlier=runs), WIDE, bowl, 12))
            for seed in range(3)
        ]
        for runs in ([], [earlier])
    )
    assert max(warm) <= 2 < statistics.fmean(cold)


def test_a_misleading_or_useless_warm_start_does_no_lasting_harm(caplog):
    opposite = run(strategy("random", WIDE), WIDE, lambda p: -bowl(p), 100)
    earlier = [opposite, [], [({"other": 1}, 1.0)], [({"a": 1}, None)]]
    assert least(run(strategy("model", WIDE, earlier=earlier), WIDE, bowl, 60)) <= 1
    assert caplog.text.count("no result that fits") == 3
