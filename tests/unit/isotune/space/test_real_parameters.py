import hashlib
import json

import pytest

from isotune.schema.space import Space
from isotune.space.configurations import Configurations


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"values": [0.5, 2]}, "[0.5, 2.0]"),
        ({"values": [1, 2], "type": "real"}, "[1.0, 2.0]"),
        ({"values": [1.0, 2.0]}, "[1, 2]"),
        ({"values": [2, 0.5, True, "auto"]}, '[2.0, 0.5, true, "auto"]'),
        ({"values": [2**60 + 1, 1], "type": "real"}, f"[{2**60 + 1}, 1.0]"),
        ({"min": 1, "max": 2, "step": 0.5}, "[1.0, 1.5, 2.0]"),
        ({"min": 1, "max": 2, "step": 1, "type": "real"}, "[1.0, 2.0]"),
        ({"min": 1, "max": 2.5, "step": 1}, "[1, 2]"),
    ],
)
def test_a_real_parameter_gives_floats_under_the_keys_that_were_released(given, shown):
    space = Configurations(Space.model_validate({"parameters": [{"name": "x"} | given]}))
    points = [point for block in space.points.walk() for point in block]
    candidates = [space.candidate(space.points.decode(each)) for each in points]
    assert json.dumps([each.parameters["x"] for each in candidates]) == shown
    assert repr(space.default().parameters) == repr(candidates[0].parameters)
    for candidate, point in zip(candidates, points, strict=True):
        released = json.dumps(candidate.parameters).replace(".0}", "}")
        assert candidate.key == hashlib.sha256(released.encode()).hexdigest()[:32]
        assert space.points.encode(candidate.parameters) == point


def test_the_end_of_a_continuous_range_is_a_float():
    space = Space.model_validate({"parameters": [{"name": "x", "min": 0, "max": 0.5}]})
    assert repr(Configurations(space).default().parameters) == "{'x': 0.0}"
