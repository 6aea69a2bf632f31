"""Finds the few valid points among very many, by halving boxes and dropping the hopeless."""

from collections.abc import Sequence

import numpy as np

from isotune.schema.expressions import Expression
from isotune.space.axis import Array, Axis
from isotune.space.interval_eval import may_hold

# All rounds together may look at this many times the boxes that one may hold.
_EFFORT = 8


def narrow_down(
    axes: Sequence[Axis], constraints: Sequence[Expression], most: int
) -> tuple[Array, Array]:
    """Boxes that hold all valid points: a row of lowest codes for each, and one of highest.

    They are single points, unless that would take more than about `most` of them.
    """
    low = np.zeros((1, len(axes)))
    high = np.array([[(axis.count or 1) - 1 for axis in axes]], float)
    # A list's values come in no order, so a box must have just one before it can be judged.
    urgency = np.array([1.0 if axis.is_range else 1e30 for axis in axes])
    found: list[Array] = []
    effort = _EFFORT * most
    while len(low) and (effort := effort - len(low)) > 0 and len(low) + sum(map(len, found)) < most:
        kept = _may_hold(axes, constraints, low, high)
        is_point = (low == high).all(axis=1)
        found.append(low[kept & is_point])
        low, high = low[kept & ~is_point], high[kept & ~is_point]
        # By ratios, which suits products, and soon leaves the top of a wide range.
        cut = np.arange(len(low)), np.argmax((high - low) / (low + 1) * urgency, axis=1)
        middle = np.floor(np.sqrt((low[cut] + 1) * (high[cut] + 1))) - 1
        upper_low, lower_high = low.copy(), high.copy()
        lower_high[cut] = np.clip(middle, low[cut], high[cut] - 1)
        upper_low[cut] = lower_high[cut] + 1
        low, high = np.concatenate([low, upper_low]), np.concatenate([lower_high, high])
    return np.concatenate([*found, low]), np.concatenate([*found, high])


def _may_hold(
    axes: Sequence[Axis], constraints: Sequence[Expression], low: Array, high: Array
) -> Array:
    settled, ranges = {}, {}
    for at, axis in enumerate(axes):
        least = axis.values(low[:, at])
        if (low[:, at] == high[:, at]).all():
            settled[axis.name] = least
        elif axis.is_range and least.dtype != object:
            ranges[axis.name] = least, axis.values(high[:, at])
        else:
            ranges[axis.name] = np.array(-np.inf), np.array(np.inf)
    kept = np.ones(len(low), dtype=bool)
    for constraint in constraints:
        kept &= may_hold(constraint, settled, ranges)
    return kept
