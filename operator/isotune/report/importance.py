"""Which parameters matter: the share of the variance in trials' ranks that each explains alone.

That is Kruskal and Wallis's statistic as an effect size. It needs no order among a parameter's
values and no model, and one absurdly slow trial can't sway it.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from isotune.report.digest import Sampled
from isotune.report.formatting import choice, shortened
from isotune.schema.trial import Parameters

FEWEST_TRIALS = 8
_MOST_LEVELS = 10
_MOST_FACTORS = 8
_ABSENT, _OTHERS = "(absent)", "(others)"


@dataclass(frozen=True)
class ParameterLevel:
    label: str
    count: int
    quartiles: tuple[float, float, float]
    has_best: bool


@dataclass(frozen=True)
class Effect:
    name: str
    share: float
    """From 0 to 1, less what so many groups would explain by chance."""
    clear: bool
    """Whether it passes the test at 5%, allowing for the number of parameters tested."""
    levels: list[ParameterLevel]


def effects(sample: Sequence[Sampled], best: Parameters | None) -> list[Effect]:
    """The largest first."""
    # TVM's untuned schedule makes no choice, and its slowness would be credited to every one.
    sample = [each for each in sample if each.parameters]
    values = np.array([each.value for each in sample])
    if len(values) < FEWEST_TRIALS or values.min() == values.max():
        return []
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(ties) - (ties - 1) / 2)[places]
    ranks -= ranks.mean()

    # The best comes last. It is put in a group, and is not counted there.
    rows = [_flat(each.parameters) for each in sample] + [_flat(best or {})]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _grouped([row.get(name, _ABSENT) for row in rows]) for name in names}
    columns = {name: each for name, each in columns.items() if len(set(each[0][:-1])) > 1}
    found = []
    for name, (codes, labels) in columns.items():
        groups = {code: codes[:-1] == code for code in np.unique(codes[:-1])}
        explained = sum(ranks[each].sum() ** 2 / each.sum() for each in groups.values())
        statistic, freedom = (len(ranks) - 1) * explained / (ranks**2).sum(), len(groups) - 1
        share = max(0.0, float((statistic - freedom) / (len(ranks) - len(groups))))
        levels = [
            _level(labels[code], values[members], best is not None and code == codes[-1])
            for code, members in groups.items()
        ]
        clear = bool(chdtrc(freedom, statistic) < 0.05 / len(columns))
        found.append(Effect(name, share, clear, levels))
    return sorted(found, key=lambda each: -each.share)


def _flat(parameters: Parameters) -> dict[str, Any]:
    """A whole tiling seldom comes twice, but each of its factors does."""
    flat: dict[str, Any] = {}
    for name, value in parameters.items():
        if isinstance(value, list) and 0 < len(value) <= _MOST_FACTORS:
            flat |= {f"{name}[{place}]": each for place, each in enumerate(value)}
        else:
            flat[name] = value
    return flat


def _grouped(column: list[Any]) -> tuple[NDArray[np.intp], list[str]]:
    """Each entry's group, and the groups' labels. Small samples get fewer groups."""
    most = min(_MOST_LEVELS, max(2, (len(column) - 1) // 3))
    numbers = [each for each in column[:-1] if _is_number(each)]
    ranges = _ranges(numbers, most) if numbers else {}
    ends, order = [*ranges], [*ranges.values()]
    texts = [
        order[min(bisect_left(ends, float(each)), len(ends) - 1)]
        if ends and _is_number(each)
        else choice(each)
        for each in column
    ]
    words = Counter(text for text in texts[:-1] if text not in order)
    room = max(1, most - len(order))
    kept = words if len(words) <= room + 1 else dict(words.most_common(room))
    labels = [*order, *sorted(kept), _OTHERS]
    codes = {label: code for code, label in enumerate(labels)}
    return np.array([codes.get(text, len(labels) - 1) for text in texts]), labels


def _ranges(numbers: list[float], count: int) -> dict[float, str]:
    """Each value, or else ranges that hold about as many each: their upper ends and labels."""
    ordered = np.sort(np.array(numbers, float))
    ends = np.unique(ordered)
    if len(ends) > count:
        cuts = np.quantile(ordered, np.arange(1, count + 1) / count, method="inverted_cdf")
        # If most trials have the largest value, the rest still get a range of their own.
        ends = ends[-2:] if cuts[0] == cuts[-1] else np.unique(cuts)
    starts = ordered[np.append(0, np.searchsorted(ordered, ends[:-1], side="right"))]
    bounds = [*starts.tolist(), *ends.tolist()]
    text = "{:.15g}".format if all(each % 1 == 0 for each in bounds) else _rounded(ends)
    return {
        end: text(end) if start == end else f"{text(start)} to {text(end)}"
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
    }


def _rounded(ends: NDArray[np.float64]) -> Callable[[float], str]:
    """With the fewest digits that tell the ranges apart."""
    forms = (f"{{:.{digits}g}}".format for digits in range(3, 18))
    return next(form for form in forms if len(set(map(form, ends))) == len(ends))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300


def _level(label: str, values: NDArray[np.float64], has_best: bool) -> ParameterLevel:
    # Halved, so that the gap between two huge values doesn't overflow.
    low, median, high = (2 * np.quantile(values / 2, (0.25, 0.5, 0.75))).tolist()
    return ParameterLevel(shortened(label, 60), len(values), (low, median, high), bool(has_best))
