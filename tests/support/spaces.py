"""Small builders of spaces."""

from isotune.schema.space import Space
from isotune.space.configurations import Configurations


def configurations(*constraints, **parameters):
    """Each parameter is a list of values, or a mapping of its fields."""
    fields = [
        {"name": name, **(given if isinstance(given, dict) else {"values": given})}
        for name, given in parameters.items()
    ]
    space = Space.model_validate({"parameters": fields, "constraints": list(constraints)})
    return Configurations(space)


def huge(*constraints):
    """10^12 points, before constraints."""
    return configurations(*constraints, **{name: {"min": 1, "max": 1000} for name in "abcd"})


ONE_IN_100_000 = "(a * 7919 + b * 104729 + c * 1299709 + d * 31) % 100000 == 7"
