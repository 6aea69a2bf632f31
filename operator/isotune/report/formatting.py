"""Numbers and users' text, as the page writes them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from isotune.results.units import is_plain_word
from isotune.schema.objective import ENERGY, TIME
from isotune.schema.spec import Spec

_PREFIXES = (("", 1.0), ("m", 1e-3), ("µ", 1e-6), ("n", 1e-9))


@dataclass(frozen=True)
class Units:
    symbol: str = ""

    @classmethod
    def of(cls, spec: Spec) -> "Units":
        metric = spec.objective.metric
        in_joules = metric == ENERGY and all(each.name != ENERGY for each in spec.metrics)
        return cls("s" if metric == TIME else "J" * in_joules)

    def __call__(self, value: float, digits: int = 3) -> str:
        if not self.symbol:
            return _number(value, digits + 1)
        rounded = abs(float(f"{value:.{digits}g}")) or 1
        prefix, size = next((each for each in _PREFIXES if rounded >= each[1]), _PREFIXES[-1])
        return f"{_number(value / size, digits)}\N{NO-BREAK SPACE}{prefix}{self.symbol}"

    def apart(self, *values: float | None) -> Callable[[float], str]:
        """A way to write values that has enough digits to tell these from one another."""
        distinct = {each for each in values if each is not None}
        enough = (n for n in range(3, 6) if len({self(v, n) for v in distinct}) == len(distinct))
        digits = next(enough, 6)
        return lambda value: self(value, digits)

    def interval(self, low: float | None, high: float | None) -> str:
        if low is None or high is None:
            return ""
        return " to ".join(map(self.apart(low, high), (low, high)))


def _number(value: float, digits: int) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.10g}" if abs(rounded) < 1e9 else f"{rounded:.{digits}g}"


def duration(seconds: float) -> str:
    for unit, size, least in (("d", 86400, 3), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= least * size:
            return f"{_number(seconds / size, 3)}\N{NO-BREAK SPACE}{unit}"
    return Units("s")(seconds)


def many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Without controls, which XML refuses, or marks that reorder the text around them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t\N{NO-BREAK SPACE}" else " " for c in text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def choice(value: object) -> str:
    if is_plain_word(value):
        return str(value)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def choices(parameters: Mapping[str, object]) -> list[str]:
    return [shortened(f"{name}={choice(value)}", 200) for name, value in parameters.items()]
