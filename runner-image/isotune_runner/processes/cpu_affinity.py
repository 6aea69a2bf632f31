"""Moves a local runner's processes off the cores that other runs take as their devices."""

import asyncio
import contextlib
import os
from collections.abc import Iterator

from isotune.host import cores
from isotune.protocol.subcommands import DeviceAllocation
from isotune_runner.processes import process_tree
from isotune_runner.processes.pauses import PausableProcesses


async def give_way(allocation: DeviceAllocation) -> None:
    """Until cancelled."""
    share, own = set(allocation.spare), set(allocation.cores)
    before = share
    while share:
        now = set(cores.untaken(allocation.spare) or cores.untaken(allocation.refuge)) or before
        # A process that starts later is given the whole share, so once is not enough.
        if now != share or before != share:
            for pid in process_tree.members(os.getpid()):
                for thread in process_tree.threads(pid):
                    with contextlib.suppress(OSError):
                        placement = os.sched_getaffinity(thread)
                        if not placement <= own and (placement == before or not placement <= now):
                            cores.move(thread, now)
        before = now
        await asyncio.sleep(cores.LOOK_SECONDS)


class PausableProcessesAndLedger(PausableProcesses):
    """For a device whose core `isotune run` itself must borrow, as no other is spare."""

    def __init__(self, gate: int) -> None:
        super().__init__()
        self._gate = gate
        os.set_inheritable(gate, False)
        # An earlier runner may have died with it shut.
        os.eventfd_write(gate, 1)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self._gate)
        try:
            with super().paused():
                yield
        finally:
            os.eventfd_write(self._gate, 1)
