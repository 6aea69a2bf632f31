"""A real runner on a replay, each of whose trials takes some seconds, as if it had a device."""

import asyncio
import os
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Limits
from isotune.schema.trial import Candidate, Result
from isotune.space.recordings import read_recording
from isotune_runner.app.runner import Runner
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.workloads.adapter import WorkloadAdapter
from isotune_runner.workloads.replay.executor import ReplayExecutor


class _Waiting(ReplayExecutor):
    def __init__(self, context: ExecutorContext, name: str, seconds: float) -> None:
        file = context.definition.workload.replay.file
        super().__init__(read_recording(context.definition.files[file]), file)
        self.device, self._seconds = self.device.model_copy(update={"id": name}), seconds

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        started = datetime.now(UTC)
        await asyncio.sleep(self._seconds)
        result = await super().try_out(candidate, limits)
        return result.model_copy(update={"started_at": started, "finished_at": datetime.now(UTC)})


@dataclass
class _Adapter(WorkloadAdapter):
    name: str
    seconds: float

    async def start_executor(self, context: ExecutorContext) -> _Waiting:
        return _Waiting(context, self.name, self.seconds)


async def _work(address: str, folder: Path, seconds: float) -> None:
    # As in a local replay, it has no core of its own.
    device = DeviceInfo("cpu", folder.name, "none", on_host=True)
    assignment = Assignment(device, tuple(os.sched_getaffinity(0)), quota=1)
    ledger = LedgerClient(address, folder / "token")
    try:
        await Runner(ledger, "node", folder, assignment, _Adapter(folder.name, seconds)).run()
    finally:
        await ledger.close()


def main() -> None:
    address, folder, seconds = sys.argv[1:]
    asyncio.run(_work(address, Path(folder), float(seconds)))
