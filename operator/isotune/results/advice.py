"""How a run could have gone faster. None of it casts doubt on the result."""

from isotune.ledger.summary import Summary

# A short run waits for its first builds however many cores it has.
_LEAST_SECONDS = 20
_LEAST_SHARE = 0.3


def advice(summary: Summary) -> list[str]:
    spent, devices = summary.spent, summary.devices
    if not (spent and devices) or devices[-1].kind == "replay":
        return []
    if spent.total < _LEAST_SECONDS * min(len(devices), summary.limits.runners):
        return []
    # The rest of `starved` is the search's.
    share = min(spent.starved, spent.building, spent.total) / spent.total
    if share < _LEAST_SHARE:
        return []
    remedy = "raise the cpu of spec.runner.resources" if devices[-1].pod else "use more cores"
    return [
        f"The device was idle for {share:.0%} of the run, waiting for builds. "
        f"More CPU would finish it sooner: {remedy}."
    ]
