"""Runners' accounts of their time, as the status shows them."""

import pytest
from sqlalchemy import event

from isotune.ledger import claims, runners
from isotune.ledger.runners import Identity
from isotune.protocol.messages import Announcement, ClaimRequest, Empty
from isotune.results.status import Placement, status_of
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import Device
from tests.support.runs import START, UID, Scene


def heartbeat(scene, who, **spent):
    request = ClaimRequest(window=0, cursor=0, spent=TimeSpent(**spent) if spent else None)
    scene.ledger.do(claims.claim, who, request)


def status(scene):
    return status_of(scene.summary(), Placement(1), None, START)


def test_the_latest_accounts_are_summed_for_the_run_and_for_each_device(database):
    scene = Scene(database, count=2)
    a, b, c = (scene.join(name, device=on) for name, on in zip("abc", "xxy", strict=True))
    assert (status(scene).time_spent, status(scene).device_busy) == (None, None)
    heartbeat(scene, a, total=1, timing=1)
    heartbeat(scene, a, total=10, timing=2, searching=1)
    heartbeat(scene, a)
    heartbeat(scene, b, total=20, timing=8, searching=2)
    assert [each.busy for each in status(scene).devices] == [0.333, None]
    heartbeat(scene, c, total=10, timing=10)
    found = status(scene)
    assert found.time_spent == TimeSpent(total=40, timing=20, searching=3)
    assert (found.device_busy, [each.busy for each in found.devices]) == (0.5, [0.333, 1])


def test_an_absurd_account_leaves_a_valid_status(tmp_path):
    scene = Scene(tmp_path)
    heartbeat(scene, scene.join("a"), timing=1)
    assert status(scene).device_busy is None
    for name in "bc":
        heartbeat(scene, scene.join(name), total=1, timing=1.7e308)
    assert status(scene).device_busy == 1


def test_an_account_costs_no_statement(tmp_path):
    scene, statements = Scene(tmp_path), []
    who = scene.join("a")
    engine = scene.ledger.do(lambda db: db.sql.engine)
    event.listen(engine, "before_cursor_execute", lambda *_: statements.append(1))
    heartbeat(scene, who)
    without = len(statements)
    heartbeat(scene, who, total=1)
    assert len(statements) == 2 * without > 0


STARVED = {"total": 100, "building": 90, "starved": 62, "timing": 30}


@pytest.mark.parametrize(
    ("kind", "pod", "spent", "remedy"),
    [
        ("cuda", "pod", STARVED, "spec.runner.resources"),
        ("cpu", None, STARVED, "more cores"),
        ("replay", None, STARVED, None),
        ("cuda", "pod", {name: seconds / 10 for name, seconds in STARVED.items()}, None),
        ("cuda", "pod", STARVED | {"starved": 10}, None),
        ("cuda", "pod", STARVED | {"building": 5, "searching": 60}, None),
    ],
)
def test_more_cpu_is_advised_only_when_builds_starve_a_device(tmp_path, kind, pod, spent, remedy):
    scene, who = Scene(tmp_path), Identity(UID, "a", pod=pod)
    device = Device(id="d", kind=kind, model="m")
    scene.ledger.do(runners.register, who, Empty())
    scene.ledger.do(
        runners.announce, who, Announcement(device=device, node="n", checked_against="NumPy")
    )
    heartbeat(scene, who, **spent)
    found = status(scene)
    assert ["62%" in each and remedy in each for each in found.advice] == [True] * bool(remedy)
    assert found.warnings == []
