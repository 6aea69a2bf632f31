"""A crash, a hang and an illegal access, each followed by a good candidate."""

import os

from scripts.gpu_kit.stages import Stage
from tests.support import gpu_cases

# By the value of the kernel's FAULT. It does no wrong from 11 to 19.
_FAULTS = {
    20: ("a crash", "Crashed"),
    4: ("a hang", "TimedOut"),
    2: ("an illegal access", "Crashed"),
}
_ORDER = (11, 20, 12, 4, 13, 2, 14)
_ALIKE = 0.1


def run(stage: Stage) -> None:
    # One core means one builder, so that candidates reach the GPU in their order.
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    measurement = {"timeout": "3s", "prune": False, "finalists": 0}
    trials = stage.tune("faults", gpu_cases.unruly(_ORDER, measurement=measurement)["spec"])
    stage.save(trials)
    trials.sort(key=lambda each: each["startedAt"] or "")
    first = next(each for each in trials if each["outcome"] == "Measured")
    for trial, following in zip(trials, [*trials[1:], None], strict=True):
        title, outcome = _FAULTS.get(trial["parameters"]["FAULT"], ("a good one", "Measured"))
        stage.require(trial["outcome"] == outcome, f"{title} was {trial['outcome']}")
        if outcome != "Measured":
            stage.say(f"{title}: {trial['outcome']}, {trial['message']}")
            stage.require(following and following["value"], f"no good candidate followed {title}")
        elif trial["value"]:
            verdict = trial["isolation"]["verdict"]
            stage.say(f"{title}: {trial['value'] * 1e6:.1f} µs, {verdict}")
            stage.require(abs(trial["value"] / first["value"] - 1) < _ALIKE, "its time had changed")
