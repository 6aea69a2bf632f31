"""Starts a workload's executor for a subcommand, which has no ledger."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from isotune.protocol.messages import Definition, Limits
from isotune_runner.build.builders import Builders
from isotune_runner.check import preparation
from isotune_runner.devices.assignment import Assignment
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import ForkServerLost, fork_server
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.workloads.adapter import adapter_for


@contextlib.asynccontextmanager
async def executor_context(
    definition: Definition, limits: Limits, assignment: Assignment, folder: Path
) -> AsyncIterator[ExecutorContext]:
    """What its adapter's `start_executor` takes. Its processes end with the block."""
    device = assignment.device
    definition = definition.on(device.public())
    preparation.write_files(definition.files, files := folder / "files")
    adapter, placements = adapter_for(definition), assignment.placements(PausableProcesses())
    async with fork_server() as for_workers, fork_server() as for_builders:
        workers = await for_workers.prepare(adapter.load_backend, definition)
        try:
            builders = await for_builders.prepare(adapter.load_workload, definition, files, device)
        except (ProcessLost, ForkServerLost):
            raise WorkloadError("spec.workload: loading its files crashed") from None
        default, _ = await Builders(builders, placements).call(
            preparation.PATIENCE_SECONDS, adapter.default, definition
        )
        yield ExecutorContext(
            definition,
            limits,
            default,
            files,
            folder,
            assignment,
            placements,
            PausableProcesses(),
            workers,
            builders,
        )
