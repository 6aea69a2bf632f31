"""The energy of one run, from a GPU's own counter, which is far too coarse to see one run."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from isotune.schema.objective import TIME
from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.guard import Guard
from isotune_runner.errors import Unavailable
from isotune_runner.measure.timing import Timing

_WINDOWS = 5
# In seconds. The counter moves every 10 to 100 ms, and the power takes a moment to rise.
_WINDOW, _LEAD_IN, _BETWEEN_READINGS = 0.4, 0.3, 0.002
_LONGEST_STANDSTILL = 2.0
_BATCH_SECONDS, _MOST_REPEATS = 0.05, 10_000
_LEAST_SHARE = 0.7


def in_joules(
    timing: Timing, device: DeviceInfo, guard: Guard, run: Callable[[int], float]
) -> Timing:
    """Joules in place of a timing's seconds, whose median becomes a metric."""
    guard.before()
    joules, share = joules_per_run(device, run)
    watch = timing.watch
    if seen := guard.after():
        watch = replace(watch, seen=seen, spoiled=True)
    findings = guard.findings()
    if share < _LEAST_SHARE and not findings.unverified:
        doubt = (
            f"the candidate ran for only {share:.0%} of the time over which power was read, as "
            "when arguments are restored between runs, so its energy may be understated"
        )
        findings = replace(findings, unverified=doubt)
    metrics = {TIME: statistics.median(timing.samples)}
    return Timing(joules, replace(watch, findings=findings), metrics=metrics)


def joules_per_run(device: DeviceInfo, run: Callable[[int], float]) -> tuple[list[float], float]:
    """One value for each window: the whole board's mean power, times the seconds of a run. And
    the share of the time in which the candidate ran.

    `run` runs the candidate that many times, and gives the seconds for them all. Takes about 2.5 s.
    """
    if (millijoules := monitor_of(device).energy_counter()) is None:
        raise Unavailable(
            f"objective.metric is energy, and NVML has no energy counter for {device.model}. Use "
            "an NVIDIA GPU from Volta on (in a container, with the `utility` driver capability), "
            "or another objective"
        )
    stop = threading.Event()
    seconds, runs, repeats, began = 0.0, 0, 1, time.monotonic()
    # Read beside the runs, since one run may outlast a whole window.
    with ThreadPoolExecutor(1) as reader:
        powers = reader.submit(_watts, millijoules, stop)
        try:
            while not runs or not powers.done():
                start = time.monotonic()
                seconds, runs = seconds + run(repeats), runs + repeats
                if time.monotonic() - start < _BATCH_SECONDS / 2:
                    repeats = min(2 * repeats, _MOST_REPEATS)
        finally:
            stop.set()
    if len(watts := powers.result()) < _WINDOWS:
        raise Unavailable(
            f"the energy counter of {device.model} does not advance; choose another objective"
        )
    return [each * seconds / runs for each in watts], seconds / (time.monotonic() - began)


def _watts(millijoules: Callable[[], int | None], stop: threading.Event) -> list[float]:
    """Each window runs from one step of the counter to another, so that none is cut in half."""
    edges: list[tuple[float, int]] = []
    last, due = millijoules(), time.monotonic() + _LEAD_IN
    while len(edges) <= _WINDOWS and not stop.wait(_BETWEEN_READINGS):
        reading, now = millijoules(), time.monotonic()
        if reading is None or last is None or reading <= last:
            if now > due + _LONGEST_STANDSTILL:
                break
        elif now >= due:
            edges.append((now, reading))
            due = now + _WINDOW
        last = reading
    return [
        (later - earlier) / 1000 / (end - start)
        for (start, earlier), (end, later) in itertools.pairwise(edges)
    ]
