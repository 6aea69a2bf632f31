"""How a run could go faster. None of it casts doubt on the result."""

import math
from dataclasses import dataclass

from isotune.ledger.summary import Summary

# A short run waits for its first builds however many cores it has.
_LEAST_SECONDS = 20
_LEAST_SHARE = 0.3


@dataclass(frozen=True)
class BuilderState:
    running: int | None
    """None if the run asks for no builder pods."""
    cores: int
    """Of each builder pod."""
    runner_cores: int
    trouble: str | None = None
    """Why some are not running."""


def advice(summary: Summary, builders: BuilderState | None) -> list[str]:
    trouble = builders and builders.trouble
    found = [f"Some builder pods are not running, which only slows the run. {trouble!s:.600}"]
    return [*found * bool(trouble), *_more_cores(summary, builders)]


def _more_cores(summary: Summary, builders: BuilderState | None) -> list[str]:
    spent, devices, runners = summary.spent, summary.devices, summary.limits.runners
    if not (spent and devices) or devices[-1].is_recorded:
        return []
    if spent.total < _LEAST_SECONDS * min(len(devices), runners):
        return []
    # The rest of `starved` is the search's.
    share = min(spent.starved, spent.building, spent.total) / spent.total
    if share < _LEAST_SHARE:
        return []
    remedy = "raise the cpu of spec.runner.resources" if devices[-1].pod else "use more cores"
    needed = math.ceil(spent.compiling / spent.timing) if spent.timing else 0
    if builders and needed > builders.runner_cores:
        count = math.ceil((needed - builders.runner_cores) * runners / builders.cores)
        if count > summary.limits.builders:
            remedy += f", or set spec.builders.count to {count}"
    enough = f" About {needed:,} cores would keep one device busy." * (needed > 2)
    return [
        f"The device was idle for {share:.0%} of the run, waiting for builds. "
        f"More CPU would finish it sooner: {remedy}.{enough}"
    ]
