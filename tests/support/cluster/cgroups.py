"""The cgroup that holds the pods: the one thing of the node's that its namespaces don't contain."""

import os
from pathlib import Path

from tests.support.cluster import layout

ROOT = Path("/sys/fs/cgroup")


def _ours():
    if (ROOT / "cgroup.controllers").exists():
        return [ROOT / layout.CGROUP]
    return [path / layout.CGROUP for path in ROOT.iterdir() if not path.is_symlink()]


def create(below=""):
    for top in _ours():
        (group := top / below).mkdir(exist_ok=True)
        # In version 1 a new cpuset is empty, and takes no process until it is filled.
        if top.parent.name == "cpuset":
            for name in ("cpuset.cpus", "cpuset.mems"):
                (group / name).write_text((group.parent / name).read_text())


def remove():
    for group in _ours():
        for path, _, _ in os.walk(group, topdown=False):
            Path(path).rmdir()
