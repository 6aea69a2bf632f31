"""The leader learns from the database what runners have told the other replicas."""

import asyncio
import contextlib
from collections.abc import Callable

from isotune.ledger import runners
from isotune.ledger.database import Ledger, StorageError

_LOOK_SECONDS = 1


async def follow(ledger: Ledger, leads: Callable[[], bool], changed: Callable[[str], None]) -> None:
    """It polls, since LISTEN does not work through a connection pooler."""
    before: set[tuple[str, object]] = set()
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        # The ledger counts the error, and its health check looks into it.
        with contextlib.suppress(StorageError):
            now = await ledger.call(runners.progress) if leads() else before
            for uid in {uid for uid, _ in now ^ before}:
                changed(uid)
            before = now
