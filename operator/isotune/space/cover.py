"""Chooses a few configurations that between them serve all problems best."""

import numpy as np

from isotune.space.axis import Array

# Costs that no sum of weighted slowdowns can outweigh.
NO_ANSWER, WORSE_THAN_IN_USE = 1e9, 1e4


def safest_cover(costs: Array, is_worse: Array, count: int, in_use: list[int]) -> list[int]:
    """The best that leaves no row worse than what is in use, or if there is none, the best of all.

    To spare only some rows would cost the rest more than it saved.
    """
    answered = costs.min(axis=1) < NO_ANSWER
    costs, is_worse = costs[answered], is_worse[answered]
    chosen = best_cover(guarded := costs + WORSE_THAN_IN_USE * is_worse, count, in_use)
    is_safe = (guarded[:, chosen].min(axis=1) < WORSE_THAN_IN_USE).all()
    return chosen if is_safe else best_cover(costs, count, in_use)


def best_cover(costs: Array, count: int, in_use: list[int]) -> list[int]:
    """Columns such that each row's least cost among them has a small sum.

    The exact answer takes exponential time, so this adds the most useful one at a time and then
    swaps while that helps. It starts from the best single column, and also from those in use.
    """
    starts = in_use[:count] or [0], [int(costs.sum(axis=0).argmin())]
    found = [_improved(costs, start, count) for start in starts]
    return min(found, key=lambda chosen: float(costs[:, chosen].min(axis=1).sum()))


def _improved(costs: Array, chosen: list[int], count: int) -> list[int]:
    total = float(costs[:, chosen].min(axis=1).sum())
    while len(chosen) < count and (added := _added(costs, chosen))[1] < total:
        chosen, total = [*chosen, added[0]], added[1]
    unchanged = 0
    while unchanged < len(chosen) == count:
        first, *others = chosen
        column, after = _added(costs, others)
        is_better = after < total * (1 - 1e-13)
        chosen = [*others, column if is_better else first]
        total, unchanged = (after, 0) if is_better else (total, unchanged + 1)
    return chosen


def _added(costs: Array, chosen: list[int]) -> tuple[int, float]:
    least = costs[:, chosen].min(axis=1, initial=np.inf, keepdims=True)
    totals = np.minimum(costs, least).sum(axis=0)
    return int(totals.argmin()), float(totals.min())
