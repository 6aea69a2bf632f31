"""Loads a workload into the parent of builders."""

import asyncio
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition
from isotune_runner.check import preparation
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import WorkloadError
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import ForkServer, ForkServerLost
from isotune_runner.workloads.adapter import WorkloadAdapter


async def load_workload(
    adapter: WorkloadAdapter,
    parent: ForkServer[None],
    definition: Definition,
    device: DeviceInfo,
    folder: Path,
) -> ForkServer[Any]:
    """Writes the run's files under `folder` first."""
    preparation.write_files(definition.files, files := folder / "files")
    try:
        async with asyncio.timeout(preparation.PATIENCE_SECONDS):
            return await parent.prepare(adapter.load_workload, definition, files, device)
    except (ForkServerLost, TimeoutError):
        if not definition.files:
            raise
        raise WorkloadError("spec.workload: loading its files crashed or hung") from None
    except ProcessLost as error:
        raise WorkloadError(f"spec.workload: loading it {error}") from None
