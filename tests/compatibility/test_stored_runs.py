"""What a release stored opens whole, goes on and exports. Its runners work for today's ledger."""

import asyncio
import itertools
import json
import os
import sqlite3
import subprocess
import sys
from collections import ChainMap
from contextlib import closing

import pytest
import sqlalchemy
from aiohttp.test_utils import TestServer

from isotune.ledger import runs
from isotune.ledger.database import Ledger
from isotune.ledger.engines import connect
from isotune.ledger.routes import runner_application
from isotune.ledger.runners import Identity
from isotune.protocol.messages import Definition, Stage
from isotune.schema.run import TuningRun
from tests.support import first_revision, releases
from tests.support.runs import UID
from tests.support.shell import Shell

TRIALS = {"finished": 4, "interrupted": 8, "tvm": 3}


@pytest.fixture(scope="module", params=releases.RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def released_code(release, tmp_path_factory):
    return releases.source_of(release, tmp_path_factory.mktemp("release"))


@pytest.fixture
def shell(release, tmp_path):
    releases.restore_ledger(release, tmp_path / "home" / "ledger.db")
    return Shell(tmp_path)


def manifest_of(release, name):
    return json.loads((releases.FIXTURES / release / f"{name}.json").read_text())


def is_within(old, new):
    """Whether `new` has all that `old` has. A later release may add keys."""
    if isinstance(old, dict):
        return all(name in new and is_within(each, new[name]) for name, each in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def first_timings(trials):
    return [each | {"finals": None} for each in trials]


@pytest.mark.parametrize("name", TRIALS)
def test_a_local_run_exports_all_that_its_release_did(shell, released_code, release, name):
    (before := shell.folder / "before").mkdir()
    releases.restore_ledger(release, before / "home" / "ledger.db")
    (released := Shell(before)).environment |= released_code
    old, new = (json.loads(each("export", name)[0]) for each in (released, shell))
    for each in old["status"]["conditions"]:
        del each["message"]  # Its words may improve.
    assert old["trials"]
    assert is_within(old, new)


@pytest.mark.parametrize(("name", "budget"), [("interrupted", 100), ("tvm", 5)])
def test_a_local_run_goes_on_in_the_same_revision(shell, release, name, budget):
    before, document = json.loads(shell("export", name)[0]), manifest_of(release, name)
    document["spec"]["search"]["maxTrials"] = budget
    shell("run", shell.write(document))
    after = json.loads(shell("export", name)[0])
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["status"]["phase"] == "Succeeded"
    assert len(after["trials"]) == {"interrupted": 8, "tvm": 5}[name]
    assert all(each in first_timings(after["trials"]) for each in first_timings(before["trials"]))
    shell("export", name, "--format", "best", "--out", "best")


def test_a_finished_run_stays_finished(shell, release):
    before = shell("export", "finished")[0]
    shell("run", releases.FIXTURES / release / "finished.json")
    assert shell("export", "finished")[0] == before


def test_an_export_can_be_compared_and_reported(shell, release):
    export = releases.FIXTURES / release / "export.json"
    best = json.loads(export.read_text())["status"]["best"]
    assert shell.json("compare", export, "finished")["a"]["value"] == best["value"]
    assert best["display"].split()[0] in shell("report", export, "--out", "-")[0]


def administer(database, *arguments):
    command = [sys.executable, "-m", "isotune.ledger", *arguments]
    return subprocess.check_output(command, env=os.environ | {"ISOTUNE_DATABASE": database})


async def work(database, uid, folder, code):
    """One runner, as in a pod, until the run needs it no longer."""

    async def authenticate(_):
        return Identity(uid, "a-later-pod")

    (token := folder / "token").write_text("any")
    with closing(Ledger(database)) as ledger:
        async with TestServer(runner_application(ledger, authenticate, lambda _: None)) as server:
            variables = {
                "ISOTUNE_LEDGER": str(server.make_url("")),
                "ISOTUNE_TOKEN_FILE": str(token),
            }
            runner = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "isotune_runner", "run"),
                env=os.environ | code | variables,
            )
            assert await runner.wait() == 0


@pytest.fixture
def stored(database, release, released_code, tmp_path):
    """The release makes the tables, and they get the rows that it wrote. Gives each run's UID."""
    opening = "import sys; from isotune.ledger.database import Ledger; Ledger(sys.argv[1]).close()"
    subprocess.run(
        [sys.executable, "-c", opening, database], env=os.environ | released_code, check=True
    )
    releases.restore_ledger(release, file := tmp_path / "rows" / "ledger.db")
    engine, tables = connect(database), sqlalchemy.MetaData()
    with engine.begin() as target, closing(sqlite3.connect(file)) as source:
        tables.reflect(target)
        source.row_factory = sqlite3.Row
        for table in tables.sorted_tables:
            rows = [dict(row) for row in source.execute(f"select * from {table.name}")]
            if rows and table.name != "alembic_version":
                target.execute(table.insert(), rows)
        uids = {row["name"]: row["uid"] for row in source.execute("select * from runs")}
    engine.dispose()
    return uids


async def test_a_clusters_ledger_opens_goes_on_and_exports(database, stored, release, tmp_path):
    def exported(name):
        return json.loads(administer(database, "export", stored[name]))

    released = json.loads((releases.FIXTURES / release / "export.json").read_text())
    assert is_within(released["trials"], exported("finished")["trials"])
    assert is_within(released["status"]["best"], exported("finished")["status"]["best"])
    assert exported("interrupted")["status"]["phase"] != "Succeeded"
    document = manifest_of(release, "tvm") | {"metadata": exported("tvm")["metadata"]}
    document["metadata"]["generation"] += 1
    document["spec"]["search"]["maxTrials"] = 5
    with closing(Ledger(database)) as ledger:
        ledger.do(runs.revise, TuningRun.model_validate_json(json.dumps(document)))

    for name, count in (("interrupted", 8), ("tvm", 5)):
        before = exported(name)["trials"]
        await work(database, stored[name], tmp_path, {})
        after = exported(name)
        assert after["status"]["phase"] == "Succeeded"
        assert len(after["trials"]) == count > len(before)
        assert all(each in first_timings(after["trials"]) for each in first_timings(before))


DERIVED_STAGES = """
import json, sys
from isotune.ledger import runs, stopping
from isotune.ledger.database import Ledger

def derived(db, uid):
    ending = stopping.ending(runs.get(db, uid), runs.open_claims(db, uid))
    return runs.stage(db, uid), ending and ending.name

ledger = Ledger(sys.argv[1])
print(json.dumps(ledger.do(lambda db: {r.uid: derived(db, r.uid) for r in runs.entries(db)})))
"""


def test_every_kind_of_run_keeps_the_stage_that_a43e74e_derived(database, tmp_path):
    choices = [
        [{}, *({"limits": {rule: 5}} for rule in ("target", "patience", "maxDuration"))],
        [{}, {"best_trial": 1, "best_value": 5, "best_arrival": 1}],
        [{"trial_count": count, "active_seconds": count} for count in (1, 99, 100)],
        [{}, {"claimed": 1}],
        [{}, {"exhausted": True}],
        [{}, {"finalist_count": 2}, {"finalist_count": 2, "finals_over": True}],
        [{}, {"failure": "{}"}, {"ended_by": "PatienceSpent"}],
    ]
    kinds = [dict(ChainMap(*parts)) for parts in itertools.product(*choices)]
    first_revision.write(database, {str(number): each for number, each in enumerate(kinds)})
    command = [sys.executable, "-c", DERIVED_STAGES, database]
    code = releases.source_of("a43e74e", tmp_path)
    derived = json.loads(subprocess.check_output(command, env=os.environ | code))
    with closing(Ledger(database)) as ledger:
        records = ledger.do(lambda db: [runs.get(db, uid) for uid in derived])
    assert {each.stage for each in records} == set(Stage)
    assert {each.uid: [each.stage, each.ended_by] for each in records} == derived


@pytest.mark.parametrize("name", ["finished", "tvm"])
async def test_a_released_runner_works_for_todays_ledger(release, released_code, tmp_path, name):
    database, document = f"sqlite:///{tmp_path}/ledger.db", manifest_of(release, name)
    document["metadata"] |= {"uid": UID, "generation": 1}
    run = TuningRun.model_validate(document)
    with closing(Ledger(database)) as ledger:
        ledger.do(runs.create, run, Definition.of(run.spec, run.spec.files, "cpu"))
    await work(database, UID, tmp_path, released_code)
    status = json.loads(administer(database, "export", UID))["status"]
    assert status["phase"] == "Succeeded"
    assert status["trials"]["total"] == TRIALS[name]
    assert status["finalists"]
