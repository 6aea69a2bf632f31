"""Finds metrics in a program's output. However much it prints, little is kept."""

import json
import math
from dataclasses import dataclass, field

from isotune.schema.objective import Objective, is_better
from isotune.schema.trial import Curve

_LONGEST_LINE = 65_536
_LONGEST_NAME = 63
_MOST_METRICS = 64
_MOST_POINTS = 256
_STEP = "step"


@dataclass
class Readings:
    metrics: dict[str, float] = field(default_factory=dict)
    """The last value of each."""
    value: float | None = None
    """The objective as it stands, which may not be finite."""
    curve: Curve = field(default_factory=list)
    """Evenly thinned once it is long. It always ends with the latest step."""


class MetricLines:
    def __init__(self, objective: Objective) -> None:
        self.readings = Readings()
        self._objective = objective
        self._line = b""
        self._reports = self._steps = 0
        self._stride = 1

    def feed(self, chunk: bytes) -> None:
        # A progress bar ends its lines with a carriage return.
        *lines, rest = (self._line + chunk).replace(b"\r", b"\n").split(b"\n")
        self._line = rest[: _LONGEST_LINE + 1]
        for line in lines:
            if len(line) <= _LONGEST_LINE and line.lstrip().startswith(b"{"):
                self._read(_numbers(line))

    def _read(self, numbers: dict[str, float]) -> None:
        readings, objective = self.readings, self._objective
        for name, number in numbers.items():
            if not math.isfinite(number):
                readings.metrics.pop(name, None)
            elif name in readings.metrics or len(readings.metrics) < _MOST_METRICS:
                readings.metrics[name] = number
        if (value := numbers.get(objective.metric)) is None:
            return
        self._reports += 1
        held = readings.value
        if objective.reduce == "best" and held is not None and math.isfinite(held):
            gained = math.isfinite(value) and is_better(value, held, objective.goal)
            value = value if gained else held
        readings.value = value
        step = numbers.get(_STEP, self._reports)
        if math.isfinite(value) and math.isfinite(step):
            self._plot(step, value)

    def _plot(self, step: float, value: float) -> None:
        curve = self.readings.curve
        if curve and step <= curve[-1][0]:
            if step == curve[-1][0]:
                curve[-1] = (step, value)
            return
        if curve and (self._steps - 1) % self._stride:
            curve.pop()  # It was there only for being the latest.
        if len(curve) == _MOST_POINTS:
            del curve[1::2]
            self._stride *= 2
        curve.append((step, value))
        self._steps += 1


def _numbers(line: bytes) -> dict[str, float]:
    try:
        found = json.loads(line, parse_int=float)
    except (ValueError, RecursionError):
        return {}
    return {
        name: value
        for name, value in found.items()
        if isinstance(value, float) and len(name) <= _LONGEST_NAME and name.isprintable()
    }
