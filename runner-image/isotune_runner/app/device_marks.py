"""Tells the ledger what is about to run on the device, in case it takes this runner down."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Marks
from isotune.schema.trial import Candidate
from isotune_runner.processes.time_account import TimeAccount


class DeviceMarks:
    def __init__(self, ledger: LedgerClient, time_account: TimeAccount) -> None:
        self._ledger, self._time_account = ledger, time_account
        self._keys: set[str] = set()
        self._turn = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def __call__(self, candidate: Candidate) -> AsyncIterator[None]:
        """Taking a mark off needs no call: the next one replaces it, and a report voids it."""
        self._keys.add(candidate.key)
        try:
            async with self._turn:
                await self._ledger.mark(Marks(keys=sorted(self._keys)))
            with self._time_account.doing("timing"):
                yield
        finally:
            self._keys.discard(candidate.key)

    async def sent(self) -> None:
        """The device waits for a mark, so other calls to the ledger should let it go first."""
        await asyncio.sleep(0)  # A trial that has just got the device has yet to begin its mark.
        async with self._turn:
            pass
