"""Points near good ones. They may break constraints."""

from collections.abc import Sequence

import numpy as np

from isotune.space.axis import Array, Axis
from isotune_runner.search.features import FEW, is_smooth

# Moves along a range are between these shares of its length, evenly over orders of magnitude.
_STRIDES = (0.002, 0.5)


def one_away(axes: Sequence[Axis], centres: Array, rng: np.random.Generator) -> Array:
    """Each centre with one parameter changed, in every way if there are few."""
    blocks = []
    for at, axis in enumerate(axes):
        if axis.count == 1:
            continue
        ways = min(axis.count or FEW, FEW)
        block = np.repeat(centres, ways, axis=0)
        if ways == axis.count:
            block[:, at] = np.arange(len(block)) % ways
        else:
            block[:, at] = _moved(axis, block[:, at], rng)
        blocks.append(block)
    return np.concatenate([centres, *blocks])


def scattered(axes: Sequence[Axis], centres: Array, count: int, rng: np.random.Generator) -> Array:
    """Centres with a few parameters changed at once, which crosses a constraint's gaps."""
    points: Array = centres[rng.integers(len(centres), size=count)]
    varied = [at for at, axis in enumerate(axes) if axis.count != 1]
    for at in varied:
        changed = np.flatnonzero(rng.random(count) < min(2.5 / len(varied), 0.8))
        points[changed, at] = _moved(axes[at], points[changed, at], rng)
    return points


def _moved(axis: Axis, codes: Array, rng: np.random.Generator) -> Array:
    count = len(codes)
    if not is_smooth(axis):
        return axis.draw(rng, count)
    shortest, longest = np.log(_STRIDES)
    strides = np.exp(rng.uniform(shortest, longest, count)) * rng.normal(size=count)
    moved = axis.at(axis.positions(codes) + strides)
    if axis.count:
        moved = np.where(moved == codes, codes + np.sign(strides), moved)
        if axis.is_integral():
            # Chance alone would seldom hit a power of two in a long range.
            powers = 2 ** np.round(np.log2(np.maximum(axis.low + moved * axis.step, 1)))
            moved = np.where(rng.random(count) < 0.1, (powers - axis.low) // axis.step, moved)
        moved = np.clip(moved, 0, axis.count - 1)
    return moved
