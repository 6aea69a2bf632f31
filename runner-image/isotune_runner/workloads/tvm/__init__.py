"""Workloads that TVM's MetaSchedule schedules. Importing and loading open no GPU context."""

from isotune_runner.workloads.tvm.lean_imports import import_tvm

import_tvm()

from isotune_runner.workloads.tvm.workload import ScheduledWorkload, load  # noqa: E402

__all__ = ["ScheduledWorkload", "load"]
