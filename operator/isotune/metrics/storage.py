"""The ledger's series. A scrape never waits for the database, which may be what is wrong."""

import asyncio
import contextlib
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from isotune.ledger import disk_usage
from isotune.ledger.database import Ledger, StorageError
from isotune.ledger.health import Health

_MEASURE_SECONDS = 15


class Storage(Collector):
    def __init__(self) -> None:
        self._open: tuple[Ledger, Health] | None = None
        self._room: disk_usage.DiskUsage | None = None

    async def follow(self, ledger: Ledger, health: Health) -> None:
        """Until this starts, the ledger counts as down."""
        self._open = ledger, health
        while True:
            # The ledger counts the error, and `health` looks into it.
            with contextlib.suppress(StorageError):
                self._room = await ledger.call(disk_usage.measure)
            await asyncio.sleep(_MEASURE_SECONDS)

    def collect(self) -> Iterator[Metric]:
        ledger, health = self._open or (None, None)
        yield GaugeMetricFamily(
            "isotune_ledger_up",
            "1 while the ledger can take trials, else 0.",
            value=health is not None and health.trouble is None,
        )
        yield CounterMetricFamily(
            "isotune_ledger_errors_total",
            "Operations that the database has failed.",
            value=ledger.errors if ledger else 0,
        )
        measured = self._room
        yield GaugeMetricFamily(
            "isotune_ledger_size_bytes",
            "The size of what the ledger holds.",
            value=measured.size if measured else None,
        )
        yield GaugeMetricFamily(
            "isotune_ledger_free_bytes",
            "How much more the ledger has room for. SQLite only.",
            value=measured.free if measured else None,
        )
        yield GaugeMetricFamily(
            "isotune_ledger_capacity_bytes",
            "The size of the ledger's volume. SQLite only.",
            value=measured.capacity if measured else None,
        )
