"""The manifest that `isotune.tune` makes of its arguments."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from typing import Any

from isotune.schema.names import API_VERSION, KIND
from isotune.sdk.errors import InputError
from isotune.triton.internals import function_of, plain

_SOURCE, _PROBLEMS = "source.py", "problems.csv"


def function_manifest(
    functions: Mapping[str, Any], source: str | None, name: str | None, spec: dict[str, Any]
) -> dict[str, Any]:
    given = {field: each for field, each in functions.items() if each is not None}
    python = {field: _reference(field, each, source) for field, each in given.items()}
    if "kernel" in python:
        python["triton"] = {"kernel": python.pop("kernel")}
    spec = {field: value for field, value in spec.items() if value is not None}
    files = {**spec.get("files", {}), **({_SOURCE: source} if source else {})}
    space, problems = spec.get("space", {}), spec.get("problems")
    if not isinstance(space, Mapping):
        raise InputError('space: give the values of each parameter, as in {"BLOCK": [64, 128]}')
    if "parameters" not in space:
        spec["space"] = {"parameters": _listed(space)}
    if constraints := spec.pop("constraints", None):
        spec["space"] = {**spec["space"], "constraints": constraints}
    if isinstance(problems, Mapping):
        if problems.keys().isdisjoint(("dimensions", "file")):
            spec["problems"] = {"dimensions": _listed(problems)}
    elif problems is not None:
        spec["problems"], files[_PROBLEMS] = {"file": _PROBLEMS}, _csv(problems)
    tuned = given.get("kernel", given.get("function"))
    own = tuned if isinstance(tuned, str) else getattr(function_of(tuned), "__name__", "")
    name = name or "-".join(re.findall("[a-z0-9]+", own.lower()))[:40].strip("-") or "function"
    spec |= {"workload": {"python": python}, "files": files}
    return {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec}


def _reference(field: str, value: Any, source: str | None) -> Any:
    if not isinstance(value, str) or not value.isidentifier():
        return value
    if not source:
        raise InputError(f"{field}: {value} is only a name; pass the function, or give source")
    return f"{_SOURCE}:{value}"


def _listed(values: Mapping[str, Any]) -> list[dict[str, Any]]:
    def each_of(given: Any) -> list[Any]:
        is_several = isinstance(given, Iterable) and not isinstance(given, str)
        return [*map(_value, given if is_several else [given])]

    return [{"name": name, "values": each_of(each)} for name, each in values.items()]


def _value(given: Any) -> Any:
    """A dtype or None becomes its name."""
    return plain(given) if given is None or type(given).__name__ == "dtype" else given


def _csv(problems: Any) -> str:
    rows = [*problems] if isinstance(problems, Iterable) else []
    if not rows or not all(isinstance(e, Mapping) and e.keys() == rows[0].keys() for e in rows):
        raise InputError(
            'problems: give each dimension\'s values, as in {"M": [1, 64]}, or a list of dicts '
            "that all have the same keys"
        )
    writer = csv.DictWriter(text := io.StringIO(), [*rows[0]], lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _value(each) for name, each in row.items()} for row in rows)
    return text.getvalue()
