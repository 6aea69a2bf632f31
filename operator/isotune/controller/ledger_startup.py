"""An operator that can't open its ledger waits for it, since a backup is restored in its pod."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from isotune.ledger import runners
from isotune.ledger.database import Ledger, StorageError

_log = logging.getLogger(__name__)

_RETRY_SECONDS = 5
# Telling the runs takes a list of them all.
_TRIES_FOR_EACH_TELLING = 12


class LedgerStartup:
    def __init__(
        self,
        url: str,
        tell: Callable[[str], Awaitable[None]],
        pause: Callable[[float], Awaitable[None]] = asyncio.sleep,
    ) -> None:
        self._url, self._tell, self._pause = url, tell, pause
        self.trouble = "opening the ledger"

    async def ledger(self) -> Ledger:
        tries = 0
        while True:
            try:
                # In a thread, so that probes are answered during a long migration.
                return await asyncio.to_thread(self._open)
            except StorageError as error:
                self.trouble = str(error).partition("\n")[0]
            if tries % _TRIES_FOR_EACH_TELLING == 0:
                _log.error("%s; trying again every %d s", self.trouble, _RETRY_SECONDS)
                await self._tell(self.trouble)
            tries += 1
            await self._pause(_RETRY_SECONDS)

    def _open(self) -> Ledger:
        ledger = Ledger(self._url)
        try:
            # A file may open and yet be too damaged, or its disk too full, for a write.
            ledger.do(runners.renew_all)
        except StorageError:
            ledger.close()
            raise
        return ledger
