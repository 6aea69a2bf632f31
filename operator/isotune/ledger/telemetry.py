"""What a trial's evidence says of its device. Evidence is free-form, so nothing is assumed."""

from pydantic import JsonValue

from isotune.ledger import verdicts
from isotune.schema.trial import Result

_READINGS = {"megahertz": "clockMHz", "celsius": "celsius", "watts": "watts"}
_LARGEST_READING = 1e6


def counts(result: Result) -> dict[str, int]:
    """What it adds to its runner's counts."""
    timed = verdicts.was_timed(result)
    evidence = result.isolation.evidence
    throttled = bool(evidence.get("clockReasons") or evidence.get("throttledSamples"))
    return {
        "timed": int(timed),
        "clean": int(timed and result.isolation.verdict == "Clean"),
        "disturbed": int(timed and result.isolation.verdict == "Disturbed"),
        "throttled": int(timed and throttled),
    }


def readings(result: Result) -> dict[str, float]:
    """By column. One that it lacks keeps its earlier value."""
    evidence = result.isolation.evidence
    found = {column: _number(evidence.get(key)) for column, key in _READINGS.items()}
    return {column: value for column, value in found.items() if value is not None}


def _number(value: JsonValue) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < _LARGEST_READING else None
