"""All that needs TVM itself. Importing and loading open no GPU context."""

from isotune_runner.workloads.tvm.scheduling.lean_imports import import_tvm

import_tvm()

from isotune_runner.workloads.tvm.scheduling.workload import (  # noqa: E402
    ScheduledProblems,
    ScheduledWorkload,
    load,
)

__all__ = ["ScheduledProblems", "ScheduledWorkload", "load"]
