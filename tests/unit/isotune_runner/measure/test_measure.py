import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest

from isotune.protocol.messages import Definition
from isotune.schema.model import FieldError
from isotune_runner.check import preparation
from isotune_runner.check.comparison import difference
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.measure.statistics import estimate
from tests.support.runs import tuning_run


@pytest.mark.parametrize(
    ("count", "ranks"), [(5, None), (6, (1, 6)), (20, (6, 15)), (100, (40, 61))]
)
def test_the_interval_has_the_tabulated_ranks(count, ranks):
    assert estimate(random.Random(0).sample(range(1, count + 1), count)).interval == ranks


def test_the_approximation_for_many_samples_joins_the_exact_ranks():
    assert estimate(range(1000)).interval[0] == estimate(range(1001)).interval[0] == 468


def test_a_difference_says_where_and_by_how_much():
    right = np.ones((2, 2))
    argument = Argument("out", right, right, rtol=1e-3)
    assert difference(argument, right * 1.0005) is None
    message = difference(argument, np.array([[1, 1], [np.nan, 1.01]]))
    assert "out: 2 of 4 values are wrong; the first, at [1, 0], is nan where 1 is right" in message
    assert "is 1.00000001" in difference(Argument("out", right, right), right + 1.1e-8)


def test_large_integers_are_compared_exactly():
    right = np.array([2**60])
    assert difference(Argument("out", right, right), right + 1)


def test_a_tvm_problem_gets_fresh_inputs_constant_inputs_and_guard_zones(tmp_path):
    def problem(seed, number=0):
        xs = np.full(2, seed)
        return Problem((Argument("xs", xs), Argument("out", xs, 2 * xs)), "NumPy")

    workload = SimpleNamespace(problem=problem, default=lambda: None)
    definition = Definition.of(tuning_run().spec, {}, "cpu")
    preparation.write_problem(workload, definition, tmp_path / "problem")
    made = pickle.loads((tmp_path / "problem").read_bytes())
    assert [each.constant for each in (*made.arguments, *made.fresh)] == [True, False] * 2
    assert made.guard_zone and made.fresh[0].initial[0] != made.arguments[0].initial[0]


def test_energy_is_refused_once_auto_turns_out_not_to_be_cuda():
    spec = tuning_run(objective={"metric": "energy"}).spec
    assert not Definition.of(spec, {}, "cuda").is_timed
    with pytest.raises(FieldError, match="the device is cpu; use cuda"):
        Definition.of(spec, {}, "cpu")
