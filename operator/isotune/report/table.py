"""A table's figures: the speedup at each size, and how each configuration does on each problem."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from isotune.report.drawing import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    NARROW,
    RED,
    VIOLET,
    WIDE,
    Canvas,
    Figure,
)
from isotune.report.formatting import choices
from isotune.report.scale import Scale
from isotune.schema.objective import Goal, gain
from isotune.schema.table import Table, TableRow
from isotune.schema.trial import Parameters, Trial, split_key

MOST_ROWS, _MOST_COLUMNS = 200, 24
_COLOURS = (BLUE, AMBER, GREEN, VIOLET, RED)
_GRADES = ((1.025, "near"), (1.1, "close"), (1.5, "slow"), (math.inf, "far"))


@dataclass(frozen=True)
class Cell:
    grade: str
    text: str


@dataclass(frozen=True)
class HeatMap:
    configurations: dict[int, Parameters]
    """By the numbers that `isotune table` gives them."""
    rows: list[tuple[TableRow, list[Cell]]]
    left_out: int
    """Configurations."""


class Timings:
    """Of the table's configurations, gathered as the trials pass."""

    def __init__(self, table: Table, goal: Goal) -> None:
        self._table, self._goal = table, goal
        used = Counter(repr(row.parameters) for row in table.rows if row.parameters is not None)
        commonest = dict(used.most_common(_MOST_COLUMNS))
        self._shown = [each for each in used if each in commonest]
        self._numbers = {each: number for number, each in enumerate(used, 1)}
        self._found: dict[tuple[int, str], tuple[str, float | None, float | None]] = {}

    def noting(self, trials: Iterable[Trial]) -> Iterator[Trial]:
        rows = {row.trial for row in self._table.rows}
        for trial in trials:
            if (which := repr(trial.parameters)) in self._shown or trial.number in rows:
                result, final = trial.conclusion, trial.finals.value if trial.finals else None
                self._found[split_key(trial.key)[1], which] = result.outcome, result.value, final
            yield trial

    def heat_map(self) -> HeatMap:
        listed = list(enumerate(self._table.rows))
        heaviest = sorted(listed[:: 1 + len(listed) // (5 * MOST_ROWS)], key=lambda e: -e[1].weight)
        if len({row.weight for _, row in listed}) == 1:
            heaviest = listed[:: math.ceil(len(listed) / MOST_ROWS)]
        parameters = {repr(row.parameters): row.parameters or {} for _, row in listed}
        rows = [
            (row, [self._cell(number, repr(row.parameters), each) for each in self._shown])
            for number, row in sorted(heaviest[:MOST_ROWS], key=lambda each: each[0])
        ]
        shown = {self._numbers[each]: parameters[each] for each in self._shown}
        return HeatMap(shown, rows, len(self._numbers) - len(shown))

    def _cell(self, problem: int, own: str, which: str) -> Cell:
        if (problem, which) not in self._found:
            return Cell("untimed", "")
        if which == own:
            return Cell("chosen", "✓")
        outcome, first, final = self._found[problem, which]
        if first is None:
            return Cell("failed", "wrong" if outcome == "WrongResult" else "failed")
        _, ours, our_final = self._found.get((problem, own), ("", None, None))
        pair = (our_final, final) if our_final and final else (ours, first)
        if not (ratio := gain(*pair, self._goal)):
            return Cell("untimed", f"{first:.3g}")
        grade = next(name for most, name in _GRADES if ratio < most)
        return Cell(
            grade, f"{ratio - 1:+.0%}" if ratio < 2 else f"{ratio:.2g}\N{MULTIPLICATION SIGN}"
        )


def speedups(table: Table) -> Figure | None:
    """Across is the dimension with most numbers. Each value of the others has a line."""
    rows: list[Any] = [row for row in table.rows if row.speedup]
    numeric = [n for n, v in rows[0].problem.items() if not isinstance(v, str)] if rows else []
    if not rows:
        return None
    name = max(numeric, key=lambda n: len({row.problem[n] for row in rows}), default=None)
    sizes = [float(row.problem[name]) if name else float(at) for at, row in enumerate(rows, 1)]
    across, up = Scale.around(sizes), Scale.around([1, *(row.speedup for row in rows)])
    lines: dict[str, list[dict[str, object]]] = {}
    for size, row in sorted(zip(sizes, rows, strict=True), key=lambda each: each[0]):
        others = " ".join(choices({n: v for n, v in row.problem.items() if name and n != name}))
        tip = f"{' '.join(choices(row.problem))}: {row.speedup:.3g}\N{MULTIPLICATION SIGN}"
        point = {"x": across.place(size), "y": up.place(row.speedup), "tip": tip}
        lines.setdefault(others or "Speedup", []).append(point)
    is_few = len(lines) <= len(_COLOURS) and name is not None
    if not is_few:
        lines = {"A problem": [point for points in lines.values() for point in points]}

    def drawn(width: int) -> Markup:
        canvas = Canvas(
            across.labelled(across.ticks(8 if width == WIDE else 4), "{:,.10g}".format),
            up.labelled(up.ticks(6), "{:.3g}\N{MULTIPLICATION SIGN}".format),
            name if name and name.isidentifier() else "Problem",
        )
        canvas.add([{"x": 0, "x2": 1, "y": up.place(1)}], "rule", color=GREY, strokeDash=[4, 4])
        for points, colour in zip(lines.values(), _COLOURS, strict=False):
            if is_few:
                canvas.add([{"x": e["x"], "y": e["y"]} for e in points], "line", color=colour)
            canvas.add(points, "circle", color=colour, size=45, opacity=1 if is_few else 0.6)
        return canvas.svg(width, 260, "The speedup at each size")

    legend = dict(zip(lines, _COLOURS, strict=False)) | {"The baseline": GREY}
    return Figure(drawn(WIDE), drawn(NARROW), legend)
