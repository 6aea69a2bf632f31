"""Keeps a guard looking through one long stretch, such as a command's run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from isotune_runner.devices.guard import Guard

# Longer than the lag of NVML's samples, so that two looks can show a stranger.
_BETWEEN_LOOKS = 2.0


@contextlib.asynccontextmanager
async def polling(guard: Guard, seconds: float = _BETWEEN_LOOKS) -> AsyncIterator[None]:
    """Once it has ended, no other thread is using the guard."""
    over = asyncio.Event()

    async def keep() -> None:
        while not over.is_set():
            try:
                await asyncio.wait_for(over.wait(), seconds)
            except TimeoutError:
                await asyncio.to_thread(guard.during)

    keeping = asyncio.create_task(keep())
    try:
        yield
    finally:
        over.set()
        await keeping
