"""Restored trials, and TuningRuns that have been created again."""

import pytest

from isotune.ledger import backup, retention, runs, schema, trials
from isotune.ledger.database import StorageError
from isotune.ledger.reattach import reattach
from isotune.ledger.summary import summarize
from tests.support.runs import UID, Scene, tuning_run

NEW = UID.replace("0b5e55ed", "0b5e55ee")


@pytest.fixture
def scene(database):
    scene = Scene(database, budget=2)
    for key in "pq":
        scene.try_out(scene.join("a"), key)
    return scene


def again(scene, budget=2, live=(NEW,), **spec):
    spec = {"search": {"maxTrials": budget}, "measurement": {"finalists": 0}} | spec
    run = tuning_run(uid=NEW, **spec)
    return run, scene.ledger.do(reattach, run, live)


def test_a_finished_run_is_finished_again_under_its_new_uid(scene):
    before, summary = scene.trials(), scene.summary()
    assert "count of 2" in again(scene)[1]
    assert list(trials.read(scene.ledger, NEW)) == before
    assert scene.ledger.do(summarize, NEW).stage == summary.stage == "Finished"
    assert [each.uid for each in scene.ledger.do(retention.kept)] == [NEW]


def test_a_larger_budget_continues_it(scene):
    run, _ = again(scene, budget=5)
    scene.ledger.do(runs.revise, run)
    summary = scene.ledger.do(summarize, NEW)
    assert (summary.stage, summary.total) == ("Searching", 2)


@pytest.mark.parametrize(
    ("change", "field"),
    [({"size": 32}, "workload"), ({"device": {"model": "H100"}}, "device.model")],
)
def test_another_measurement_gets_no_trials(scene, change, field):
    assert f"spec.{field} differs" in again(scene, **change)[1]
    assert len(scene.trials()) == 2


def test_a_run_that_still_exists_keeps_its_trials(scene):
    assert again(scene, live=(UID, NEW))[1] is None
    assert len(scene.trials()) == 2


def test_scheduled_backups_keep_the_latest_and_leave_other_files(tmp_path):
    Scene(tmp_path)
    (folder := tmp_path / "backups").mkdir()
    for name in ("ledger-20200101T000000Z.db", "ledger-20210101T000000Z.db", "ledger-mine.db"):
        (folder / name).touch()
    made = backup.save_in(tmp_path / "ledger.db", folder, keep=2)
    kept = {"ledger-20210101T000000Z.db", "ledger-mine.db", made.name}
    assert {each.name for each in folder.iterdir()} == kept


def test_a_replica_stops_writing_once_a_newer_one_has_migrated(postgresql_server):
    scene = Scene(postgresql_server.create())
    newer = f"UPDATE alembic_version SET version_num = '{schema.revisions()[-1]}1'"
    scene.ledger.do(lambda db: db.sql.exec_driver_sql(newer))
    with pytest.raises(StorageError, match="newer isotune"):
        scene.join("a")
