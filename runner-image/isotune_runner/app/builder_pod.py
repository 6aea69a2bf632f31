"""The subcommand `serve`: a builder pod, which compiles for its run's runners until stopped."""

import asyncio
import logging
import math
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter

from isotune.protocol.client import LedgerClient, LedgerError
from isotune.protocol.messages import Enlistment
from isotune.schema.model import Model
from isotune.schema.names import BUILDER_PORT, LEDGER_VARIABLE, TOKEN_FILE_VARIABLE
from isotune_runner.app.loading import load_workload
from isotune_runner.build import builder_messages as messages
from isotune_runner.build.builders import Builders
from isotune_runner.build.cache import BuildCache
from isotune_runner.devices import host
from isotune_runner.devices.assignment import MOST_BUILDERS
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable, WorkloadError
from isotune_runner.processes.cpu_quota import quota_of_pod
from isotune_runner.processes.fork_server import (
    CpuPlacement,
    ForkServer,
    ForkServerLost,
    fork_server,
)
from isotune_runner.provenance.cache_scope import open_cache
from isotune_runner.provenance.record import Record
from isotune_runner.workloads.adapter import adapter_for

_log = logging.getLogger(__name__)


class BuilderPod:
    """It loads the workload for the device of the first runner that greets it."""

    def __init__(
        self,
        enlistment: Enlistment,
        parent: ForkServer[None],
        placements: Sequence[CpuPlacement],
        folder: Path,
    ) -> None:
        self._definition, self._key = enlistment.definition, enlistment.build_key
        self._parent, self._placements, self._folder = parent, placements, folder
        self._loading: asyncio.Task[tuple[Builders, BuildCache]] | None = None
        self.broken = asyncio.Event()
        """Set once it can start no more builders."""

    def application(self) -> web.Application:
        application = web.Application(client_max_size=messages.LARGEST_MESSAGE)
        for route, answer in (("hello", self._hello), ("build", self._build)):
            application.router.add_post(f"/{route}", self._signed(route, answer))
        return application

    def _signed(self, route: str, answer: Callable[[bytes], Awaitable[Model]]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            body, theirs = await request.read(), request.headers.get(messages.SIGNATURE_HEADER, "")
            if not messages.is_signed(theirs, self._key, route.encode(), body):
                raise web.HTTPUnauthorized(text="only this run's runners may call")
            reply = (await answer(body)).model_dump_json().encode()
            ours = messages.signature(self._key, theirs.encode(), reply)
            return web.Response(body=reply, headers={messages.SIGNATURE_HEADER: ours})

        return handle

    async def _hello(self, body: bytes) -> messages.Welcome:
        if self._loading is None:
            described = messages.Hello.model_validate_json(body).device
            device = TypeAdapter(DeviceInfo).validate_json(described)
            self._loading = asyncio.create_task(self._load(device))
        if not self._loading.done():
            return messages.Welcome()
        if error := self._loading.exception():
            return messages.Welcome(trouble=f"{error!s:.400}" or type(error).__name__)
        _, cache = self._loading.result()
        return messages.Welcome(builders=len(self._placements), scope=cache.scope)

    async def _load(self, device: DeviceInfo) -> tuple[Builders, BuildCache]:
        definition = self._definition.on(device.public())
        loaded, record = await asyncio.gather(
            load_workload(adapter_for(definition), self._parent, definition, device, self._folder),
            asyncio.to_thread(Record, definition, device),
        )
        cache = open_cache(definition, device, record, self._folder)
        _log.info("building for %s; builders: %d", device.model, len(self._placements))
        return Builders(loaded, self._placements, cache=cache), cache

    async def _build(self, body: bytes) -> messages.Made:
        if not (self._loading and self._loading.done()) or self._loading.exception():
            return messages.Made()  # It has taken the address of an earlier pod.
        (builders, cache), order = self._loading.result(), messages.Order.model_validate_json(body)
        try:
            build, seconds = await builders.attempt(pickle.loads(order.request), order.timeout)
        except (WorkloadError, Unavailable, ForkServerLost) as error:
            _log.warning("%s", error)
            if not isinstance(error, WorkloadError):
                self.broken.set()
            return messages.Made()
        entries = {name: entry for name in build.names if (entry := cache.read(name))}
        _log.info("%s in %.2f s", "built" if entries else "failed", seconds)
        return messages.Made(entries=entries, seconds=seconds * build.has_compiled)


def serve() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    try:
        asyncio.run(_serve())
    except LedgerError as error:
        print(error, file=sys.stderr)
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
    return 1


async def _serve() -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    ledger = LedgerClient(os.environ[LEDGER_VARIABLE], Path(os.environ[TOKEN_FILE_VARIABLE]))
    try:
        enlistment = await ledger.enlist()
    finally:
        await ledger.close()
    cores = host.allowed_cores()
    count = min(max(math.floor(min(quota_of_pod(), len(cores))), 1), MOST_BUILDERS)
    with tempfile.TemporaryDirectory(prefix="isotune-", ignore_cleanup_errors=True) as folder:
        async with fork_server() as parent:
            pod = BuilderPod(enlistment, parent, [CpuPlacement(cores)] * count, Path(folder))
            server = web.AppRunner(pod.application(), access_log=None, shutdown_timeout=1)
            await server.setup()
            try:
                await web.TCPSite(server, port=BUILDER_PORT).start()
                await pod.broken.wait()
            finally:
                await server.cleanup()
