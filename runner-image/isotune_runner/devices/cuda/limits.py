"""The limits of NVIDIA's GPUs, where a driver would say only "invalid value". Needs no driver."""

import math
import re

from isotune.schema.trial import Outcome
from isotune_runner.build.nvrtc import architecture_for
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import checks
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, WorkloadError

FLUSHED_L2_SIZES = 2
"""A flush writes this many times the L2's size, since the cache need not evict its oldest line."""
LARGEST_GRID = (2**31 - 1, 65535, 65535)
LARGEST_BLOCK = (1024, 1024, 64)
_LARGEST_CLUSTER = 16
_HOPPER = 90

# By compute capability: a common GPU, its multiprocessors, and a block's shared memory in KiB.
_TYPICAL = {
    60: ("P100", 56, 48),
    61: ("P40", 30, 48),
    70: ("V100", 80, 96),
    75: ("T4", 40, 64),
    80: ("A100", 108, 163),
    86: ("A10", 72, 99),
    87: ("Jetson AGX Orin", 16, 163),
    89: ("L40S", 142, 99),
    90: ("H100", 132, 227),
    100: ("B200", 148, 227),
    103: ("B300", 148, 227),
    110: ("Jetson Thor", 20, 227),
    120: ("RTX 5090", 170, 99),
    121: ("GB10", 48, 99),
}


def typical_gpu(architecture: str) -> DeviceInfo:
    """For building where there is no GPU."""
    if (number := capability(architecture)) not in _TYPICAL:
        known = ", ".join(f"sm_{each}" for each in _TYPICAL)
        raise WorkloadError(f"--arch: {architecture!r} is not known; give one of {known}")
    model, multiprocessors, shared = _TYPICAL[number]
    return DeviceInfo(
        kind="cuda",
        id="",
        model=model,
        architecture=architecture_for(number),
        max_threads_per_block=1024,
        max_shared_memory_per_block=1024 * shared,
        warp_size=32,
        multiprocessors=multiprocessors,
    )


def capability(architecture: str) -> int:
    """90 for `sm_90a`, and 0 for what names no architecture."""
    named = re.fullmatch(r"sm_([0-9]{2,3})a?", architecture)
    return int(named[1]) if named else 0


def has_clusters(info: DeviceInfo) -> bool:
    return capability(info.architecture) >= _HOPPER


def check_program(program: Program, info: DeviceInfo) -> None:
    """All that can be checked without the cubin."""
    if program.tensor_maps and capability(info.architecture) < _HOPPER:
        message = f"{min(program.tensor_maps)} is a tensor map, and {_lacks('TMA', info)}"
        raise CandidateError(Outcome.LAUNCH_FAILED, message)
    for launch in program.launches:
        checks.check_geometry(launch, info)
        for what, extents, largest in (
            ("blocks", launch.grid, LARGEST_GRID),
            ("threads", launch.block, LARGEST_BLOCK),
        ):
            for axis, extent, most in zip("xyz", extents, largest, strict=True):
                if extent > most:
                    reason = f"it has {extent} {what} along {axis}, and the most is {most}"
                    raise checks.launch_failure(launch, reason)
        if launch.cluster:
            check_cluster(launch, launch.cluster, info)


def check_cluster(launch: Launch, cluster: tuple[int, ...], info: DeviceInfo) -> None:
    if not has_clusters(info):
        raise checks.launch_failure(launch, _lacks("clusters", info))
    if min(cluster) < 1 or math.prod(cluster) > _LARGEST_CLUSTER:
        reason = f"a cluster has 1 to {_LARGEST_CLUSTER} blocks, and not {cluster}"
        raise checks.launch_failure(launch, reason)
    if any(blocks % each for blocks, each in zip(launch.grid, cluster, strict=True)):
        reason = f"the grid {launch.grid} is no multiple of the cluster {cluster}"
        raise checks.launch_failure(launch, reason)


def check_cooperative(launch: Launch, blocks_on_each: int, info: DeviceInfo) -> None:
    """`blocks_on_each` is how many of its blocks one multiprocessor holds at once."""
    if (blocks := math.prod(launch.grid)) > blocks_on_each * info.multiprocessors:
        raise checks.launch_failure(
            launch,
            f"a cooperative launch needs all of its {blocks} blocks on the GPU at once, and at "
            f"most {blocks_on_each} fit on each of {info.multiprocessors} multiprocessors; make "
            "the grid a multiple of SM_COUNT",
        )


def _lacks(feature: str, info: DeviceInfo) -> str:
    return f"{info.model} ({info.architecture}) has no {feature}; that needs sm_90 or later"
