"""A real runner, ledger and builder pods in one process, which talk over loopback."""

import contextlib
from dataclasses import replace

from aiohttp import web

from isotune.ledger import runners, runs, trials
from isotune.ledger.database import Ledger
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.ledger.summary import summarize
from isotune.protocol.client import LedgerClient
from isotune.protocol.messages import Definition, Empty
from isotune.schema.run import TuningRun
from isotune_runner.app.builder_pod import BuilderPod
from isotune_runner.app.runner import Runner
from isotune_runner.devices import backend, host
from isotune_runner.devices.assignment import Assignment
from isotune_runner.processes.fork_server import CpuPlacement, fork_server
from tests.support.runs import UID


class Site(contextlib.AsyncExitStack):
    def __init__(self, folder, manifest):
        super().__init__()
        self.folder, self.addresses = folder, []
        self.ledger = Ledger(f"sqlite:///{folder}/ledger.db")
        self.callback(self.ledger.close)
        metadata = {"name": "run", "uid": UID, "generation": 1}
        run = TuningRun.model_validate(manifest | {"metadata": metadata})
        self.ledger.do(runs.create, run, Definition.of(run.spec, run.spec.files, "cpu"))

    async def serve(self, application):
        """Its address, and its server."""
        server = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await server.setup()
        await web.TCPSite(server, "127.0.0.1", 0).start()
        self.push_async_callback(server.cleanup)
        return f"127.0.0.1:{server.addresses[0][1]}", server

    async def add_pod(self, builders=1, cores=None, middleware=None, **changes):
        """`changes` are to what the ledger tells it."""
        told = self.ledger.do(runners.enlist, Identity(UID, "builder"), Empty())
        (folder := self.folder / f"pod-{len(self.addresses)}").mkdir()
        placements = [CpuPlacement(cores or host.allowed_cores())] * builders
        parent = await self.enter_async_context(fork_server())
        application = BuilderPod(told.model_copy(update=changes), parent, placements, folder)
        application = application.application()
        application.middlewares.extend(filter(None, [middleware]))
        address, server = await self.serve(application)
        self.addresses.append(address)
        return server

    async def tune(self):
        """With one builder of its own. Returns the trials and the summary."""

        async def identify(token):
            return Identity(UID, token)

        routes = runner_application(self.ledger, identify, len, lambda _: self.addresses)
        address, _ = await self.serve(routes)
        (token := self.folder / "token").write_text("runner")
        (own := self.folder / "runner").mkdir()
        cores = host.allowed_cores()
        device = replace(backend("cpu").discover()[0], cores=cores[-1:])
        # The device's core gets no builder, as a GPU would not.
        assignment = _Apart(device, cores[:-1] or cores, 1)
        client = LedgerClient(f"http://{address}", token)
        try:
            await Runner(client, "node", own, assignment).run()
        finally:
            await client.close()
            host.pin(cores)
        return list(trials.read(self.ledger, UID)), self.ledger.do(summarize, UID)


class _Apart(Assignment):
    def placements(self, pausable):
        return [CpuPlacement(self.spare)]
