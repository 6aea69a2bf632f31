"""The operator's open port. It shows summaries only."""

from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import disable_created_metrics
from prometheus_client.aiohttp import make_aiohttp_handler

from isotune.ledger import runs
from isotune.ledger.database import Ledger, StorageError
from isotune.metrics.collector import Metrics


def metrics_application(
    metrics: Metrics, ledger: Ledger, trouble: Callable[[], str | None]
) -> web.Application:
    async def readiness(_: web.Request) -> web.Response:
        if cause := trouble():
            raise web.HTTPServiceUnavailable(text=cause)
        try:
            await ledger.call(runs.find, "")
        except StorageError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        return web.Response(text="ok")

    return _application(metrics, readiness)


def waiting_application(metrics: Metrics, trouble: Callable[[], str]) -> web.Application:
    """Has the port until the ledger is open."""

    async def readiness(_: web.Request) -> web.Response:
        raise web.HTTPServiceUnavailable(text=trouble())

    return _application(metrics, readiness)


def _application(metrics: Metrics, readiness: Handler) -> web.Application:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    application = web.Application()
    application.add_routes(
        [
            web.get("/metrics", make_aiohttp_handler(metrics.registry)),
            web.get("/healthz", _health),
            web.get("/readyz", readiness),
        ]
    )
    return application


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok")
