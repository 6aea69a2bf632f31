"""A trial is hopeless when its best so far is worse than the median trial was at the same step."""

import bisect
import statistics
from collections.abc import Sequence

from isotune.schema.objective import Goal, is_better
from isotune.schema.trial import Curve

FEWEST_PEERS = 3


def verdict(curve: Curve, peers: Sequence[Curve], goal: Goal, grace: int) -> str | None:
    """Why the trial should stop at its latest step, if it should."""
    if not curve or (step := curve[-1][0]) < grace:
        return None
    others = [peer for peer in peers if peer and peer[0][0] <= step <= peer[-1][0]]
    # Where no trial went further, this is the last step, and stopping would save nothing.
    if len(others) < FEWEST_PEERS or all(peer[-1][0] == step for peer in others):
        return None
    median = statistics.median(_value_at(peer, step) for peer in others)
    best = (min if goal == "minimize" else max)(value for _, value in curve)
    if not is_better(median, best, goal):
        return None
    return (
        f"stopped at step {step:g}: its best so far, {best:.4g}, is worse than {median:.4g}, "
        f"the median of {len(others)} other trials there"
    )


def _value_at(curve: Curve, step: float) -> float:
    """Between two points, on the line that joins them: a long curve has been thinned."""
    index = bisect.bisect_left(curve, step, key=lambda point: point[0])
    later, after = curve[index]
    if later == step:
        return after
    earlier, before = curve[index - 1]
    return before + (after - before) * (step - earlier) / (later - earlier)
