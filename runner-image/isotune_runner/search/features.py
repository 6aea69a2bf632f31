"""Points as vectors, between which distance says how unlike two configurations are.

A parameter has up to three aspects: its magnitude, whether it is a power of two, and its identity
(any two values differ). The model learns a weight for each.
"""

from collections.abc import Sequence
from enum import Enum

import numpy as np

from isotune.space.axis import Array, Axis

# A range with more values than this is taken to be smooth.
FEW = 32


class FeatureKind(Enum):
    MAGNITUDE = "magnitude"
    POWER_OF_TWO = "power of two"
    IDENTITY = "identity"
    POSITION = "position in a long range"
    RARE_POWER = "power of two in a long range"
    EARLIER_RUN = "earlier run"


class Features:
    def __init__(self, axes: Sequence[Axis]) -> None:
        self.aspects: list[FeatureKind] = []
        self.owners: list[int] = []
        """For each column, its place in `aspects`."""
        self._parts: list[tuple[int, Axis, Array | None]] = []
        self._rarities: list[tuple[int, Array]] = []
        for at, axis in enumerate(axes):
            if axis.count == 1:
                continue
            is_tabulated = not is_smooth(axis)
            blocks = _of_list(axis) if is_tabulated else _of_range(axis, np.zeros(0))
            for aspect, block in blocks.items():
                self.owners += [len(self.aspects)] * block.shape[1]
                self.aspects.append(aspect)
            if (powers := blocks.get(FeatureKind.POWER_OF_TWO)) is not None:
                self._rarities.append((at, powers[:, 0] * (1 - powers.mean())))
            table = np.hstack(list(blocks.values())) if is_tabulated else None
            self._parts.append((at, axis, table))

    def of(self, points: Array) -> Array:
        blocks = [np.zeros((len(points), 0))]
        for at, axis, table in self._parts:
            if table is None:
                blocks += _of_range(axis, points[:, at]).values()
            else:
                blocks.append(table[points[:, at].astype(np.intp)])
        return np.hstack(blocks)

    def powers_of_two(self, points: Array) -> Array:
        """How many each point has. One counts for more if its parameter has few of them."""
        counted = (table[points[:, at].astype(np.intp)] for at, table in self._rarities)
        return sum(counted, np.zeros(len(points)))


def is_smooth(axis: Axis) -> bool:
    return axis.is_range and (axis.count is None or axis.count > FEW)


def _of_range(axis: Axis, codes: Array) -> dict[FeatureKind, Array]:
    blocks = {FeatureKind.POSITION: axis.positions(codes)[:, None]}
    if axis.is_integral():
        blocks[FeatureKind.RARE_POWER] = _is_power_of_two(axis.values(codes).astype(float))[:, None]
    return blocks


def _of_list(axis: Axis) -> dict[FeatureKind, Array]:
    count = axis.count or 0
    values = axis.values(np.arange(count))
    if count == 2:
        return {FeatureKind.IDENTITY: np.array([[0.0], [1.0]])}
    blocks = {FeatureKind.IDENTITY: _identities(count)}
    if all(isinstance(value, int | float) for value in values):
        values = values.astype(float)
        blocks[FeatureKind.MAGNITUDE] = _magnitudes(values)[:, None]
        powers = _is_power_of_two(values)
        if (values == np.floor(values)).all() and np.ptp(powers):
            blocks[FeatureKind.POWER_OF_TWO] = powers[:, None]
    return blocks


def _identities(count: int) -> Array:
    """Vectors that are all 1 apart; nearly so for a long list, to bound their length."""
    if count <= FEW:
        return np.eye(count) / np.sqrt(2.0)  # type: ignore[no-any-return]
    return np.random.default_rng(0).normal(scale=(2 * FEW) ** -0.5, size=(count, FEW))


def _magnitudes(values: Array) -> Array:
    """From 0 to 1. Sizes act by their ratios, so the scale is logarithmic where it can be."""
    if values.min() > 0:
        values = np.log(values)
    elif values.min() == 0 and values.max() > 0:
        values = np.log(values + values[values > 0].min())
    spread: Array = (values - values.min()) / (np.ptp(values) or 1)
    return spread


def _is_power_of_two(values: Array) -> Array:
    found: Array = (np.frexp(values)[0] == 0.5).astype(float)
    return found
