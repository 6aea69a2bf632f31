"""Every trial's value, and the best so far."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from isotune.report.digest import Digest
from isotune.report.drawing import BLUE, FAINT, GREEN, GREY, INK, NARROW, RED, WIDE, Canvas, Figure
from isotune.report.formatting import Units, choices, shortened
from isotune.report.scale import Scale
from isotune.schema.run import TuningRun
from isotune.schema.status import Status

_MOST_UNTHINNED = 1000
_CELL_PIXELS = 9
_HEIGHTS = {WIDE: 290, NARROW: 230}

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Convergence:
    figure: Figure
    log: bool
    thinned: bool
    near_best: int | None
    """The first trial within 5% of the best first value."""


def convergence(run: TuningRun, digest: Digest) -> Convergence | None:
    if not digest.values:
        return None
    plot = _Plot(run, digest)
    legend = {name: colour for name, (colour, members) in plot.groups.items() if len(members)}
    legend |= {"Best so far": GREEN} if len(plot.records) else {}
    figure = Figure(plot.svg(WIDE), plot.svg(NARROW), legend)
    return Convergence(figure, plot.up.log, plot.thinned, plot.near_best())


class _Plot:
    def __init__(self, run: TuningRun, digest: Digest) -> None:
        self._status, self._units = run.status or Status(), Units.of(run.spec)
        self._numbers, self._values = np.asarray(digest.numbers), np.asarray(digest.values)
        self._costs = self._values if run.spec.objective.goal == "minimize" else -self._values
        self.thinned = len(self._values) > _MOST_UNTHINNED
        self._choices = {
            each.number: {k: v for k, v in each.parameters.items() if k in digest.varied}
            for each in ([] if self.thinned else digest.sample)
        }

        pruned, disturbed = np.asarray(digest.pruned, bool), np.asarray(digest.disturbed, bool)
        self.groups = {
            "Pruned": (GREY, np.flatnonzero(pruned & ~disturbed)),
            "Measured": (BLUE, np.flatnonzero(~pruned & ~disturbed)),
            "Disturbed": (RED, np.flatnonzero(disturbed)),
        }
        so_far = np.minimum.accumulate(np.where(digest.could_win, self._costs, np.inf))
        self.records = np.flatnonzero(so_far < np.append(np.inf, so_far[:-1]))

        baseline = self._status.baseline
        self.up = Scale.around(np.append(self._values, [baseline.value] if baseline else []))
        self._last = max(int(self._numbers.max()), digest.outcomes.total())
        margin = 0.5 + 0.01 * self._last
        # A long search makes most of its gains early.
        self._across = (
            Scale(0.9, self._last * 1.1, log=True)
            if self.thinned
            else Scale(1 - margin, self._last + margin)
        )
        self._x, self._y = self._across.places(self._numbers), self.up.places(self._values)

    def near_best(self) -> int | None:
        if len(self._values) < 2 or not len(self.records):
            return None
        costs = self._costs[self.records]
        near = costs <= float(costs[-1]) + 0.05 * abs(float(costs[-1]))
        return int(self._numbers[self.records[near][0]])

    def svg(self, width: int) -> Markup:
        height, levels = _HEIGHTS[width], self.up.ticks(8)
        ticks = self._across.ticks(10 if width == WIDE else 5)
        canvas = Canvas(
            self._across.labelled((n for n in ticks if n >= 1 and n % 1 == 0), "{:,.0f}".format),
            self.up.labelled(levels, self._units.apart(*levels)),
            "Trial, on a log scale" if self._across.log else "Trial",
        )
        size = 44 if len(self._values) <= 150 and width == WIDE else 18
        for name, (colour, members) in self.groups.items():
            # Taking each cell's best would draw stripes that aren't in the data.
            shuffled = np.random.default_rng(0).permutation(members)
            kept = self._thin(shuffled, width // _CELL_PIXELS, height // _CELL_PIXELS)
            tipped = not self.thinned or name == "Disturbed"
            rows = [self._dot(each, name if tipped else None) for each in kept]
            canvas.add(
                rows, "circle", color=colour, size=44 if name == "Disturbed" else size, opacity=0.8
            )

        steps = [
            self._dot(each, "Best so far") for each in self._thin(self.records[::-1], width // 2, 1)
        ]
        line = [{"x": each["x"], "y": each["y"]} for each in steps]
        line += [each | {"x": self._across.place(self._last)} for each in line[-1:]]
        canvas.add(line, "line", color=GREEN, interpolate="step-after", strokeWidth=2)
        canvas.add(steps, "point", color=GREEN, size=size + 16, strokeWidth=1.5, opacity=1)
        self._annotate(canvas)
        return canvas.svg(width, height, "Each trial's value, and the best so far")

    def _annotate(self, canvas: Canvas) -> None:
        if baseline := self._status.baseline:
            y = self.up.place(baseline.value)
            canvas.add([{"x": 0, "x2": 1, "y": y}], "rule", color=FAINT, strokeDash=[5, 4])
            label = {"x": 1, "y": y, "text": f"baseline, {self._units(baseline.value)}"}
            _label(canvas, label, align="right", dy=-9)
        best = self._status.best
        for index in np.flatnonzero(self._numbers == best.trial) if best else []:
            dot = self._dot(int(index), "The best")
            canvas.add([dot], "point", color=INK, size=200, strokeWidth=1.5, opacity=1)
            label = {"x": dot["x"], "y": dot["y"], "text": f"trial {self._numbers[index]:,}"}
            left = self._x[index] > 0.8
            _label(canvas, label, align="right" if left else "left", dx=-9 if left else 9, dy=12)

    def _thin(self, members: Indices, columns: int, rows: int) -> Indices:
        """The first of those in each cell of a grid, so that no outlier is lost."""
        if not self.thinned:
            return np.sort(members)
        column = (self._x[members] * columns).astype(int)
        row = np.minimum(self._y[members] * rows, rows - 1).astype(int)
        return np.sort(members[np.unique(column * rows + row, return_index=True)[1]])

    def _dot(self, index: int, what: str | None) -> dict[str, object]:
        dot: dict[str, object] = {"x": float(self._x[index]), "y": float(self._y[index])}
        if what:
            number, value = int(self._numbers[index]), self._units(float(self._values[index]))
            made = " ".join(choices(self._choices.get(number, {})))
            dot["tip"] = shortened(f"Trial {number}: {value}. {what}. {made}".strip(), 300)
        return dot


def _label(canvas: Canvas, row: dict[str, object], **place: object) -> None:
    """On a white outline, so that it can be read over dots."""
    canvas.add(
        [row], "text", stroke="white", strokeWidth=7, strokeJoin="round", fontSize=12, **place
    )
    canvas.add([row], "text", color=INK, fontSize=12, **place)
