"""Finds the runs that were deleted while nobody watched, and removes those kept long enough."""

import asyncio
import logging
from collections.abc import Callable

from isotune.controller.watches import Watches
from isotune.ledger import retention
from isotune.ledger.database import Ledger, StorageError

_log = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 300


async def sweep(ledger: Ledger, watches: Watches, period: float) -> None:
    # The ledger is read first. A run reaches it only after the cache, so none is missed as new.
    # Nothing is known of a run in a namespace that is no longer served.
    known = [run for run in await ledger.call(retention.kept) if watches.covers(run.namespace)]
    exists = watches.runs.get
    if back := [run.uid for run in known if run.deleted_at is not None and exists(run.uid)]:
        # As when the cluster itself has been restored from a backup.
        await ledger.call(retention.mark_present, back)
    for run in known:
        if run.deleted_at is None and not exists(run.uid):
            await ledger.call(retention.mark_deleted, run.uid)
    while uid := await ledger.call(retention.remove_one, period):
        _log.info("run %s: removed from the ledger, at the end of its retention", uid)


async def keep_sweeping(
    ledger: Ledger, watches: Watches, period: float, leads: Callable[[], bool]
) -> None:
    """To be started only once every run has been listed."""
    while True:
        try:
            if leads():
                await sweep(ledger, watches, period)
        except StorageError as error:
            _log.warning("can't remove deleted runs now: %s", error)
        await asyncio.sleep(min(max(period / 10, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
