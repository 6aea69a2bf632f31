"""isotune's search for TVM's schedules, and MetaSchedule's own over the same sketches."""

import copy
from typing import Any

from isotune_runner.workloads.tvm.scheduling import evolutionary, unrolled_reductions


def _ours(workload: Any, seed: int) -> evolutionary.Evolutionary:
    return evolutionary.Evolutionary(workload, seed, 1)


def _theirs(workload: Any, seed: int) -> evolutionary.Evolutionary:
    """With no rules for tiles, and no limit but MetaSchedule's on what may launch."""
    plain = copy.copy(workload)
    plain.space = space = copy.copy(workload.space)
    space.rules = None
    space.admits = lambda schedule: not unrolled_reductions.present(schedule.mod["main"])
    return evolutionary.Evolutionary(plain, seed, 1)


SEARCHES = {"isotune": _ours, "MetaSchedule": _theirs}
