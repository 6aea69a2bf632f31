import asyncio
import tracemalloc

import pytest
from aiohttp.test_utils import TestClient, TestServer

from isotune.ledger.routes import MOST_CALLS_OF_A_RUN, results_application, runner_application
from isotune.ledger.runners import Identity
from isotune.ledger.tables import manifests
from isotune.protocol.client import LedgerClient, LedgerError
from isotune.protocol.messages import Definition, Empty
from tests.support.runs import UID, Scene


async def test_trials_are_read_only_with_the_key(tmp_path):
    scene = Scene(tmp_path)
    who = scene.join("a")
    for key in "pq":
        scene.try_out(who, key)
    path, right = f"/v1/runs/{UID}/trials", {"X-Isotune-Key": scene.summary().read_key}
    async with TestClient(TestServer(results_application(scene.ledger))) as client:
        for headers in ({}, {"X-Isotune-Key": "guess"}, {"X-Isotune-Key": "é"}):
            assert (await client.get(path, headers=headers)).status == 403
        assert (await client.get("/v1/runs/0/trials", headers=right)).status == 403
        assert (await client.get(f"{path}?after=x", headers=right)).status == 400
        assert (await client.post("/v1/register", headers=right)).status == 404
        page = await (await client.get(f"{path}?after=1", headers=right)).json()
    assert [trial["key"] for trial in page["trials"]] == ["q"]


async def test_runners_need_a_token_and_well_formed_requests(tmp_path):
    async def identify(token):
        return Identity(UID, "a") if token == "right" else None

    application = runner_application(Scene(tmp_path).ledger, identify, lambda _: None)
    async with TestClient(TestServer(application)) as client:
        headers = {"Authorization": "Bearer right"}
        assert (await client.post("/v1/register", data="{}")).status == 401
        assert (await client.post("/v1/claim", data="{", headers=headers)).status == 400

        token = tmp_path / "token"
        ledger = LedgerClient(str(client.make_url("/")), token, patience=0.5)
        token.write_text("wrong")
        with pytest.raises(LedgerError, match="belongs to no runner"):
            await ledger.register()
        token.write_text("right")
        assert (await ledger.register()).run == UID
    with pytest.raises(LedgerError, match="can't reach the ledger"):
        await ledger.register()
    await ledger.close()


async def test_runners_that_register_together_share_the_room_for_one_copy_of_the_files(tmp_path):
    async def identify(token):
        return Identity(UID, token)

    async def register(name):
        answer = await client.post(
            "/v1/register", data="{}", headers={"Authorization": f"Bearer {name}"}
        )
        return sum([len(part) async for part in answer.content.iter_any()])

    scene, size = Scene(tmp_path), 4 * 2**20
    large = Definition.of(scene.run.spec, {"data": "a" * size}, "cpu").model_dump_json()
    scene.ledger.do(lambda db: db.sql.execute(manifests.update().values(definition=large)))
    async with TestClient(TestServer(runner_application(scene.ledger, identify, len))) as client:
        tracemalloc.start()
        try:
            lengths = await asyncio.gather(*map(register, range(12)))
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert min(lengths) > size
    assert peak < 6 * size


async def test_recipes_and_files_are_read_with_the_same_key(tmp_path):
    scene = Scene(tmp_path, files={"a.h": "text"})
    who = scene.join("a")
    for key in "pq":
        scene.try_out(who, key)
    run, right = f"/v1/runs/{UID}", {"X-Isotune-Key": scene.summary().read_key}
    async with TestClient(TestServer(results_application(scene.ledger))) as client:
        for part in ("candidates", "definition"):
            for headers in ({}, {"X-Isotune-Key": "guess"}):
                assert (await client.get(f"{run}/{part}", headers=headers)).status == 403
        page = await (await client.get(f"{run}/candidates?after=1", headers=right)).json()
        definition = await (await client.get(f"{run}/definition", headers=right)).json()
    assert [each["recipe"] for each in page["candidates"]] == ["how q"]
    assert definition["files"] == {"a.h": "text"}


async def test_a_busy_run_has_only_its_share_of_the_line():
    class SlowLedger:
        async def call(self, _, who, message):
            waiting.append(who.run)
            if who.run == "busy":
                await released.wait()
            return Empty()

    async def identify(token):
        return Identity(token, "runner", "team")

    def call(run):
        return client.post("/v1/wait", data="{}", headers={"Authorization": f"Bearer {run}"})

    waiting, released = [], asyncio.Event()
    application = runner_application(SlowLedger(), identify, lambda _: None)
    async with TestClient(TestServer(application)) as client:
        flood = asyncio.gather(*(call("busy") for _ in range(3 * MOST_CALLS_OF_A_RUN)))
        while len(waiting) < MOST_CALLS_OF_A_RUN:
            await asyncio.sleep(0.01)
        assert (await call("quiet")).status == 200
        assert waiting.count("busy") == MOST_CALLS_OF_A_RUN
        released.set()
        assert {each.status for each in await flood} == {200}
