"""Turns a failed validation into sentences that name the field and the remedy."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from isotune.schema.model import FieldError

_KINDS = {
    "model_type": "a mapping",
    "dict_type": "a mapping",
    "list_type": "a list",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text",
}
_MEMBERS = {
    ("bool", "bool_type"),
    ("int", "int_type"),
    ("float", "float_type"),
    ("str", "string_type"),
}
_TOP_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_METADATA_FIELDS = (
    *("name", "generateName", "namespace", "labels", "annotations", "finalizers"),
    *("ownerReferences", "uid", "resourceVersion", "generation", "managedFields", "selfLink"),
    *("creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"),
)


@dataclass(frozen=True)
class Mistake:
    location: tuple[str | int, ...]
    message: str

    def __str__(self) -> str:
        return f"{field_at(self.location)}: {self.message}"


def mistakes(error: ValidationError) -> list[Mistake]:
    """`error` is from validating a whole TuningRun."""
    found: list[Mistake] = []
    unions: dict[tuple[str | int, ...], list[ErrorDetails]] = {}
    for details in error.errors(include_url=False):
        # pydantic complains once for each member of a union, and adds its name to the location.
        if (*details["loc"][-1:], details["type"]) in _MEMBERS:
            unions.setdefault(details["loc"][:-1], []).append(details)
        else:
            found.append(_mistake(details))
    return found + [_misfit(location, members) for location, members in unions.items()]


def strangers(data: Mapping[str, Any], dropped: Iterable[tuple[str | int, ...]]) -> list[Mistake]:
    """The unknown fields that validation won't see: those outside `spec`, and null ones."""
    metadata = data["metadata"] if isinstance(data.get("metadata"), dict) else {}
    locations = [*((name,) for name in data), *(("metadata", name) for name in metadata), *dropped]
    return [
        Mistake(location, _unknown(location))
        for location in locations
        if (known := _fields_at(location[:-1])) and location[-1] not in known
    ]


def field_at(location: Iterable[str | int]) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return "".join(steps).removeprefix(".")


def location_of(field: str) -> tuple[str | int, ...]:
    """From `a.b[2].c`."""
    return tuple(int(step) if step.isdecimal() else step for step in re.findall(r"[^].[]+", field))


def _mistake(details: ErrorDetails) -> Mistake:
    location, kind, given = details["loc"], details["type"], details["input"]
    if kind == "value_error":
        cause = details["ctx"]["error"]
        below = location_of(cause.field) if isinstance(cause, FieldError) else ()
        return Mistake(location + below, str(cause))
    if kind == "missing":
        return Mistake(location, "is required; add it")
    if kind == "extra_forbidden":
        return Mistake(location, _unknown(location))
    if kind == "string_pattern_mismatch":
        wanted = _schema_at(location).get("description", details["msg"])
        return Mistake(location, f"{_shown(given)} has the wrong form. {wanted}")
    if kind in _KINDS:
        return _misfit(location, [details])
    message = details["msg"].replace(" after validation", "").partition(" should ")[2]
    suffix = "" if ", not " in message else f", not {_shown(given)}"
    return Mistake(location, f"must {message}{suffix}" if message else details["msg"])


def _misfit(location: tuple[str | int, ...], members: list[ErrorDetails]) -> Mistake:
    given, kinds = members[0]["input"], [each["type"] for each in members]
    advice = ""
    if "string_type" not in kinds:
        is_quoted = isinstance(given, str) and re.fullmatch("[-+.0-9][-+.e0-9]*|true|false", given)
        advice = "; remove the quotes" if is_quoted else ""
    elif isinstance(given, bool):
        advice = "; put it in quotes, since YAML takes y, n, yes, no, on and off for booleans"
    elif isinstance(given, int | float) and len(kinds) == 1:
        timed = "duration" in str(_schema_at(location).get("x-kubernetes-validations"))
        advice = "; add a unit, as in 90s" if timed else "; put it in quotes"
    elif given == {}:
        advice = "; put text that starts with { in quotes"
    wanted = " or ".join(_KINDS[kind] for kind in kinds)
    return Mistake(location, f"must be {wanted}, not {_shown(given)}{advice}")


def _unknown(location: tuple[str | int, ...]) -> str:
    name, known = str(location[-1]), _fields_at(location[:-1])
    if name.count(")") > name.count("("):
        return "unknown field; a comma ends a value within braces, so put that value in quotes"
    # A line that is indented one step too little, or too much.
    if homes := [each for each in known if name in _fields_at((*location[:-1], each))]:
        return f"unknown field; does it belong under {' or '.join(homes)}?"
    spellings = {each.lower(): each for each in known}
    if nearest := difflib.get_close_matches(name.lower(), spellings, n=1, cutoff=0.75):
        return f"unknown field; did you mean {spellings[nearest[0]]}?"
    if len(location) > 1 and name in _fields_at(location[:-2]):
        return "unknown field; is it indented too far?"
    if nearest := difflib.get_close_matches(name.lower(), spellings, n=1):
        return f"unknown field; did you mean {spellings[nearest[0]]}?"
    return f"unknown field; the fields here are {', '.join(known)}"


def _fields_at(location: tuple[str | int, ...]) -> tuple[str, ...]:
    if location[:1] == ("spec",):
        return tuple(_schema_at(location).get("properties", ()))
    if location == ("metadata",):
        return _METADATA_FIELDS
    return () if location else _TOP_FIELDS


def _schema_at(location: tuple[str | int, ...]) -> dict[str, Any]:
    # Only a mistake needs the schema, and the code that makes it.
    from isotune.schema.crd import schema

    node = schema()
    for step in location:
        below = node.get("items") if isinstance(step, int) else node.get("properties", {}).get(step)
        node = below or {}
    return node


def _shown(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
