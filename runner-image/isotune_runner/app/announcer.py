"""Tells the ledger that a runner is ready, and tells it again whenever there are new warnings."""

import asyncio
from collections.abc import Callable, Iterable

from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Announcement
from isotune.protocol.warning_codes import MOST_WARNINGS, codes_of, foremost


class Announcer:
    def __init__(
        self,
        ledger: LedgerClient,
        announcement: Announcement,
        warnings: Callable[[], Iterable[str]],
    ) -> None:
        self._ledger, self._announcement, self._warnings = ledger, announcement, warnings
        self._said: list[str] | None = None
        self._turn = asyncio.Lock()

    async def pass_on(self) -> None:
        """Call it before each report, so that no run ends without its warnings."""
        async with self._turn:
            warnings = foremost(self._warnings(), MOST_WARNINGS)
            if warnings != self._said:
                news = {"warnings": warnings, "warning_codes": codes_of(warnings)}
                await self._ledger.announce(self._announcement.model_copy(update=news))
                self._said = warnings
