"""All that needs TVM itself. Importing and loading open no GPU context."""

from isotune_runner.workloads.tvm.scheduling.lean_imports import import_tvm

import_tvm()

from isotune_runner.workloads.tvm.scheduling.workload import ScheduledWorkload, load  # noqa: E402

__all__ = ["ScheduledWorkload", "load"]
