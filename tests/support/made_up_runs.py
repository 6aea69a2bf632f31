"""Runs and trials with invented numbers, for what reads them. No device gave these."""

import random
from datetime import timedelta

from isotune.schema.status import Baseline, Best, DeviceUse, Status, TrialCounts
from isotune.schema.trial import Isolation, Trial
from tests.support.runs import COMMAND, START, tuning_run

CLEAN = Isolation(verdict="Clean")
DISTURBED = Isolation(verdict="Disturbed", reason="process 4242 used the device")


def trial(number, value, parameters=None, **more):
    began = START + timedelta(seconds=number)
    fields = {
        "outcome": "BuildFailed" if value is None else "Measured",
        "device": "device-0",
        "isolation": CLEAN,
        "started_at": began,
        "finished_at": began + timedelta(seconds=0.5),
    }
    return Trial(
        number=number, key=str(number), value=value, parameters=parameters or {}, **fields | more
    )


def run_of(best=None, total=0, spec=None, **status):
    """`best` is a trial."""
    run = tuning_run(**{"workload": COMMAND} | (spec or {}))
    fields = {"phase": "Succeeded", "trials": TrialCounts(total=total)}
    if best:
        fields["best"] = Best(
            trial=best.number,
            metric=run.spec.objective.metric,
            unit="",
            display="",
            **best.model_dump(include={"value", "low", "high", "parameters"}),
        )
    return run.model_copy(update={"status": Status(**fields | status)})


def long_run(count=100_000):
    """On four devices. Trial 77,777 is the best, and 54,321 alone is disturbed."""
    best = trial(77_777, 1e-4, {"BLOCK": 128, "layout": "rows", "idle": 0}, device="device-1")

    def trials():
        chance = random.Random(1)
        for number in range(1, count + 1):
            block, layout = 2 ** chance.randrange(4, 11), chance.choice(["rows", "columns"])
            parameters = {"BLOCK": block, "layout": layout, "idle": chance.random()}
            value = 2e-4 * max(block / 128, 128 / block) * (1 + (layout == "columns"))
            value *= 1 + chance.expovariate(2)
            more = {"device": f"device-{number % 4}", "samples": [value] * 6}
            if number == best.number:
                yield best
            elif number == 54_321:
                yield trial(number, value, parameters, isolation=DISTURBED, **more)
            elif block == 1024 and layout == "rows":
                said = f"/tmp/b{number}/k.cu({number}): error: uses {number} bytes of shared memory"
                yield trial(number, None, parameters, message=said, **more)
            else:
                outcome = "Pruned" if value > 4e-4 else "Measured"
                yield trial(number, value, parameters, outcome=outcome, **more)

    devices = [
        DeviceUse(id=f"device-{n}", kind="cuda", model="Made-up GPU", trials=count // 4)
        for n in range(4)
    ]
    baseline = Baseline(trial=1, value=2e-3)
    return run_of(best, count, devices=devices, baseline=baseline), trials()
