"""Averages the runs of one trial."""

import math
import statistics
from collections.abc import Mapping, Sequence


def mean_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval of the mean. None for a single value, and where it would overflow."""
    freedom = len(values) - 1
    if not freedom or max(map(abs, values)) > 1e300:
        return None
    from scipy.special import stdtrit  # It takes a while to load, and few runs have repeats.

    t = float(stdtrit(freedom, 0.975))
    mean, half = statistics.mean(values), t * statistics.stdev(values) / math.sqrt(len(values))
    return mean - half, mean + half


def mean_metrics(runs: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each over the runs that gave it."""
    names = dict.fromkeys(name for run in runs for name in run)
    return {name: statistics.mean(run[name] for run in runs if name in run) for name in names}
