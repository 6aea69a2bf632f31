import itertools
import subprocess
import sys

import pytest
from pydantic import ValidationError

from isotune.schema.model import FieldError
from isotune.schema.space import Space
from isotune.space.configurations import Configurations
from tests.support.spaces import ONE_IN_100_000, configurations, huge


@pytest.mark.parametrize(
    ("fields", "blamed"),
    [
        ({}, "values"),
        ({"values": [1, 1.0]}, "values"),
        ({"values": [1], "max": 2}, "max"),
        ({"values": [1, 2], "default": True}, "default"),
        ({"min": 1}, "max"),
        ({"min": 2, "max": 1}, "max"),
        ({"min": 1, "max": 9, "step": 0}, "step"),
        ({"min": 1, "max": 9, "step": 2, "default": 4}, "default"),
        ({"min": 0, "max": 1, "scale": "log"}, "min"),
        ({"min": 0.5, "max": 9, "type": "integer"}, "type"),
        ({"min": 0, "max": 1, "step": 1e-200}, "step"),
    ],
)
def test_a_wrong_parameter_blames_its_field(fields, blamed):
    with pytest.raises(ValidationError) as caught:
        configurations(p=fields)
    assert caught.value.errors()[0]["ctx"]["error"].field == blamed


@pytest.mark.parametrize("value", [None, [1], float("nan"), 2**70])
def test_a_wrong_value_is_one_mistake(value):
    with pytest.raises(ValidationError) as caught:
        configurations(p=[1, value])
    assert [each["loc"] for each in caught.value.errors()] == [("parameters", 0, "values", 1)]


def test_names_must_agree():
    with pytest.raises(ValueError, match="did you mean BLOCK"):
        configurations("BLOK > 1", BLOCK=[1]).space.check_constraints()
    with pytest.raises(ValidationError, match="given twice"):
        Space.model_validate({"parameters": [{"name": "a", "values": [1]}] * 2})


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({"values": [1, True, "1"]}, 3),
        ({"min": 1.0, "max": 4.0}, 4),
        ({"min": 0, "max": 10, "step": 3}, 4),
        ({"min": 0.1, "max": 0.3, "step": 0.1, "default": 0.3}, 3),
        ({"min": 1, "max": 1000, "scale": "log"}, 1000),
        ({"min": 0.5, "max": 0.5}, 1),
        ({"min": 0, "max": 1, "type": "real"}, None),
        ({"min": 0.5, "max": 2}, None),
    ],
)
def test_counts_a_parameters_values(fields, count):
    assert configurations(p=fields).size() == (count, count is not None)


def test_no_parameters_make_one_configuration():
    assert configurations().size() == (1, True)
    assert configurations().default().parameters == {}


def test_the_size_is_what_trying_every_point_gives():
    space = configurations(
        "a * b <= 24", "m == 'x' or a % b == 0", "c != 2", "b * 2 ** 70 + a != 2 ** 70 + 1",
        a={"min": 1, "max": 12}, c=[1, 2, 3], b=[1, 2, 3, 8], m=["x", "y"], free=[0, 1],
    )  # fmt: skip
    pairs = itertools.product(range(1, 13), [1, 2, 3, 8], "xy")
    valid = sum(a * b <= 24 and (m == "x" or a % b == 0) and a * b > 1 for a, b, m in pairs)
    assert space.size() == space.points.size() == (valid * 4, True)


def test_a_huge_space_is_counted_where_it_can_be_and_else_estimated():
    assert huge().size() == (10**12, True)
    assert huge("a + b <= 100").size() == (4950 * 10**6, True)
    assert huge("a + b > c + d").size() == (pytest.approx(5e11, rel=0.02), False)
    assert huge(ONE_IN_100_000).size() == (pytest.approx(1e7, rel=0.4), False)


def test_the_first_valid_configuration_stands_in_for_the_default():
    parameters = {"a": {"values": [1, 2, 4], "default": 4}, "b": [8, 2, 1]}
    valid, broken = configurations("a < b", **parameters), configurations("a == b", **parameters)
    assert (valid.default_is_valid, valid.default().parameters) == (True, {"a": 4, "b": 8})
    assert (broken.default_is_valid, broken.default().parameters) == (False, {"a": 1, "b": 1})
    assert broken.default().default


def test_a_stand_in_is_found_in_a_real_range():
    assert 0.5 < configurations("x > 0.5", x={"min": 0.1, "max": 1}).default().parameters["x"] < 0.6


@pytest.mark.parametrize(
    ("constraints", "blamed", "message"),
    [
        (["a < 9", "a + b > 30", "b < 9"], 2, "no configuration satisfies 'b < 9' along with"),
        (["a > 1", "1 > 2"], 1, "no configuration satisfies"),
        (["a + b + c + d < 0", "a > 1"], 0, "no sampled configuration"),
        (["a > 1", "a % (b - 5) == 0"], 1, "divides by zero where a=2, b=5"),
        (["a < 'x'"], 0, "mixes kinds"),
    ],
)
def test_check_names_the_constraint_at_fault(constraints, blamed, message):
    with pytest.raises(FieldError, match=message) as caught:
        huge(*constraints).check()
    assert caught.value.field == f"spec.space.constraints[{blamed}]"


def test_one_constraint_may_guard_another():
    space = configurations("8 % b == 0", "b > 0", b=[0, 2, 3])
    space.check()
    assert space.size() == (1, True)


def test_a_key_depends_only_on_the_parameters():
    key = configurations().candidate({"a": 1, "b": "x"}).key
    assert key == configurations(a=[1], b=["x"]).default().key
    assert key == configurations().candidate({"b": "x", "a": 1.0}).key
    assert key != configurations().candidate({"a": True, "b": "x"}).key


def test_a_listed_space_is_its_rows():
    rows = [{"a": 2, "b": "x"}, {"a": 1, "b": "y"}, {"a": 1, "b": "x"}, {"a": 2, "b": "x"}]
    space = Configurations.listed(rows)
    assert (space.size(), space.default().parameters) == ((3, True), rows[0])
    assert space.points.size() == (3, True)


def test_a_space_without_constraints_is_checked_without_numpy():
    program = (
        "import sys; from isotune.space.configurations import Configurations, Space\n"
        "space = Configurations(Space(parameters=[{'name': 'a', 'min': 1, 'max': 9}]))\n"
        "space.check(), space.size(), space.default(); print('numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
