"""Lengths of time, written as Kubernetes writes them: `500ms`, `90s`, `1h30m`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from isotune.schema.model import cel

_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = r"([0-9]{1,6}(\.[0-9]+)?)(ms|s|m|h)"
_PATTERN = f"^({_TERM})+$"
_ADVICE = "must be a time above zero with its unit, such as 500ms, 90s or 1h30m"


def seconds(duration: str) -> float:
    return sum(float(number) * _UNITS[unit] for number, _, unit in re.findall(_TERM, duration))


def _checked(text: str) -> str:
    if not re.fullmatch(_PATTERN, text) or seconds(text) <= 0:
        raise ValueError(_ADVICE)
    return text


_RULE = cel(f"self.matches(r'{_PATTERN}') && duration(self) > duration('0s')", _ADVICE)

Duration = Annotated[
    str,
    Field(max_length=32, json_schema_extra={"x-kubernetes-validations": [{**_RULE}]}),
    AfterValidator(_checked),
]
