"""Parameters that constraints tie together, and their valid combinations.

A sweep adds one parameter at a time, and applies each constraint as soon as it can. While the
combinations fit, it holds them all; after that, a sample. So one method lists a small group, and
samples and sizes a large one. Where a sample shows that few are valid, bisection may list them.
Effort is counted in operations, never in seconds, so that answers are the same on every machine.
"""

import ast
import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from isotune.schema.expressions import Expression, ExpressionError
from isotune.schema.model import FieldError
from isotune.space.axis import Array, Axis, fingerprints
from isotune.space.bisection import narrow_down
from isotune.space.interval_eval import may_hold
from isotune.space.vectorized_eval import sift

# What one sweep may hold, and compute. The groups of a space share these.
_CELLS = 2**22
_OPERATIONS = 2**27
_WIDEST, _WIDEST_SAMPLE = 2**20, 2**17
_SLOW_OPERATIONS = 2**20
_FEW_UNSURE = 2**10
# Sweeps go on until they have found this many points, or there have been this many sweeps.
_ENOUGH = 64
_SWEEPS = 24


class Constraint:
    def __init__(self, number: int, text: str) -> None:
        self.number = number
        self.expression = Expression(text)
        self.names = self.expression.names
        self.cost = sum(isinstance(node, ast.expr) for node in ast.walk(self.expression.tree))

    def sift(self, axes: Sequence[Axis], points: Array) -> Array:
        """1 or 0 for each point, or NaN where it takes `settle` to tell."""
        columns = {axes[at].name: axes[at].values(points[:, at]) for at in self._columns(axes)}
        truths = sift(self.expression, columns, len(points))
        if (unsure := np.isnan(truths)).sum() > _FEW_UNSURE:
            # Mostly integers too long for a float, which is still near enough to rule many out.
            truths[unsure & ~may_hold(self.expression, columns, {})] = 0
        return truths

    def cases(self, axes: Sequence[Axis], points: Array) -> tuple[Array, Array]:
        """The points that differ to this constraint, and which of them each point is like."""
        prints = fingerprints(points[:, self._columns(axes)])
        _, firsts, likes = np.unique(prints, return_index=True, return_inverse=True)
        return points[firsts], likes

    def settle(self, axes: Sequence[Axis], points: Array) -> Array:
        """1 or 0 for each point, or NaN where it can't be evaluated."""
        cases, likes = self.cases(axes, points)
        truths = np.full(len(cases), np.nan)
        for at, case in enumerate(cases):
            with contextlib.suppress(ExpressionError):
                truths[at] = self.evaluate(axes, case)
        return truths[likes]

    def holds(self, axes: Sequence[Axis], points: Array) -> Array:
        truths = self.sift(axes, points)
        if (unsure := np.isnan(truths)).any():
            truths[unsure] = self.settle(axes, points[unsure])
        found: Array = truths == 1
        return found

    def evaluate(self, axes: Sequence[Axis], point: Array) -> bool:
        values = {axes[at].name: axes[at].decode(point[at]) for at in self._columns(axes)}
        return bool(self.expression.evaluate(values))

    def blame(self, message: str) -> FieldError:
        return FieldError(f"spec.space.constraints[{self.number}]", message)

    def _columns(self, axes: Sequence[Axis]) -> list[int]:
        return [at for at, axis in enumerate(axes) if axis.name in self.names]


@dataclass
class _Sweep:
    points: Array
    weight: Fraction = Fraction(1)
    """How many valid combinations each point stands for."""
    complete: bool = True
    settled: int = 0
    """How many cases had to be evaluated one by one."""
    emptied_by: Constraint | None = None
    fault: FieldError | None = None


class ConstraintGroup:
    def __init__(
        self,
        axes: Sequence[Axis],
        constraints: Sequence[Constraint],
        *,
        sharers: int = 1,
        rows: Array | None = None,
    ) -> None:
        """`rows`, if given, are the valid combinations."""
        self.axes, self._constraints, self._rows = axes, constraints, rows
        self._narrow_first = sorted(constraints, key=lambda each: len(each.names))
        cost = max(sum(each.cost for each in constraints), 1)
        widest = min(_CELLS // max(len(axes), 1), _OPERATIONS // cost, _WIDEST)
        self._width = max(widest // sharers, 256)
        self._slow = max(_SLOW_OPERATIONS // cost // sharers, 4)
        self._prints: dict[int, Array] = {}

    @cached_property
    def _survey(self) -> list[_Sweep]:
        if self._rows is not None:
            return [_Sweep(self._rows)]
        return self._explore(self._narrow_first)

    @cached_property
    def table(self) -> Array | None:
        """All valid combinations, unless there are too many to go through."""
        return self._survey[0].points if self._survey[0].complete else None

    @cached_property
    def known(self) -> Array:
        """The valid combinations that the survey met."""
        return np.concatenate([sweep.points for sweep in self._survey])

    def size(self) -> int:
        total = sum(len(sweep.points) * sweep.weight for sweep in self._survey)
        return round(total / len(self._survey))

    def check(self, wished: Array) -> None:
        """`wished` is the default, which may be valid where sampling finds nothing that is."""
        for sweep in self._survey:
            if sweep.fault:
                raise sweep.fault
        if len(self.known) or self.contains(wished)[0]:
            return
        # The one to blame is the first, as they are written, that leaves nothing.
        sweeps = self._survey
        if self._narrow_first != list(self._constraints):
            sweeps = self._explore(self._constraints)
        culprits = [sweep.emptied_by for sweep in sweeps if sweep.emptied_by]
        culprit = max(culprits or self._constraints, key=lambda each: each.number)
        company = "" if culprit is self._constraints[0] else " along with the constraints before it"
        text = repr(culprit.expression.text[:200])
        if sweeps[0].complete or self.table is not None:
            raise culprit.blame(f"no configuration satisfies {text}{company}; loosen or remove it")
        raise culprit.blame(
            f"no sampled configuration satisfies {text}{company}; loosen it, narrow the "
            "parameters, or give defaults that satisfy it"
        )

    def contains(self, points: Array) -> Array:
        """Whether each is valid. Given only the first columns, whether it may lead to one."""
        depth = points.shape[1]
        if self.table is not None:
            if depth not in self._prints:
                self._prints[depth] = np.unique(fingerprints(self.table[:, :depth]))
            known, prints = self._prints[depth], fingerprints(points)
            if not len(known):
                return np.zeros(len(points), dtype=bool)
            found: Array = known[np.searchsorted(known, prints) % len(known)] == prints
            return found
        valid = np.ones(len(points), dtype=bool)
        names = {axis.name for axis in self.axes[:depth]}
        for constraint in self._narrow_first:
            if constraint.names <= names:
                valid[valid] = constraint.holds(self.axes[:depth], points[valid])
        return valid

    def codes(self, at: int) -> Array | None:
        """Those that an axis has in any valid combination, in order, if all are known."""
        return None if self.table is None else self._codes[at]

    @cached_property
    def _codes(self) -> list[Array]:
        return [np.unique(column) for column in self.known.T]

    def draw(self, rng: np.random.Generator, count: int, *, hard: bool) -> Array:
        """`count` valid combinations, perhaps with repeats, or none.

        Where they are rare, a `hard` draw keeps looking for new ones, and any other makes do with
        those that the survey met.
        """
        if self.table is not None and len(self.table):
            shares = self._running_shares
            rows: Array = np.searchsorted(shares, rng.random(count) * shares[-1])
            return self.table[rows]
        width, settled = min(max(count, 2048), self._width), 0
        for _ in range(_SWEEPS if hard else 1):
            sweep = self._sweep(self._narrow_first, rng, width, evenly=False)
            if len(sweep.points) or (settled := settled + sweep.settled) > self._slow:
                break
            width = min(width * 4, self._width)
        found = sweep.points if len(sweep.points) else self.known
        if len(found) == 0:
            return found
        return found[rng.choice(len(found), count, replace=len(found) < count)]

    @cached_property
    def _running_shares(self) -> Array:
        shares = np.ones(len(self.known))
        for at, axis in enumerate(self.axes):
            shares *= axis.shares(self.known[:, at])
        return np.cumsum(shares)

    def _explore(self, order: Sequence[Constraint]) -> list[_Sweep]:
        rng = np.random.default_rng(0)
        sweeps = [self._sweep(order, rng, self._width, evenly=True)]
        if narrowed := self._bisect(order, rng, sweeps[0]):
            return [narrowed]
        while not (sweeps[0].complete or sweeps[-1].fault) and len(sweeps) < _SWEEPS:
            if sum(len(sweep.points) for sweep in sweeps) >= _ENOUGH:
                break
            if sum(sweep.settled for sweep in sweeps) > self._slow:
                break
            sweeps.append(self._sweep(order, rng, self._width, evenly=True))
        return sweeps

    def _bisect(
        self, order: Sequence[Constraint], rng: np.random.Generator, sample: _Sweep
    ) -> _Sweep | None:
        """A sweep of what bisection leaves, if `sample` found few, and this does better."""
        found, most = len(sample.points), self._width // 4
        is_sparse = found < _ENOUGH or found * sample.weight <= most
        if sample.complete or sample.fault or not (is_sparse and all(a.count for a in self.axes)):
            return None
        low, high = narrow_down(self.axes, [each.expression for each in order], most)
        start = _Sweep(low[np.lexsort(low.T[::-1])])
        if (low != high).any():
            sides = high - low + 1
            with np.errstate(over="ignore"):
                volumes = sides.prod(axis=1)
                if not np.isfinite(total := volumes.sum()):
                    return None
            boxes = rng.choice(len(low), count := min(most, _WIDEST_SAMPLE), p=volumes / total)
            points = low[boxes] + rng.integers(sides[boxes].astype(np.int64))
            start = _Sweep(points, Fraction(total) / count, complete=False)
        sweep = self._sweep(order, rng, self._width, evenly=True, start=start)
        needed = 1 if sweep.complete or not found else max(found, _ENOUGH)
        return sweep if len(sweep.points) >= needed else None

    def _sweep(
        self,
        order: Sequence[Constraint],
        rng: np.random.Generator,
        width: int,
        *,
        evenly: bool,
        start: _Sweep | None = None,
    ) -> _Sweep:
        # An extra column holds the place in `order`, from 1, of a constraint that couldn't be
        # evaluated. That is a fault only if no other constraint rules the point out.
        sweep = _Sweep(np.zeros((1, len(self.axes) + 1)))
        added: set[str] = set()
        if start:
            sweep = replace(start, points=np.pad(start.points, [(0, 0), (0, 1)]))
            added = {axis.name for axis in self.axes}
        for place, constraint in enumerate(order, 1):
            for at, axis in enumerate(self.axes):
                if axis.name in constraint.names - added:
                    added.add(axis.name)
                    self._extend(sweep, at, rng, width, evenly)
            truths = self._judge(sweep, constraint, rng)
            sweep.points[np.isnan(truths), -1] = place
            sweep.points = sweep.points[truths != 0]
            if not len(sweep.points):
                sweep.emptied_by = constraint
                break
        faulty = sweep.points[:, -1] > 0
        for point in sweep.points[faulty][:1]:
            constraint = order[int(point[-1]) - 1]
            try:
                constraint.evaluate(self.axes, point)
            except ExpressionError as error:
                sweep.fault = constraint.blame(str(error))
        sweep.points = sweep.points[~faulty, :-1]
        return sweep

    def _extend(
        self, sweep: _Sweep, at: int, rng: np.random.Generator, width: int, evenly: bool
    ) -> None:
        axis, held = self.axes[at], len(sweep.points)
        if axis.count and held * axis.count <= width and (evenly or not axis.is_log):
            sweep.points = np.repeat(sweep.points, axis.count, axis=0)
            sweep.points[:, at] = np.tile(np.arange(axis.count), held)
            return
        width = min(width, _WIDEST_SAMPLE)
        if held != width:
            sweep.points = sweep.points[rng.integers(held, size=width)]
        sweep.points[:, at] = axis.draw(rng, width, evenly=evenly)
        sweep.weight *= Fraction(held * (axis.count or 1), width)
        sweep.complete = False

    def _judge(self, sweep: _Sweep, constraint: Constraint, rng: np.random.Generator) -> Array:
        truths = constraint.sift(self.axes, sweep.points)
        if not (unsure := np.isnan(truths)).any():
            return truths
        cases = len(constraint.cases(self.axes, sweep.points[unsure])[0])
        sweep.settled += cases
        if cases > self._slow:
            # Too many to settle one by one, so go on with a sample.
            held = len(truths)
            kept = rng.choice(held, held * self._slow // int(unsure.sum()), replace=False)
            sweep.points, truths, unsure = sweep.points[kept], truths[kept], unsure[kept]
            sweep.weight *= Fraction(held, len(kept))
            sweep.complete = False
        truths[unsure] = constraint.settle(self.axes, sweep.points[unsure])
        return truths
