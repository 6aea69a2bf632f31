"""Times fixed work on a quiet GPU and beside an intruder, and counts the guard's errors."""

import contextlib
import statistics
import time
from typing import Any

import numpy as np

from isotune.protocol.messages import Sampling
from isotune_runner.build.program import Launch
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda.guard import LONGEST_GAP
from isotune_runner.measure import warm_up
from isotune_runner.measure.sampling import sample_until_precise
from isotune_runner.measure.timed_call import TimedCall
from scripts.gpu_kit.stages import Fault, Stage
from tests.support.device_contract import bench as remote
from tests.support.device_contract import watching

# Shorter and longer than a time slice: about 0.2 ms and 5 ms on an H100.
_STEPS = (20_000, 500_000)
# Seconds for each condition, and for which the intruder rests after each of its kernels.
_QUIET_SECONDS, _INTRUDED_SECONDS, _QUICK_SHARE = 10, 6, 0.1
_RESTS = {"steady": 0.0, "bursty": 0.2}
_RIGHT, _MOST_FALSE_ALARMS = 0.05, 0.02


def run(stage: Stage) -> None:
    gpu, share = stage.gpu, _QUICK_SHARE if stage.quick else 1
    if monitor_of(gpu).usage().mps:
        raise Fault("under MPS, ending our intruder could end other clients' jobs")
    found: dict[str, list[dict[str, Any]]] = {}
    with remote.Bench(gpu, guarded=True) as bench:
        found["quiet"] = bench.call(_timings, gpu, share * _QUIET_SECONDS)
        for name, rest in () if gpu.exclusive else _RESTS.items():
            with watching.intruder(gpu, rest=rest):
                found[name] = bench.call(_timings, gpu, share * _INTRUDED_SECONDS)
    stage.save(found)

    quiet = found.pop("quiet")
    alarms = [each for each in quiet if each["verdict"] != "Clean"]
    dropping = sum(bool(each["evidence"]["droppedSamples"]) for each in quiet)
    stage.say(f"quiet: {len(alarms)} false alarms in {len(quiet)} timings; {dropping} lost samples")
    why = alarms[0]["reason"] if alarms else ""
    stage.require(len(alarms) <= _MOST_FALSE_ALARMS * len(quiet), f"false alarms, as: {why}")
    truth = {n: statistics.median(e["seconds"] for e in quiet if e["steps"] == n) for n in _STEPS}
    for name, timings in found.items():
        off = [e for e in timings if abs(e["seconds"] / truth[e["steps"]] - 1) > _RIGHT]
        wrong = sum(each["verdict"] == "Clean" for each in off)
        gaps = [each["evidence"].get("longestGapMicroseconds", 0) / 1e6 for each in timings]
        stage.say(
            f"{name} intruder: {wrong} wrong and Clean in {len(timings)} timings; {len(off)} were "
            f"over {_RIGHT:.0%} off; the gap kernel saw it in {sum(g > LONGEST_GAP for g in gaps)}"
        )
        stage.require(not wrong, f"wrong timings passed as Clean beside the {name} intruder")
    if not found:
        stage.say("No intruder: in exclusive-process mode, the driver itself keeps them out")


def _timings(gpu: DeviceInfo, seconds: float) -> list[dict[str, Any]]:
    """In the bench's process."""
    found, sampling = list[dict[str, Any]](), Sampling(precision=0.02, max_samples=30)
    with contextlib.ExitStack() as stack:
        timed_calls = {steps: _timed_call(stack, gpu, steps) for steps in _STEPS}
        warm_up.wake(timed_calls[_STEPS[-1]], False, seconds / 4)
        end = time.monotonic() + seconds
        while not found or time.monotonic() < end:
            for steps, timed_call in timed_calls.items():
                timing = sample_until_precise(timed_call, remote.guard, sampling, 5)
                median = statistics.median(timing.samples)
                found.append(
                    {"steps": steps, "seconds": median} | timing.watch.isolation().to_json()
                )
    return found


def _timed_call(stack: contextlib.ExitStack, gpu: DeviceInfo, steps: int) -> TimedCall:
    contents = np.array([steps], np.uint32)
    executable, buffer = stack.enter_context(
        watching.loaded(gpu, Launch("churn", ("x",)), contents)
    )
    executable.run(1)
    return TimedCall(executable.run, lambda: buffer.write(contents), shortest=0)
