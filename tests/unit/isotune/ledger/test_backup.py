"""A SQLite file that won't open: the operator waits, and a backup takes the file's place."""

import asyncio
import io

import pytest
from aiohttp.test_utils import TestClient, TestServer

from isotune.controller import ledger_startup
from isotune.ledger import backup, trials
from isotune.ledger.database import Ledger, StorageError
from isotune.metrics.collector import Metrics
from isotune.metrics.routes import waiting_application
from tests.support.runs import UID, Scene


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    scene = Scene(folder := tmp_path_factory.mktemp("sound"))
    scene.try_out(scene.join("a"), "p")
    backup.save(folder / "ledger.db", stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("damage", [lambda b: bytes(4096) + b[4096:], lambda b: b[:20_000]])
def test_a_backup_replaces_a_damaged_file_which_is_kept(tmp_path, saved, damage):
    (file := tmp_path / "ledger.db").write_bytes(damage(saved))
    with pytest.raises(StorageError, match="unchanged"):
        backup.restore(io.BytesIO(saved[:-100]), file)
    assert list(tmp_path.iterdir()) == [file]

    backup.restore(io.BytesIO(saved), file)
    [aside] = tmp_path.glob("ledger.db.damaged-*Z")
    assert aside.read_bytes() == damage(saved)
    assert [each.key for each in trials.read(Ledger(f"sqlite:///{file}"), UID)] == ["p"]


async def test_the_operator_stays_alive_and_unready_until_the_restore(tmp_path, saved):
    (file := tmp_path / "ledger.db").write_bytes(b"no database" * 999)
    told, pauses = [], []

    async def tell(trouble):
        told.append(trouble)

    async def pause(seconds):
        pauses.append(seconds)
        waiting = waiting_application(Metrics(int), lambda: attempts.trouble)
        async with TestClient(TestServer(waiting)) as client:
            assert "isotune_ledger_up 0.0" in await (await client.get("/metrics")).text()
            assert (await client.get("/healthz")).status == 200
            ready = await client.get("/readyz")
            assert (ready.status, "not a database" in await ready.text()) == (503, True)
        if len(pauses) == 2:
            await asyncio.to_thread(backup.restore, io.BytesIO(saved), file)

    attempts = ledger_startup.LedgerStartup(f"sqlite:///{file}", tell, pause)
    ledger = await attempts.ledger()
    assert (len(pauses), told) == (2, [attempts.trouble])
    assert [each.key for each in trials.read(ledger, UID)] == ["p"]
