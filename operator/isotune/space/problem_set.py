"""Works out a run's problems: from its manifest, from a file of traffic, or from a recording."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from isotune.schema.model import FieldError
from isotune.schema.problems import (
    MOST_DIMENSIONS,
    WEIGHT,
    Dimension,
    Problem,
    Problems,
    ProblemSet,
)
from isotune.schema.space import Space, real
from isotune.schema.spec import Spec
from isotune.space import current_table
from isotune.space.configurations import Configurations, recording_of
from isotune.space.csv_files import CsvError, read_csv

_Weights = dict[tuple[Any, ...], float]
_LARGEST_WEIGHT = 1e100


def problem_set(spec: Spec, files: Mapping[str, str]) -> ProblemSet | None:
    """Raises `FieldError`, for any mistake in the spec that takes its files to find."""
    if not (given := spec.problems):
        return None
    names, space = [each.name for each in given.dimensions], spec.space
    field = "problems.file" if given.file else "problems.dimensions"
    weights: _Weights = {}
    if given.file:
        names, weights = _from_file(given.file, files[given.file.removeprefix("./")], names)
    if spec.workload.chosen.is_recorded:
        weights, space = _from_recording(spec, given, files, names, weights)
    elif not given.file:
        weights = dict.fromkeys(itertools.product(*(e.values or () for e in given.dimensions)), 1.0)

    defined = {each.name: each.define for each in given.dimensions}
    dimensions = [
        Dimension.model_construct(name=name, values=[*dict.fromkeys(v)], define=defined.get(name))
        for name, v in zip(names, zip(*weights, strict=True), strict=True)
    ]
    reals = {each.name for each in dimensions if each.parameter().is_real()}
    reals -= reals if spec.workload.chosen.is_recorded else set()
    rows = [
        {name: real(v) if name in reals else v for name, v in zip(names, values, strict=True)}
        for values in weights
    ]
    try:
        spec.check_count(field, len(rows))
        spec.check_names(dimensions)
    except FieldError as error:
        raise FieldError(f"spec.{error.field}", str(error)) from None
    try:
        for row in rows:
            spec.workload.chosen.check_problem(row)
    except FieldError as error:
        raise FieldError(f"spec.workload.{spec.workload.kind}.{error.field}", str(error)) from None
    in_use = current_table.configurations(
        given.current, files, rows, None if spec.space_is_found else space
    )
    problems = [
        Problem(values=row, weight=weight, current=current)
        for row, weight, current in zip(rows, weights.values(), in_use, strict=True)
    ]
    return ProblemSet(
        dimensions=dimensions, problems=problems, max_configurations=given.max_configurations
    )


def _from_file(file: str, text: str, declared: list[str]) -> tuple[list[str], _Weights]:
    try:
        return _traffic(text, declared)
    except CsvError as error:
        raise FieldError("spec.problems.file", f"{file}: {error}") from None


def _traffic(text: str, declared: list[str]) -> tuple[list[str], _Weights]:
    """The weights of a size that is listed again add up."""
    columns, lines = read_csv(text, declared)
    columns = [WEIGHT if e.lower() == WEIGHT and e not in declared else e for e in columns]
    names = declared or [each for each in columns if each != WEIGHT]
    if others := [each for each in columns if each not in (*names, WEIGHT)]:
        advice = "remove it, rename it to weight, or add it to spec.problems.dimensions"
        raise CsvError(f"the column {others[0]!r:.60} is no dimension; {advice}")
    if not 0 < len(names) <= MOST_DIMENSIONS:
        raise CsvError(f"it has {len(names)} dimensions; give it from 1 to {MOST_DIMENSIONS}")
    weights: _Weights = {}
    rows = [(line, dict(zip(columns, cells, strict=True))) for line, cells in lines]
    for name in names:
        _check_column(name, [(line, row[name]) for line, row in rows])
    for line, row in rows:
        weight = row.get(WEIGHT, 1)
        if not (isinstance(weight, int | float) and 0 <= weight <= _LARGEST_WEIGHT):
            shown = "missing" if weight is None else f"{weight!r:.40}"
            raise CsvError(f"line {line}: the weight is {shown}; give a number, 0 or more")
        key = tuple(row[name] for name in names)
        weights[key] = weights.get(key, 0.0) + weight
    if not any(weights.values()):
        raise CsvError("every weight is 0; give some problem more")
    return names, weights


def _check_column(name: str, cells: Sequence[tuple[int, object]]) -> None:
    [(is_text, _)] = Counter(isinstance(each, str) for _, each in cells[::-1]).most_common(1)
    for line, each in cells:
        if each is None:
            raise CsvError(f"line {line} has no {name}; add one, or remove the line")
        if isinstance(each, str) != is_text:
            others = "text" if is_text else "numbers"
            raise CsvError(
                f"line {line}: {name} is {each!r:.40}, but other lines have {others}; correct or "
                "remove the line"
            )


def _from_recording(
    spec: Spec, given: Problems, files: Mapping[str, str], names: list[str], wanted: _Weights
) -> tuple[_Weights, Space]:
    file, recording = recording_of(spec.workload, files)
    columns = [*recording.rows[0].parameters]
    if lacking := [name for name in names if name not in columns]:
        advice = f"{file} has no {lacking[0]}; choose from {', '.join(columns):.400}"
        raise FieldError("spec.problems.dimensions", advice)
    recorded = dict.fromkeys(tuple(e.parameters[n] for n in names) for e in recording.rows)
    for at, name in enumerate(names):
        if len({isinstance(each[at], str) for each in recorded}) > 1:
            advice = f"in {file}, {name} mixes numbers with text; correct it"
            raise FieldError("spec.problems.dimensions", advice)
    for at, dimension in enumerate(given.dimensions):
        if absent := {*(dimension.values or ())} - {each[at] for each in recorded}:
            advice = f"{file} has no {dimension.name} of {min(absent)!r}; remove that"
            raise FieldError(f"spec.problems.dimensions[{at}].values", advice)
    if absent_rows := [each for each in wanted if each not in recorded]:
        shown = dict(zip(names, absent_rows[0], strict=True))
        raise FieldError(
            "spec.problems.file", f"{file} has no timings for {shown}; remove that row"
        )
    chosen = wanted or {
        each: 1.0
        for each in recorded
        if all(not d.values or v in d.values for d, v in zip(given.dimensions, each, strict=True))
    }
    if not chosen:
        advice = f"{file} has no problem with these values together; add some"
        raise FieldError("spec.problems.dimensions", advice)
    rows = [{n: v for n, v in e.parameters.items() if n not in names} for e in recording.rows]
    return chosen, Configurations.listed(rows).space  # type: ignore[arg-type]
