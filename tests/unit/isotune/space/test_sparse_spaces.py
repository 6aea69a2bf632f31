"""Few valid configurations among very many."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings

from isotune.schema.expressions import Expression, ExpressionError
from isotune.space.axis import Axis
from isotune.space.bisection import narrow_down
from isotune_runner.search import random
from isotune_runner.search.choice import make
from tests.support.runs import COMMAND, Scene
from tests.support.spaces import configurations
from tests.unit.isotune.space.test_expression_properties import NUMBERS, SEEDED, expressions


def cube(constraint, top=10**9, **more):
    return configurations(constraint, **{name: {"min": 1, "max": top} for name in "abc"}, **more)


def everything(name, space):
    search = make(name, space, goal="minimize", budget=1000, seed=0)
    found = [space.default()]
    while more := search.ask(32):
        found += more
    return [tuple(each.parameters.values()) for each in found], search


@pytest.mark.parametrize(
    ("space", "count"),
    [
        (cube("a * b * c == 4096", 4096), 91),
        (cube("a * b * c == 4096"), 91),
        (cube("a + b + c == 100"), 4851),
        (cube("a % 4096 == 0 and b % 4096 == 0 and c == a + b", 20_000), 6),
        (cube("4096 % (a * b * c) == 0"), 455),
        (cube("a * b * c == (64 if m == 'x' else 8)", m=["x", "y"]), 28 + 10),
    ],
)
def test_they_are_counted_exactly(space, count):
    space.check()
    assert space.size() == (count, True)


def test_too_many_to_list_are_estimated():
    # The sum of the divisor function d3 up to a million.
    assert cube("a * b * c <= 10 ** 6").size() == (pytest.approx(106_030_594, rel=0.02), False)


@pytest.mark.parametrize("name", ["grid", "random", "model"])
def test_each_strategy_tries_them_all(name):
    tried, search = everything(name, cube("a * b * c == 4096"))
    wanted = [(2**i, 2**j, 2 ** (12 - i - j)) for i in range(13) for j in range(13 - i)]
    assert sorted(tried) == wanted
    assert name == "grid" or not search.gave_up


def test_a_search_that_only_finds_no_more_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(random, "_PATIENCE", 1)
    monkeypatch.setattr(random, "_BLOCKS", 4)
    powers_of_two = configurations("a & (a - 1) == 0", a={"min": 1, "max": 2**40})
    tried, search = everything("random", powers_of_two)
    assert len(tried) < 41 and search.gave_up

    scene = Scene(tmp_path, workload=COMMAND)
    scene.try_out(a := scene.join("a"), "default")
    scene.claim(a, exhausted=True, gave_up=True)
    assert scene.summary().ending.name == "SearchGaveUp"


SMALL = configurations(
    a={"min": -4, "max": 9}, b={"min": -1.5, "max": 2, "step": 0.5}, m=["x", 2]
).space.parameters


@settings(SEEDED, max_examples=150)
@given(expressions(*NUMBERS, "'x'", "m"))
def test_bisection_drops_no_valid_point(text):
    axes, expression = [Axis(each) for each in SMALL], Expression(text)
    low, high = narrow_down(axes, [expression], 1000)
    assert np.array_equal(low, high)
    for point in set(itertools.product(*(range(a.count) for a in axes))) - set(map(tuple, low)):
        values = {axis.name: axis.decode(code) for axis, code in zip(axes, point, strict=True)}
        try:
            assert not expression.evaluate(values), values
        except ExpressionError:
            continue
