"""Tells the ledger when this runner waits for a quiet device, and for whom."""

import logging

from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Wait
from isotune_runner.processes.time_account import TimeAccount

_log = logging.getLogger(__name__)


class WaitReporter:
    def __init__(self, ledger: LedgerClient, time_account: TimeAccount) -> None:
        self._ledger, self._time_account = ledger, time_account
        self._seen: str | None = None
        self._told: str | None = None

    def __call__(self, seen: str | None) -> None:
        self._time_account.wait_for_quiet(seen is not None)
        # What is seen varies from look to look, and the first sighting will do.
        if seen is None or self._seen is None:
            self._seen = seen

    async def pass_on(self) -> None:
        """Called with each heartbeat, so that a wait of a moment makes no noise."""
        if (seen := self._seen) != self._told:
            _log.info("%s", f"waiting for a quiet device: {seen}" if seen else "no longer waiting")
            await self._ledger.wait(Wait(seen=seen))
            self._told = seen
