"""The checks of one device, made with the timer and the guard that candidates get."""

import asyncio
import contextlib
import statistics
import time
from collections.abc import Sequence

from isotune.protocol.subcommands import Check, CheckResult
from isotune_runner.app.doctor.known_kernel import SpinKernel
from isotune_runner.devices import backend, confinement, monitor_of
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import Backend, DeviceInfo, SpinBinary
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure.timing import Timing
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import Child, CpuPlacement, ForkServer, fork_server

_TOLERANCE = 0.05
# The long one outlasts any time slice, so that no sample can slip past an intruder. Beside it,
# the cost of a launch is small too, which the host's clock includes.
_SHORT, _LONG = 0.002, 0.02
_TRYING_SECONDS, _PATIENCE_SECONDS = 5.0, 120.0
_NAMES = ("quiet", "timer", "guard")


async def examine(assignment: Assignment) -> list[Check]:
    device, placement, checks = assignment.device, confinement.placement(assignment), list[Check]()
    try:
        binary, longest_gap = (
            backend(device.kind).spin_kernel(device),
            monitor_of(device).longest_gap,
        )
        async with fork_server() as parent:
            workers = await parent.prepare(backend, device.kind)
            worker = await _spinner(workers, placement, device, binary, guarded=True)
            length = _SHORT if binary.has_clock else _LONG
            timing, ratios = await _time_alone(worker, length)
            checks.append(quiet_check(device, timing))
            if timing.watch.spoiled:
                why = "it needs a quiet device"
                return [*checks, *(_check(device, name, "Skipped", why) for name in _NAMES[1:])]
            checks.append(timer_check(device, length, ratios, binary.has_clock))
            if reason := _no_intruder(device):
                return [*checks, _check(device, "guard", "Skipped", reason)]
            intruder = await _spinner(workers, placement, device, binary, guarded=False)
            timing = await _time_beside(worker, intruder, longest_gap)
            checks.append(guard_check(device, timing))
            if longest_gap:
                checks.append(gap_check(device, timing, longest_gap))
    except Unavailable as error:
        checks.append(_check(device, "opens", "Failed", "the device can't be used", str(error)))
    except (CandidateError, ProcessLost) as error:
        detail = f"the kernel did not run: {' '.join(str(error).split()):.400}"
        remedy = "see that the device's driver or compiler works for other programs"
        checks.append(_check(device, _NAMES[len(checks)], "Failed", detail, remedy))
    return checks


def _no_intruder(device: DeviceInfo) -> str | None:
    usage = monitor_of(device).usage()
    if usage.mps:
        return "under MPS, ending our intruder could end other clients' jobs"
    if usage.exclusive:
        return "in exclusive-process mode, the driver itself keeps every intruder out"
    return None


def quiet_check(device: DeviceInfo, timing: Timing) -> Check:
    if not timing.watch.spoiled:
        return _check(device, "quiet", "Passed", "no other user keeps the device busy")
    remedy = "stop that, or choose another device with CUDA_VISIBLE_DEVICES or taskset"
    return _check(device, "quiet", "Failed", timing.watch.seen, remedy)


def timer_check(
    device: DeviceInfo, length: float, ratios: Sequence[float], has_clock: bool = True
) -> Check:
    error, kernel = statistics.median(ratios) - 1, f"{length * 1e3:g} ms"
    if not has_clock:
        detail = f"a kernel of about {kernel} was timed {error:+.1%} from the host's clock"
    else:
        detail = f"a kernel of {kernel} was timed at {length * (1 + error) * 1e3:.3f} ms"
    if _is_right(ratios):
        return _check(device, "timer", "Passed", detail)
    remedy = (
        "if this is a virtual machine its host may be overloaded; try again, or use another"
        if device.on_host
        else "run without a profiler, a debugger or CUDA_LAUNCH_BLOCKING, and check the driver"
    )
    return _check(device, "timer", "Failed", detail, remedy)


def guard_check(device: DeviceInfo, timing: Timing) -> Check:
    watch = timing.watch
    if watch.spoiled:
        return _check(device, "guard", "Passed", f"it caught our intruder: {watch.seen}")
    remedy = "keep other programs off this device yourself"
    if gaps := watch.findings.unverified:
        return _check(device, "guard", "Failed", f"it missed our intruder: {gaps}", remedy)
    detail = "it missed our intruder, so a Clean verdict means little here"
    return _check(device, "guard", "Failed", detail, remedy)


def gap_check(device: DeviceInfo, timing: Timing, longest_gap: float) -> Check:
    """NVML lists our intruder, but in a pod it would not list another container's."""
    if (gap := _gap(timing)) > longest_gap:
        detail = f"the gap kernel saw our intruder take the GPU for {gap * 1e3:.1f} ms"
        return _check(device, "gap", "Passed", detail)
    remedy = "in a pod, a stranger that holds little memory may go unseen; keep such programs off"
    return _check(device, "gap", "Failed", "the gap kernel missed our intruder", remedy)


def _gap(timing: Timing) -> float:
    found = timing.watch.findings.evidence.get("longestGapMicroseconds")
    return found / 1e6 if isinstance(found, int | float) else 0.0


async def _spinner(
    workers: ForkServer[Backend],
    placement: CpuPlacement,
    device: DeviceInfo,
    binary: SpinBinary,
    *,
    guarded: bool,
) -> Child[SpinKernel]:
    child = await workers.fork(placement)
    return await child.become(_PATIENCE_SECONDS, SpinKernel, device, binary, guarded)


async def _time_alone(worker: Child[SpinKernel], length: float) -> tuple[Timing, list[float]]:
    """Again for a while if it goes badly, since a run would outlast a passing disturbance too."""
    end = time.monotonic() + _TRYING_SECONDS
    while True:
        timing, ratios = await worker.call(_PATIENCE_SECONDS, SpinKernel.time, length)
        if (_is_right(ratios) and not timing.watch.spoiled) or time.monotonic() > end:
            return timing, ratios


async def _time_beside(
    worker: Child[SpinKernel], intruder: Child[SpinKernel], longest_gap: float | None
) -> Timing:
    """The intruder is the worker's sibling: the guard would take a child for the candidate's."""
    lifetime = _PATIENCE_SECONDS
    intruding = asyncio.create_task(intruder.call(2 * lifetime, SpinKernel.spin, _LONG, lifetime))
    end = time.monotonic() + _TRYING_SECONDS
    try:
        while True:
            timing, _ = await worker.call(_PATIENCE_SECONDS, SpinKernel.time, _LONG)
            if intruding.done():
                intruding.result()
            caught = timing.watch.spoiled and (not longest_gap or _gap(timing) > longest_gap)
            if caught or time.monotonic() > end:
                return timing
    finally:
        intruding.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await intruding


def _is_right(ratios: Sequence[float]) -> bool:
    return abs(statistics.median(ratios) - 1) <= _TOLERANCE


def _check(
    device: DeviceInfo, name: str, result: CheckResult, detail: str, remedy: str = ""
) -> Check:
    where = f"{device.kind} {device.id}"
    return Check(device=where, name=name, result=result, detail=detail, remedy=remedy)
