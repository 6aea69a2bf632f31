"""How much CPU this process really has: `os.cpu_count` knows nothing of a pod's limit."""

import math
import os
from pathlib import Path, PurePosixPath

from isotune.schema.names import CORES_VARIABLE, FEWEST_CORES


def cpu_quota(
    membership: Path = Path("/proc/self/cgroup"),
    mount: Path = Path("/sys/fs/cgroup"),
    *,
    cores: int | None = None,
) -> float:
    """In cores: the least of the affinity mask and the limit of any cgroup above this process."""
    limits = [float(cores or len(os.sched_getaffinity(0)))]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container without a cgroup namespace sees the host's path, but has its own group
        # mounted at the root, which is among the parents.
        path = PurePosixPath(group.lstrip("/"))
        for folder in (path, *path.parents):
            limits.append(_v1(mount / "cpu" / folder) if controllers else _v2(mount / folder))
    return min(limits)


def _v2(folder: Path) -> float:
    try:
        quota, period = (folder / "cpu.max").read_text().split()
    except OSError:
        return math.inf
    return math.inf if quota == "max" else int(quota) / int(period)


def _v1(folder: Path) -> float:
    try:
        quota = int((folder / "cpu.cfs_quota_us").read_text())
        period = int((folder / "cpu.cfs_period_us").read_text())
    except OSError:
        return math.inf
    return math.inf if quota < 0 else quota / period


def quota_of_pod() -> float:
    """With no limit it could use the whole node, and starve other pods of memory too."""
    return min(cpu_quota(), max(float(os.environ.get(CORES_VARIABLE) or math.inf), FEWEST_CORES))
