"""Whole passes of the real reconciler, over a real ledger and a stand-in for the API server."""

import base64
import gzip
from types import SimpleNamespace

import pytest

from isotune import terminal
from isotune.controller.api_server import ApiError
from isotune.ledger import claims, tables
from isotune.ledger.database import Refused
from isotune.ledger.runners import Identity
from isotune.ledger.summary import summarize
from isotune.protocol.messages import ClaimRequest
from isotune.protocol.provenance import Provenance
from isotune.runs import submission
from isotune.runs.errors import CommandError
from isotune.schema.time_spent import TimeSpent


def said(status, type):
    condition = status.condition(type)
    return condition and (condition.status, condition.reason)


async def test_a_webhook_that_does_not_answer_shows_in_the_status(world):
    world.apply()
    world.refusal = ApiError(500, 'Internal error occurred: failed calling webhook "mjob.kb.io"')
    status = await world.look()
    assert said(status, "Scheduled") == ("False", "PodRefused")
    assert "mjob.kb.io" in status.condition("Scheduled").message

    world.refusal = None
    assert said(await world.look(after=world.again), "Scheduled") == ("False", "Starting")
    assert len(world.created) == 1


async def test_the_ttl_waits_out_an_outage_and_spares_a_run_that_was_continued(world):
    world.apply(budget=1, ttlSecondsAfterFinished=60)
    await world.look()
    world.trial()
    assert (await world.look()).phase == "Succeeded"
    world.trouble = "the disk is full"
    assert await world.look(after=61) and await world.look()
    world.edit(search={"maxTrials": 2, "strategy": "grid"})
    assert await world.look() and await world.look()

    world.trouble = None
    assert (await world.look(after=world.again)).phase == "Pending"
    world.trial("q")
    assert (await world.look()).phase == "Succeeded"
    assert await world.look(after=61) is None


async def test_the_ttl_spares_a_continued_run_that_the_ledger_has_lost(world):
    world.apply(budget=1, ttlSecondsAfterFinished=60)
    await world.look()
    world.trial()
    await world.look()
    world.ledger.do(lambda db: db.sql.execute(tables.runs.delete()))
    world.edit(search={"maxTrials": 2, "strategy": "grid"})
    assert await world.look(after=61) and await world.look()


@pytest.mark.parametrize(("budget", "phase"), [(9, "Pending"), (1, "Succeeded")])
async def test_a_run_that_the_ledger_has_lost_is_stalled_unless_it_had_ended(world, budget, phase):
    world.apply(budget=budget)
    await world.look()
    world.pod({"phase": "Running"})
    world.trial()
    before = await world.look()
    world.ledger.do(lambda db: db.sql.execute(tables.runs.delete()))
    status = await world.look(after=1)
    assert (status.phase, status.trials, status.best) == (phase, before.trials, before.best)
    assert said(status, "Stored") == ("False", "NotInLedger")
    assert await world.look(after=60) == status
    if phase == "Succeeded":
        assert status.conditions[:-1] == before.conditions
    else:
        assert said(status, "Scheduled") == said(status, "Reconciling") == ("False", "NotInLedger")
        assert said(status, "Stalled") == ("True", "NotInLedger")


@pytest.mark.parametrize("edited", [False, True])
async def test_a_watcher_is_told_of_an_outage(world, capsys, edited):
    world.apply()
    await world.look()
    world.trouble = "the disk is full"
    if edited:
        world.edit(suspend=True)
    status = await world.look()
    run = world.runs.get("a").resource.model_copy(update={"status": status})
    with pytest.raises(CommandError, match="deleted"):
        submission.follow(SimpleNamespace(changes=lambda _: [run, run]), run, terminal.progress())
    assert capsys.readouterr().err.count("full") == 1


async def test_a_run_refused_for_its_warm_start_stays_failed(world):
    world.apply("a", namespace="another")
    world.apply("b", search={"warmStart": ["a"]})
    failed = await world.look("b")
    assert said(failed, "Failed") == ("True", "InvalidSpec")
    assert "no earlier run a" in failed.condition("Failed").message
    world.apply("a")
    await world.look("a")
    assert await world.look("b", after=5) == failed
    world.edit("b", activeDeadlineSeconds=60)
    assert (await world.look("b")).phase == "Pending"


async def test_a_warm_start_waits_for_a_run_that_is_yet_to_be_admitted(world):
    world.apply("a")
    world.apply("b", search={"warmStart": ["a"]})
    assert said(await world.look("b"), "Scheduled") == ("False", "WaitingForWarmStart")
    assert world.again
    await world.look("a")
    assert said(await world.look("b"), "Scheduled") == ("False", "Starting")


@pytest.mark.parametrize("title", ["b", "a@2", "refused"])
async def test_a_warm_start_does_not_wait_in_vain(world, title):
    world.apply("a")
    world.apply("refused", search={"warmStart": ["absent"]})
    world.apply("b", search={"warmStart": [title]})
    await world.look("a")
    await world.look("refused")
    assert said(await world.look("b"), "Failed") == ("True", "InvalidSpec")


QUEUED = {"labels": {"kueue.x-k8s.io/queue-name": "team"}}


def let_in(world):
    """As Kueue does."""
    world.created[-1]["spec"]["suspend"] = False
    world.store(world.jobs, world.created[-1])


@pytest.mark.parametrize("runner", [{}, QUEUED])
async def test_a_pod_on_an_unreachable_node_is_replaced_and_is_not_barren(world, runner):
    world.apply(runner=runner)
    await world.look()
    for turn in range(1, 4):
        let_in(world)
        world.pod({"phase": "Running"}, str(turn), deletionTimestamp=world.now.isoformat())
        assert (await world.look(after=10)).phase == "Running"
        assert (world.again, len(world.created)) == (20, turn)
        assert (await world.look(after=20)).phase == "Pending"
        assert [job.uid for job in world.jobs.all()] == [f"job {turn + 1}"]


async def test_a_lost_pod_is_released_and_the_others_go_on(world):
    world.apply(device={"count": 2})
    await world.look()
    world.pod({"phase": "Running"}, "q")
    world.pod({"phase": "Running"}, deletionTimestamp=world.now.isoformat())
    world.trial()
    status = await world.look(after=30)
    assert status.condition("Scheduled").message == "1 runner running."
    assert (len(world.created), world.ledger.do(summarize, "a").leased) == (1, set())


NO_IMAGE = {
    "phase": "Pending",
    "containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}],
}


def images(world):
    return [job["spec"]["template"]["spec"]["containers"][0]["image"] for job in world.created]


async def test_mended_chart_values_reach_a_stuck_run_and_are_not_barren(world):
    world.apply()
    await world.look()
    for turn, values in enumerate([{}, {"gpu_resource": "a.b/gpu"}, {"pull_policy": "Always"}], 1):
        world.pod(NO_IMAGE, str(turn))
        await world.look()
        assert len(world.created) == turn
        world.install("runner:2", **values)
        assert (await world.look()).phase == "Pending"
        assert [(job.uid, job.order.barren) for job in world.jobs.all()] == [(f"job {turn + 1}", 0)]
    assert images(world) == ["runner:1", *["runner:2"] * 3]


async def test_an_upgrade_leaves_a_job_with_a_running_pod(world):
    world.apply(device={"count": 2})
    await world.look()
    world.pod({"phase": "Running"})
    world.pod(NO_IMAGE, "q")
    world.install("runner:2")
    await world.look()
    assert images(world) == ["runner:1"]


async def test_the_default_image_is_nothing_to_a_run_with_its_own(world):
    world.apply(runner={"image": "own"})
    await world.look()
    world.install("runner:2")
    await world.look()
    assert images(world) == ["own"]


async def test_an_upgrade_costs_a_job_its_place_with_kueue_only_if_it_is_stuck(world):
    world.apply(runner=QUEUED)
    await world.look()
    world.install("runner:2")
    assert said(await world.look(), "Scheduled") == ("False", "Queued")
    let_in(world)
    await world.look()
    world.pod({"phase": "Pending"})
    await world.look()
    assert images(world) == ["runner:1"]
    world.pod(NO_IMAGE)
    await world.look()
    assert images(world) == ["runner:1", "runner:2"]


async def test_runners_with_different_versions_bring_a_warning(world):
    world.apply()
    await world.look()
    for pod in "pq":
        world.trial(pod, versions={"isotune": "1", "numpy": "2"})
    assert (await world.look()).warnings == []
    world.trial("r", versions={"isotune": "1.1", "numpy": "2"})
    [warning] = (await world.look()).warnings
    assert warning.endswith(": isotune 1 and 1.1")


@pytest.mark.parametrize(
    ("unit", "mebibytes", "phase"),
    [(b"a", 5, "Pending"), (b"a", 9, "Failed"), (b"\0", 2, "Failed")],
)
async def test_files_are_limited_by_their_size_as_json(world, unit, mebibytes, phase):
    packed = base64.b64encode(gzip.compress(unit * mebibytes * 2**20, 1)).decode()
    world.config_map = {"binaryData": {"data.gz": packed}}
    world.apply(filesFrom=[{"configMapRef": {"name": "data"}}])
    status = await world.look()
    assert status.phase == phase
    if phase == "Failed":
        failed = status.condition("Failed")
        assert (failed.reason, failed.message[:17]) == ("InvalidSpec", "spec.filesFrom[0]")
        assert all(words in failed.message for words in ("8 MiB", "volume", "image"))


async def test_heartbeats_reach_the_metrics_but_only_the_last_writes_a_status(world):
    async def writes_after_heartbeat(total):
        before = world.runs.get("a").version
        request = ClaimRequest(window=0, cursor=0, spent=TimeSpent(total=total, timing=1))
        world.ledger.do(claims.claim, Identity("a", "p", "team", "p"), request)
        await world.look()
        return world.runs.get("a").version != before

    world.apply(budget=2)
    await world.look()
    world.pod({"phase": "Running"})
    world.trial()
    assert (await world.look()).phase == "Running"
    assert not await writes_after_heartbeat(2)
    assert world.again == 10
    labels = {"namespace": "team", "run": "a"}
    assert world.metrics.registry.get_sample_value("isotune_run_held_seconds_total", labels) == 2

    world.trial("q")
    status = await world.look()
    assert (status.phase, status.device_busy) == ("Succeeded", 0.5)
    assert await writes_after_heartbeat(4)
    assert (await world.look()).devices[0].busy == 0.25
    assert not await writes_after_heartbeat(4)


async def test_an_upgrade_does_not_change_the_image_of_a_run_that_has_begun(world):
    world.apply()
    await world.look()
    world.pod({"phase": "Running"})
    world.trial()
    world.install("runner:2")
    world.edit(suspend=True)
    await world.look()
    world.pods.remove("p")
    world.edit(suspend=False)
    for _ in range(2):
        await world.look()
    assert images(world) == ["runner:1", "runner:1"]
    world.apply("b")
    await world.look("b")
    assert images(world)[2:] == ["runner:2"]


async def test_a_runner_that_differs_is_refused_and_status_says_how(world):
    def made_by(cc, header):
        return {"provenance": Provenance(tools={"cc": cc}, files={"/data/a.h": header})}

    world.apply()
    await world.look()
    for pod in "pq":
        world.trial(pod, **made_by("12", "same"))
    with pytest.raises(Refused, match="announce"):
        world.trial("r", **made_by("13", "other"))
    status = await world.look()
    assert (status.trials.total, status.versions) == (2, {"cc": "12", "/data/a.h": "same"})
    [warning] = status.warnings
    assert "cc was 12 and is now 13; /data/a.h has changed." in warning
