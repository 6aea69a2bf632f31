from prometheus_client import generate_latest

from isotune.ledger import runners
from isotune.metrics.collector import Metrics
from isotune.protocol.messages import Departure, Stage, Wait
from isotune.results.progress_messages import ProgressMessages, state_of
from isotune.results.status import Placement, status_of
from isotune.schema.trial import Isolation, Outcome
from tests.support.runs import START, UID, Scene, result

CLEAN = Isolation(verdict="Clean")
SPOILED = Isolation(verdict="Disturbed", reason="Xorg (PID 7) has a context")
BUSY = Departure(busy="Xorg (PID 7) has a context")


def status(scene):
    return status_of(scene.summary(), Placement(1), None, START)


def isolated(scene):
    found = status(scene).condition("Isolated")
    return found.status, found.reason, found.message


def test_the_worst_verdict_that_counts_decides(database):
    scene = Scene(database)
    a = scene.join("a")
    scene.try_out(a, "broken", None)
    assert isolated(scene)[:2] == ("Unknown", "NothingTimed")
    scene.try_out(a, "p", isolation=CLEAN)
    assert isolated(scene)[:2] == ("True", "Clean")
    assert "static CPU manager" in isolated(scene)[2]
    scene.try_out(a, "q", isolation=Isolation(verdict="Unverified", reason="no schedstat"))
    assert isolated(scene)[:2] == ("Unknown", "Unverified")
    assert "1 of 2 timings (no schedstat)" in isolated(scene)[2]
    scene.try_out(a, "r", isolation=SPOILED)
    assert isolated(scene)[:2] == ("False", "Disturbed")
    assert "1 of 3 timings (Xorg (PID 7) has a context)" in isolated(scene)[2]

    metrics = Metrics(lambda: 0)
    metrics.record(UID, "space", "run", status(scene))
    line = 'isotune_isolation_verdicts_total{namespace="space",run="run",verdict="Clean"} 1.0'
    assert line in generate_latest(metrics.registry).decode()


def test_what_strict_dropped_is_told_and_leaves_the_rest_clean(database):
    scene = Scene(database)
    a = scene.join("a")
    scene.try_out(a, "p", None, outcome=Outcome.DISTURBED, isolation=SPOILED)
    assert isolated(scene)[:2] == ("False", "DeviceBusy")
    scene.try_out(a, "q", isolation=Isolation(verdict="Clean", evidence={"droppedSamples": 4}))
    truth, _, message = isolated(scene)
    assert truth == "True" and "1 timing and 4 samples (Xorg" in message
    scene.try_out(a, "r", isolation=Isolation(verdict="Clean", reason="the clock stayed low"))
    assert "Note: the clock stayed low." in isolated(scene)[2]


def test_a_disturbance_in_the_finals_counts(database):
    scene = Scene(database, budget=1, finalists=1)
    a = scene.join("a")
    scene.try_out(a, "p", isolation=CLEAN)
    scene.report_finals(a, scene.claim(a).lineup, p=result(1.0, isolation=SPOILED))
    assert isolated(scene)[1] == "Disturbed"


def test_a_wait_is_told_once_and_keeps_spare_runners_at_hand(database):
    scene, news = Scene(database, count=2), ProgressMessages()
    a, b = scene.join("a"), scene.join("b")
    scene.ledger.do(runners.wait, a, Wait(seen=BUSY.busy))
    _, reason, message = isolated(scene)
    assert reason == "WaitingForQuiet" and "On device-a: Xorg" in message
    assert [news.of(scene.ledger.do(state_of, UID)) for _ in range(2)] == [[message], []]
    assert (scene.claim(a).stand_by, scene.claim(b).stand_by) == (False, True)
    scene.ledger.do(runners.wait, a, Wait())
    assert (isolated(scene)[1], scene.claim(b).stand_by) == ("NothingTimed", False)


def test_a_busy_runners_work_goes_to_another_and_the_last_fails_the_run(database):
    scene = Scene(database, count=2)
    a, b = scene.join("a"), scene.join("b")
    scene.try_out(b, "p", isolation=CLEAN)
    scene.claim(a, "q")
    for departure in (BUSY, Departure()):
        scene.ledger.do(runners.leave, a, departure)
    assert [each.key for each in scene.claim(b).held] == ["q"]
    assert "1 runner gave up waiting for quiet. On device-a: Xorg" in isolated(scene)[2]

    scene.ledger.do(runners.leave, b, BUSY)
    found = status(scene)
    failed = found.condition("Failed")
    assert (found.phase, failed.reason, found.best.trial) == ("Failed", "DeviceNotExclusive", 1)
    assert "Xorg" in failed.message and "isolation.policy: Report" in failed.message

    scene.revise(isolation={"timeout": "5m"})
    reply = scene.claim(scene.join("c"))
    assert (reply.stage, len(reply.held), scene.summary().gave_up) == (Stage.SEARCHING, 1, {})


def test_under_strict_spare_runners_stay_until_each_device_has_timed_something(database):
    scene = Scene(database, count=2, isolation={"policy": "Strict"})
    a, b = scene.join("a"), scene.join("b")
    assert not scene.claim(b).stand_by
    scene.claim(a, "pqr")
    scene.report(a, "p", None)
    assert scene.claim(b).stand_by
    scene.report(a, "q")
    assert not scene.claim(b).stand_by


def test_a_run_in_which_all_was_disturbed_names_the_way_out(database):
    scene = Scene(database, budget=1)
    scene.try_out(scene.join("a"), "p", None, outcome=Outcome.DISTURBED, isolation=SPOILED)
    assert "isolation.policy: Report" in status(scene).condition("Failed").message
