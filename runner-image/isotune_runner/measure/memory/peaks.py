"""The most memory that a candidate's processes were seen to hold together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

from isotune_runner.devices.monitor import MemoryUsage
from isotune_runner.processes import process_tree

PEAK_METRIC = "peak_device_memory_bytes"
_INTERVAL = 0.05


@dataclass
class Peaks:
    """In bytes. They are sampled, so a short spike may pass unseen."""

    gpu: MemoryUsage | None
    host: int = 0
    device: int = 0

    def metrics(self) -> dict[str, float]:
        return {PEAK_METRIC: self.device} if self.device else {}

    def sample(self, head: int) -> None:
        pids = process_tree.members(head)
        self.host = max(self.host, process_tree.resident(pids))
        if self.gpu:
            self.device = max(self.device, self.gpu.held_by(pids) or 0)

    @contextlib.asynccontextmanager
    async def following(self, head: int) -> AsyncIterator[None]:
        """NVML's process list takes a lock in the driver, so keep this away from short timings."""
        done = asyncio.Event()

        async def follow() -> None:
            while not done.is_set():
                await asyncio.to_thread(self.sample, head)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), _INTERVAL)

        follower = asyncio.create_task(follow())
        try:
            yield
        finally:
            done.set()
            await follower
        await asyncio.to_thread(self.sample, head)
