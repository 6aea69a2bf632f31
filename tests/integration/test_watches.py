"""The operator's watches and its readiness, through kopf, while the API server misbehaves."""

import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp.test_utils import TestClient, TestServer
from kubernetes.aio import client

from isotune.controller.api_server import ApiServer, with_token
from isotune.controller.watches import Watches
from isotune.metrics.collector import Metrics
from isotune.metrics.routes import metrics_application
from tests.support.api_server import StandInApiServer
from tests.support.runs import Scene


@pytest.mark.parametrize("namespaces", [(), ("team",)])
async def test_watches_recover_by_themselves_and_are_not_ready_meanwhile(
    tmp_path, monkeypatch, namespaces
):
    monkeypatch.setattr("isotune.controller.watches._RETRY_SECONDS", 0.02)
    (token := tmp_path / "token").write_text("first")
    cluster, stop = StandInApiServer("first"), asyncio.Event()
    cluster.permitted = False
    cluster.add("a")

    async def operate():
        await watches.fill()
        relisting = asyncio.create_task(watches.relist())
        await watches.follow(stop)
        relisting.cancel()

    async def until(words, runs):
        async with asyncio.timeout(60):
            while not (
                words in await (await probe.get("/readyz")).text()
                and "".join(name for name in "abcd" if watches.runs.get(name)) == runs
            ):
                assert not operating.done()
                await asyncio.sleep(0.01)

    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(TestServer(cluster.application))
        address = client.Configuration(host=str(server.make_url("")).rstrip("/"))
        configuration = with_token(address, token)
        api = ApiServer(await stack.enter_async_context(client.ApiClient(configuration)))
        watches = Watches(api, configuration, lambda _: None, namespaces)
        routes = metrics_application(Metrics(int), Scene(tmp_path).ledger, watches.trouble)
        probe = await stack.enter_async_context(TestClient(TestServer(routes)))
        operating = asyncio.create_task(operate())

        await until("it is forbidden", "")
        cluster.permitted = True
        await until("ok", "a")

        # The token expires before the kubelet has replaced it, and a deletion goes unseen.
        cluster.token = "second"
        cluster.cut_watches()
        await until("not watching", "a")
        assert (await probe.get("/readyz")).status == 503
        assert (await probe.get("/healthz")).status == 200
        cluster.remove("a")
        cluster.add("b")
        token.write_text("second")
        await until("ok", "b")

        cluster.permitted = False
        cluster.cut_watches()
        await until("not watching", "b")
        cluster.add("c")
        cluster.permitted = True
        await until("ok", "bc")
        cluster.add("d")
        await until("ok", "bcd")

        cluster.break_watches()
        cluster.remove("b")
        await until("ok", "cd")

        # kopf waits for every task that started after it, such as the servers' connections.
        stop.set()
        cluster.cut_watches()
        await stack.aclose()
        await operating
