"""`python -m isotune.controller`: the controller, the ledger and the metrics, in one process."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial

from aiohttp import web
from kubernetes.aio import client, config

from isotune.controller import builders, other_replicas, outage
from isotune.controller.api_server import ApiServer, in_cluster
from isotune.controller.election import Election
from isotune.controller.garbage_collection import keep_sweeping
from isotune.controller.kueue import LocalQueues
from isotune.controller.ledger_startup import LedgerStartup
from isotune.controller.nodes import GpuNodes
from isotune.controller.queue import Queue
from isotune.controller.reconcile import Reconciler
from isotune.controller.settings import (
    LEDGER_PORT,
    METRICS_PORT,
    RESULTS_PORT,
    Settings,
    SettingsError,
)
from isotune.controller.tokens import TokenCheck
from isotune.controller.watches import Watches
from isotune.ledger import runners
from isotune.ledger.database import StorageError
from isotune.ledger.health import Health
from isotune.ledger.routes import results_application, runner_application
from isotune.metrics.collector import Metrics
from isotune.metrics.routes import metrics_application, waiting_application

_WORKERS = 8
# However fast trials arrive, they cost at most one status write in this time.
_STATUS_SECONDS = 1


@asynccontextmanager
async def _serving(application: web.Application, port: int) -> AsyncIterator[None]:
    server = web.AppRunner(application, access_log=None, shutdown_timeout=5)
    await server.setup()
    try:
        await web.TCPSite(server, port=port).start()
        yield
    finally:
        await server.cleanup()


async def operate(settings: Settings) -> None:
    async with AsyncExitStack() as stack:

        async def serve(application: web.Application, port: int) -> None:
            await stack.enter_async_context(_serving(application, port))

        configuration = in_cluster()
        api = ApiServer(await stack.enter_async_context(client.ApiClient(configuration)))
        queue = Queue()
        watches = Watches(api, configuration, queue.add, settings.namespaces)
        election = Election(api, settings.namespace, settings.lease, socket.gethostname())
        tell = partial(outage.tell_runs, api, watches, election)
        opening = LedgerStartup(settings.database, tell)
        metrics = Metrics(queue.__len__, leads=election.leads)
        async with _serving(waiting_application(metrics, lambda: opening.trouble), METRICS_PORT):
            ledger = stack.enter_context(closing(await opening.ledger()))
        await serve(metrics_application(metrics, ledger, watches.trouble), METRICS_PORT)

        await watches.fill()
        await ledger.call(runners.renew_all)
        changed = partial(queue.add_within, seconds=_STATUS_SECONDS)
        tokens, builders_of = TokenCheck(api, watches), partial(builders.addresses, watches)
        await serve(runner_application(ledger, tokens, changed, builders_of), LEDGER_PORT)
        await serve(results_application(ledger), RESULTS_PORT)

        def look_at_open_runs() -> None:
            for run in filter(outage.is_open, watches.runs.all()):
                queue.add(run.uid)

        def on_election(leads: bool) -> None:
            metrics.forget_all()
            for run in watches.runs.all() if leads else ():
                queue.add(run.uid)

        health = Health(ledger)
        nodes = GpuNodes(api, resource=settings.gpu_resource, dra=bool(settings.device_class))
        reconcile = Reconciler(
            api, ledger, watches, queue, metrics, settings, nodes, health, LocalQueues(api)
        )

        async def reconcile_if_leading(uid: str) -> None:
            if election.leads():
                await reconcile(uid)

        work = [
            *(queue.work(reconcile_if_leading) for _ in range(_WORKERS)),
            watches.relist(),
            election.run(on_election, lambda: health.trouble is None),
            keep_sweeping(ledger, watches, settings.retention, election.leads),
            health.watch(look_at_open_runs),
            metrics.storage.follow(ledger, health),
        ]
        if settings.lease:
            work.append(other_replicas.follow(ledger, election.leads, changed))
        stack.push_async_callback(election.resign)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            await watches.follow()
            for task in tasks:
                task.cancel()


def main() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # kopf would log that a handler succeeded for each change to each object.
    logging.getLogger("kopf.objects").setLevel(logging.WARNING)
    logging.getLogger("alembic").setLevel(logging.WARNING)
    # A container's first process ignores a signal that has no handler, and kopf's comes late.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        asyncio.run(operate(Settings.from_environment(os.environ)))
    except (SettingsError, StorageError, config.ConfigException) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
