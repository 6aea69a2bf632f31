"""Recorded timings: Kernel Tuner's caches, T4 results and CSV files, read into one form."""

import json
import re
import statistics
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from isotune.schema.text import json_fault, without_bom, without_lone_surrogates
from isotune.schema.trial import Outcome
from isotune.space.csv_files import CsvError, NoHeading, read_csv

Value = bool | int | float | str

UNKNOWN_DEVICE = "unknown device"
_ABSENT = "unset"
_MILLISECOND = 1e-3
# "milisecond" is how Kernel Tuner spells it.
_UNITS = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milisecond"), _MILLISECOND),
    **dict.fromkeys(("us", "\u00b5s", "\u03bcs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanosecond"), 1e-9),
}
_FAILURES = {
    "CompilationFailedConfig": Outcome.BUILD_FAILED,
    "compile": Outcome.BUILD_FAILED,
    "timeout": Outcome.TIMED_OUT,
    "correctness": Outcome.WRONG_RESULT,
    **{each.value: each for each in Outcome if each not in (Outcome.MEASURED, Outcome.PRUNED)},
}
_INVALIDITIES = ("correct", "compile", "runtime", "timeout", "correctness", "constraints")
_OUTSIDE_THE_SPACE = ("InvalidConfig", "constraints")
# What early releases of Kernel Tuner recorded as the time of a failure.
_FAILED_TIME = 1e20
_CACHE = re.compile(r'"cache"\s*:\s*\{')
_KEY = re.compile(r'[\s,]*"((?:[^"\\]|\\.)*)"\s*:\s*')
_LATER_ROW = re.compile(r'(\n|\},)[ \t]*"[^"\n]*"\s*:\s*\{')
_BOOKKEEPING = frozenset(
    f"{step}_time" for step in ("compile", "verification", "benchmark", "strategy", "framework")
)


class RecordingError(ValueError):
    """The text can't be replayed. The message gives the cause and the remedy."""


@dataclass(frozen=True, slots=True)
class Row:
    """One configuration. It has `seconds` exactly when its outcome is Measured."""

    parameters: dict[str, Value]
    seconds: float | None
    samples: tuple[float, ...] = ()
    """In seconds."""
    outcome: Outcome = Outcome.MEASURED
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """Whatever else was recorded, such as GFLOP/s, in the file's own units."""


@dataclass(frozen=True)
class Recording:
    device: str
    rows: tuple[Row, ...]
    """In the file's order, each configuration once, all with the same parameter names."""
    warnings: tuple[str, ...] = ()


def read_recording(text: str) -> Recording:
    warnings: list[str] = []
    if listed := _csv_rows(text):
        return Recording(UNKNOWN_DEVICE, _distinct(listed, warnings), tuple(warnings))
    document = _parse(without_bom(text), warnings)
    rows: list[Row | None]
    match document:
        case {"cache": dict(cache)}:
            device, names = document.get("device_name"), _cache_names(document)
            objective = str(document.get("objective"))
            rows = [_cache_row(key, row, names, objective) for key, row in cache.items()]
        case {"results": list(results)}:
            metadata = _mapping(document.get("metadata"))
            device, rows = _t4_device(metadata), _t4_rows(results, metadata, warnings)
        case {"ConfigurationSpace": _}:
            raise RecordingError("this is a T1 file, which has no timings; use `isotune import`")
        case _:
            raise RecordingError(
                "it has no `cache` object and no `results` list; "
                "give a Kernel Tuner cache or T4 results"
            )
    distinct = _distinct([row for row in rows if row], warnings)
    if not distinct:
        raise RecordingError("it holds no configurations; give the file of a tune that tried some")
    words = device.split() if isinstance(device, str) else []
    name = "".join(filter(str.isprintable, " ".join(words)))
    return Recording(name or UNKNOWN_DEVICE, distinct, tuple(warnings))


def identity(parameters: Mapping[str, object]) -> str:
    """Equal for equal configurations. Unlike a tuple's equality, it tells true from 1."""
    return repr(sorted(parameters.items()))


def _csv_rows(text: str) -> list[Row]:
    """None of text that has no heading with `time`, as JSON has not."""
    if without_bom(text[:4096]).lstrip().startswith(("{", "[")):
        return []
    try:
        names, lines = read_csv(text, ["time"])
    except NoHeading:
        return []
    except CsvError as error:
        raise RecordingError(str(error)) from None
    rows = []
    for line, cells in lines:
        given = dict(zip(names, cells, strict=True))
        time = given.pop("time")
        parameters = {name: each for name, each in given.items() if each is not None}
        if not parameters or len(parameters) < len(given):
            raise RecordingError(
                f"line {line} lacks a parameter's value; add it, or remove the line"
            )
        if seconds := _time(time):
            rows.append(Row(parameters, seconds))
        elif failure := _failure(parameters, "no time" if time is None else str(time)):
            rows.append(failure)
    return rows


def _parse(text: str, warnings: list[str]) -> Any:
    if not text.strip():
        raise RecordingError("it is empty; give a Kernel Tuner cache or T4 results")
    # Python writes these for bytes that were not UTF-8.
    text = without_lone_surrogates(text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if (document := _unclosed_cache(text)) is None:
            advice = (
                "repair it, or give a Kernel Tuner cache or T4 results, or CSV with a column time"
            )
            raise RecordingError(f"it {json_fault(error, advice)}") from None
    warnings.append(f"the cache was cut short; its {len(document['cache']):,} whole rows are used")
    return document


def _unclosed_cache(text: str) -> dict[str, Any] | None:
    """The cache up to its last whole row. None if it is no cache, or is damaged before its end.

    Kernel Tuner closes its cache's braces only at exit, so a crash leaves bad JSON.
    """
    if not (opening := _CACHE.search(text)):
        return None
    try:
        document: dict[str, Any] = json.loads(text[: opening.end()] + "}}")
    except (ValueError, RecursionError):
        return None
    decoder, position = json.JSONDecoder(), opening.end()
    with suppress(ValueError, RecursionError):
        while key := _KEY.match(text, position):
            document["cache"][key[1]], position = decoder.raw_decode(text, key.end())
    # A row after the broken one means damage, not an early end.
    return None if _LATER_ROW.search(text[position:].lstrip(", \t\r\n")) else document


def _distinct(rows: list[Row], warnings: list[str]) -> tuple[Row, ...]:
    latest = {identity(row.parameters): row for row in rows}
    if repeats := len(rows) - len(latest):
        warnings.append(f"rows that repeat a configuration: {repeats:,}; the last of each counts")
    return tuple(latest.values())


def _cache_names(document: dict[str, Any]) -> list[str]:
    names = document.get("tune_params_keys") or list(_mapping(document.get("tune_params")))
    if not (names and isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise RecordingError("tune_params_keys: must list the parameters' names; restore it")
    return names


def _cache_row(key: str, row: Any, names: list[str], objective: str) -> Row | None:
    where = f"cache[{key!r}]"
    row = _mapping(row)
    if missing := next((name for name in names if name not in row), None):
        raise RecordingError(f"{where}: has no value for {missing}; add one, or remove the row")
    parameters = {name: _value(row[name], f"{where}.{name}") for name in names}
    # A failure's name stands in a field of its own or, in older caches, for the objective.
    for mark in (row.get("__error__"), row.get("time"), row.get(objective)):
        if isinstance(mark, str) and _number(mark) is None:
            return _failure(parameters, mark)
    others = {k: v for k, v in row.items() if k not in parameters and k not in _BOOKKEEPING}
    samples = _samples(others.pop("times", None), _MILLISECOND)
    return _timed(parameters, others, _MILLISECOND, samples, where)


def _t4_device(metadata: dict[str, Any]) -> object:
    query = _mapping(_mapping(metadata.get("environment")).get("device_query"))
    return metadata.get("device") or metadata.get("device_name") or query.get("device_name")


def _t4_rows(results: list[Any], metadata: dict[str, Any], warnings: list[str]) -> list[Row | None]:
    unit = _unit(metadata.get("timeunit"), "metadata.timeunit")
    for index, result in enumerate(results):
        if not isinstance(_mapping(result).get("configuration"), dict):
            raise RecordingError(f"results[{index}]: has no `configuration`; add it, or remove it")
    names = list({name: None for result in results for name in result["configuration"]})
    if results and not names:
        raise RecordingError("its configurations have no parameters; give the results of a tune")
    if any(len(result["configuration"]) != len(names) for result in results):
        warnings.append(f"some configurations lack a parameter, which is shown as {_ABSENT!r}")
    if not unit and not any(_time_measurement(result).get("unit") for result in results):
        warnings.append("it names no unit, so milliseconds are assumed; set metadata.timeunit")
    rows = [_t4_row(result, names, unit, f"results[{i}]") for i, result in enumerate(results)]
    pairs = zip(rows, results, strict=True)
    if any(row and row.seconds and not _time_measurement(result) for row, result in pairs):
        warnings.append("where no measurement is named `time`, the mean of the runtimes is used")
    return rows


def _measurements(result: dict[str, Any]) -> list[dict[str, Any]]:
    listed = result.get("measurements")
    return [_mapping(entry) for entry in listed] if isinstance(listed, list) else []


def _time_measurement(result: dict[str, Any]) -> dict[str, Any]:
    return next((entry for entry in _measurements(result) if entry.get("name") == "time"), {})


def _t4_row(result: dict[str, Any], names: list[str], unit: float | None, where: str) -> Row | None:
    given = result["configuration"]
    parameters = {n: _value(given.get(n, _ABSENT), f"{where}.configuration.{n}") for n in names}
    time = _time_measurement(result)
    invalidity = str(result.get("invalidity", "correct")).strip().lower()
    if invalidity not in _INVALIDITIES:
        choices = ", ".join(_INVALIDITIES)
        raise RecordingError(f"{where}.invalidity: {invalidity!r:.40} is not known; use {choices}")
    if invalidity != "correct":
        # Our own exports name the outcome, since T4 calls several of them `runtime`.
        finer = str(result.get("outcome"))
        kind = finer if invalidity == "runtime" and finer in _FAILURES else invalidity
        return _failure(parameters, kind, str(result.get("message") or ""))
    if isinstance(mark := time.get("value"), str) and _number(mark) is None:
        return _failure(parameters, mark)
    if result.get("correctness") == 0:
        return _failure(parameters, "correctness")
    own_unit = _unit(time.get("unit"), f"{where}.measurements")
    runtimes = _mapping(result.get("times")).get("runtimes")
    samples = _samples(runtimes, unit or own_unit or _MILLISECOND)
    values = {str(m["name"]): m.get("value") for m in _measurements(result) if "name" in m}
    return _timed(parameters, values, own_unit or unit or _MILLISECOND, samples, where)


def _timed(
    parameters: dict[str, Value],
    values: dict[str, Any],
    unit: float,
    samples: tuple[float, ...],
    where: str,
) -> Row | None:
    recorded = values.get("time", [])
    if isinstance(recorded, list):
        samples = _samples(recorded, unit) or samples
        if not samples:
            raise RecordingError(f"{where}: has no time, and only timings replay; remove the row")
        seconds = statistics.fmean(samples)
    elif (time := _time(recorded)) is not None:
        seconds = time * unit
    else:
        return _failure(parameters, f"a time of {json.dumps(recorded)}")
    numbers = {name: _number(value) for name, value in values.items() if name != "time"}
    metrics = {name: number for name, number in numbers.items() if number is not None}
    return Row(parameters, seconds, samples, metrics=metrics)


def _failure(parameters: dict[str, Value], mark: str, message: str = "") -> Row | None:
    if mark in _OUTSIDE_THE_SPACE:
        return None
    outcome = _FAILURES.get(mark, Outcome.LAUNCH_FAILED)
    return Row(parameters, None, (), outcome, (message or f"recorded as a failure: {mark}")[:2000])


def _unit(name: object, where: str) -> float | None:
    if not (spelling := str(name or "").strip().lower()):
        return None
    if unit := _UNITS.get(spelling) or _UNITS.get(spelling.removesuffix("s")):
        return unit
    raise RecordingError(f"{where}: {name!r} is no unit of time; use s, ms, us or ns")


def _samples(recorded: object, unit: float) -> tuple[float, ...]:
    listed: Iterable[object] = recorded if isinstance(recorded, list) else ()
    return tuple(time * unit for time in map(_time, listed) if time)


def _time(recorded: object) -> float | None:
    number = recorded if type(recorded) is float else _number(recorded)
    return number if number and 0 < number < _FAILED_TIME else None


def _number(recorded: object) -> float | None:
    """Numbers may be quoted: early releases of Kernel Tuner wrote NumPy's that way."""
    if isinstance(recorded, bool) or not isinstance(recorded, int | float | str):
        return None
    try:
        number = float(recorded)
    except (ValueError, OverflowError):
        return None
    return number if abs(number) <= sys.float_info.max else None


def _value(recorded: object, where: str) -> Value:
    if isinstance(recorded, float):
        if _number(recorded) is None:
            raise RecordingError(f"{where}: {recorded} can't be a parameter; remove the row")
        return int(recorded) if recorded.is_integer() else recorded
    return recorded if isinstance(recorded, int | str) else json.dumps(recorded)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
