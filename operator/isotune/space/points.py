"""A space's valid configurations as rows of codes: counted, tested, drawn and walked through."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from isotune.schema.space import Space
from isotune.schema.trial import Parameters
from isotune.space.axis import Array, Axis
from isotune.space.constraint_groups import Constraint, ConstraintGroup

_BLOCK = 2**13
# How many blocks a walk looks at, in search of the first valid point.
_BLOCKS_TO_THE_FIRST = 256


class Points:
    def __init__(self, space: Space, rows: Sequence[Parameters] = ()) -> None:
        self.axes = [Axis(parameter) for parameter in space.parameters]
        self.wished = np.array([[axis.encode(axis.parameter.first()) for axis in self.axes]], float)
        """The parameters' defaults, valid or not, as an array of one point."""
        self._rows = None
        if rows:
            codes = np.array([self.encode(row) for row in rows])
            self._rows = codes[np.sort(np.unique(codes, axis=0, return_index=True)[1])]
            self._groups = [
                (list(range(len(self.axes))), ConstraintGroup(self.axes, [], rows=self._rows))
            ]
        else:
            self._groups = _link(self.axes, space.constraints)
        linked = {at for columns, _ in self._groups for at in columns}
        self._free = [at for at in range(len(self.axes)) if at not in linked]

    def encode(self, parameters: Parameters) -> Array | None:
        """None if a value is not one of its parameter's."""
        codes = [axis.encode(parameters.get(axis.name)) for axis in self.axes]
        return None if None in codes else np.array(codes, dtype=float)

    def decode(self, point: Array) -> Parameters:
        return {axis.name: axis.decode(code) for axis, code in zip(self.axes, point, strict=True)}

    def check(self) -> None:
        for columns, group in self._groups:
            group.check(self.wished[:, columns])

    def size(self) -> tuple[int, bool]:
        """How many there are, if no parameter is continuous, and whether that is exact."""
        count = math.prod(self.axes[at].count or 1 for at in self._free)
        for columns, group in self._groups:
            count *= group.size() or int(group.contains(self.wished[:, columns])[0])
        return count, all(group.table is not None for _, group in self._groups)

    def contains(self, points: Array) -> Array:
        valid = np.ones(len(points), dtype=bool)
        for columns, group in self._groups:
            valid &= group.contains(points[:, columns])
        return valid

    def draw(self, rng: np.random.Generator, count: int, *, hard: bool = True) -> Array:
        """Valid points at random, perhaps with repeats. `hard` is as for `ConstraintGroup.draw`."""
        points = np.repeat(self.wished, count, axis=0)
        for at in self._free:
            points[:, at] = self.axes[at].draw(rng, count)
        for columns, group in self._groups:
            # Where nothing is found, `check` has seen that the defaults are valid.
            if len(found := group.draw(rng, count, hard=hard)):
                points[:, columns] = found
        return points

    def first(self) -> Array:
        """The first valid point; or, if that is too far to walk, the earliest that is known."""
        if all(axis.count for axis in self.axes):
            for _, block in zip(range(_BLOCKS_TO_THE_FIRST), self.walk(), strict=False):
                if len(block):
                    return np.array(block[0])
        point: Array = self.wished[0].copy()
        for columns, group in self._groups:
            if not group.contains(self.wished[:, columns])[0]:
                point[columns] = group.known[np.lexsort(group.known.T[::-1])[0]]
        return point

    def walk(self) -> Iterator[Array]:
        """All valid points in order, the last parameter changing fastest. None may be continuous.

        They come in blocks. Each dead end gives an empty one, so that the caller can give up.
        """
        return iter([self._rows]) if self._rows is not None else self._walk(np.zeros((1, 0)))

    def _walk(self, starts: Array) -> Iterator[Array]:
        depth = starts.shape[1]
        if depth == len(self.axes):
            yield starts
            return
        used = next((g.codes(c.index(depth)) for c, g in self._groups if depth in c), None)
        count = (self.axes[depth].count or 1) if used is None else len(used)
        total = len(starts) * count
        for offset in range(0, total, _BLOCK):
            row, code = divmod(offset, count)
            rows, codes = np.divmod(code + np.arange(min(_BLOCK, total - offset)), count)
            block = np.column_stack([starts[row + rows], codes if used is None else used[codes]])
            for columns, group in self._groups:
                if depth in columns:
                    block = block[group.contains(block[:, columns[: columns.index(depth) + 1]])]
            yield from self._walk(block) if len(block) else [np.zeros((0, len(self.axes)))]


def _link(axes: Sequence[Axis], texts: Sequence[str]) -> list[tuple[list[int], ConstraintGroup]]:
    """The groups that share no parameter, each with its columns."""
    constraints = [Constraint(number, text) for number, text in enumerate(texts)]
    circles: list[frozenset[str]] = []
    for constraint in constraints:
        met = [each for each in circles if each & constraint.names or each == constraint.names]
        circles = [each for each in circles if each not in met] + [constraint.names.union(*met)]
    members = [[at for at, axis in enumerate(axes) if axis.name in each] for each in circles]
    large = sum(math.prod(axes[at].count or _BLOCK for at in each) >= _BLOCK for each in members)
    groups = []
    for names, columns in zip(circles, members, strict=True):
        own = [each for each in constraints if each.names & names or each.names == names]
        groups.append(
            (columns, ConstraintGroup([axes[at] for at in columns], own, sharers=large or 1))
        )
    return groups
