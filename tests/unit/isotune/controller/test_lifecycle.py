"""Deadlines, TTLs, retention and kstatus, with a clock that moves only when it is told to."""

import asyncio
import io
import json
from datetime import timedelta
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select

from isotune.controller import deadline, ttl
from isotune.controller.garbage_collection import sweep
from isotune.ledger import retention, runs, tables
from isotune.protocol.messages import Definition
from isotune.results.recovery import export
from isotune.results.status import Placement, outline, status_of
from isotune.schema.crd import schema
from isotune.schema.model import FieldError
from isotune.schema.reasons import Reason
from tests.support.runs import COMMAND, START, UID, Scene, tuning_run

WEEK = 7 * 24 * 3600
MAY_CHANGE = {
    *("suspend", "activeDeadlineSeconds", "ttlSecondsAfterFinished", "device.count"),
    *(f"search.{each}" for each in ("maxTrials", "maxDuration", "patience", "target")),
    *("measurement.timeout", "measurement.buildTimeout", "isolation.timeout"),
    *("isolation.allowMps", "builders"),
    *(f"runner.{each}" for each in ("resources", "nodeSelector", "affinity", "tolerations")),
    *(f"runner.{each}" for each in ("runtimeClassName", "priorityClassName", "imagePullSecrets")),
    *("runner.labels", "runner.annotations", "runner.securityContext", "runner.serviceAccountName"),
}


def at(seconds):
    return START + timedelta(seconds=seconds)


def test_every_field_is_fixed_unless_it_is_listed_here():
    def loose(node, prefix=""):
        rules = node.get("x-kubernetes-validations", [])
        fixed = {rule["fieldPath"][1:] for rule in rules if "oldSelf" in rule["rule"]}
        for name, field in node["properties"].items():
            if name in fixed:
                continue
            # A section that has no default could be removed whole, unseen by its own rules.
            if field.get("default") == {}:
                yield from loose(field, f"{prefix}{name}.")
            else:
                yield prefix + name

    assert set(loose(schema()["properties"]["spec"])) == MAY_CHANGE


def test_a_deadline_counts_from_creation_and_starts_again_on_resuming():
    def left(run, status, seconds):
        made = run.metadata.model_copy(update={"creation_timestamp": START})
        run = run.model_copy(update={"metadata": made})
        return deadline.seconds_left(run, deadline.status_so_far(run, status), at(seconds))

    first = tuning_run(activeDeadlineSeconds=100)
    assert left(first, None, 30) == 70
    queued = outline(1, Placement(0, Reason.Queued("team")), None, START)
    running = outline(1, Placement(1), queued, at(50))
    assert left(first, running, 110) == -10

    assert (
        left(tuning_run(generation=2, activeDeadlineSeconds=100, suspend=True), running, 9) is None
    )
    suspended = outline(2, Placement(0, Reason.Suspended()), running, at(60))
    resumed = tuning_run(generation=3, activeDeadlineSeconds=100)
    assert left(resumed, suspended, 500) == 100
    assert left(resumed, outline(3, Placement(1), suspended, at(500)), 520) == 80

    late = outline(1, Placement(0), running, at(100), failure=Reason.DeadlineExceeded("100"))
    assert (left(first, late, 101), left(resumed, late, 101)) == (0, 100)


@pytest.mark.parametrize(
    ("placement", "ending", "true"),
    [
        (Placement(0), {}, {"Reconciling"}),
        (Placement(1), {}, {"Reconciling", "Scheduled"}),
        (Placement(0, Reason.Suspended()), {}, set()),
        (Placement(0), {"success": Reason.BudgetSpent()}, {"Complete"}),
        (Placement(0), {"failure": Reason.RunnersFailed()}, {"Failed", "Stalled"}),
    ],
)
def test_conditions_follow_kstatus(placement, ending, true):
    conditions = outline(1, placement, None, START, **ending).conditions
    assert {each.type for each in conditions if each.status == "True"} == true


@pytest.mark.parametrize("fails", [False, True])
def test_a_ttl_or_a_suspension_leaves_a_finished_run_as_it_ended(database, fails):
    def status():
        return status_of(scene.summary(), Placement(0), None, START)

    scene = Scene(database, budget=1 + fails)
    scene.try_out(scene.join("a"), "p")
    scene.ledger.do(runs.fail, UID, Reason.RunnersFailed())
    scene.now += 60
    same = {"budget": 1 + fails, "measurement": {"finalists": 0}, "ttlSecondsAfterFinished": 100}
    scene.revise(**same, suspend=True)
    assert status().phase == ("Failed" if fails else "Succeeded")
    assert ttl.seconds_left(100, status(), at(60)) == 40

    scene.revise(**same | {"budget": 9})
    assert (status().phase, ttl.seconds_left(100, status(), at(60))) == ("Pending", None)


def test_a_deleted_run_can_be_recovered_and_learned_from_until_its_retention_ends(database):
    def look(seconds, present=(), served=True):
        scene.now += seconds
        cache = SimpleNamespace(get=lambda uid: uid in present)
        watches = SimpleNamespace(runs=cache, covers=lambda _: served)
        asyncio.run(sweep(scene.ledger, watches, WEEK))
        return {each.uid: each.deleted_at for each in scene.ledger.do(retention.kept)}

    def make_again(uid):
        run = tuning_run(uid=uid, workload=COMMAND, search={"warmStart": ["matmul@1"]})
        scene.ledger.do(runs.create, run, Definition.of(run.spec, {}, "cpu"))

    scene = Scene(database)
    scene.try_out(scene.join("a"), "p")
    assert look(2 * WEEK, present=[UID]) == look(0, served=False) == {UID: None}
    assert look(0) == {UID: scene.now}
    assert look(2 * WEEK, present=[UID]) == {UID: None}
    deleted = look(0)
    assert look(WEEK - 1) == deleted

    export(scene.ledger, UID, out := io.StringIO())
    recovered = json.loads(out.getvalue())
    assert [trial["key"] for trial in recovered["trials"]] == ["p"]
    assert recovered["status"]["conditions"][0]["reason"] == "Deleted"
    make_again("second")
    assert scene.ledger.do(runs.warm_start, "second") == [UID]

    assert look(1, present=["second"]) == {"second": None}
    rows = select(func.count()).select_from(tables.trials)
    assert scene.ledger.do(lambda db: db.sql.scalar(rows)) == 0
    look(0)
    assert look(WEEK) == {}
    with pytest.raises(FieldError, match="no earlier run"):
        make_again("third")
