"""What keeps one run or namespace from harming the others."""

import asyncio
import base64
import json
import pickle
from types import SimpleNamespace

import pytest

from isotune.controller import stuck_pods, tokens
from isotune.ledger import quota, retention

QUEUE, PRIORITY = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/priority-class"
RUNNING = {"phase": "Running"}


def scheduled(status):
    return status.condition("Scheduled")


def avoided(job):
    affinity = job["spec"]["template"]["spec"]["affinity"].get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
    rules = [e for term in terms.get("nodeSelectorTerms", ()) for e in term.get("matchFields", ())]
    return [name for each in rules if each["operator"] == "NotIn" for name in each["values"]]


async def test_a_large_spec_is_not_kept_in_memory(world):
    world.apply(files={"loss.sh": "#" * 10**6})
    await world.look()
    assert len(world.created) == 1
    assert len(pickle.dumps(world.runs.get("a"))) < 10**4


async def test_a_full_namespace_waits_alone_until_it_is_purged(world):
    world.install(quota="1Mi")
    large = {"files": {"loss.sh": "#" * 300_000}}
    for name, namespace in (("a", "team"), ("b", "team"), ("c", "other")):
        world.apply(name, namespace=namespace, **large)
    found = [scheduled(await world.look(name)).reason for name in "abc"]
    assert found == ["Starting", "QuotaExceeded", "Starting"]

    world.runs.remove("a")
    await world.look("a")
    assert scheduled(await world.look("b")).reason == "QuotaExceeded"
    assert world.ledger.do(retention.remove_one, 0, namespace="other") is None
    assert world.ledger.do(retention.remove_one, 0, namespace="team") == "a"
    assert scheduled(await world.look("b")).reason == "Starting"


async def test_a_run_whose_trials_fill_the_quota_gives_up_its_device_and_keeps_them(world):
    world.apply()
    await world.look()
    world.install(quota=str(world.ledger.do(quota.used, "team") + 1))
    world.pod(RUNNING)
    assert (await world.look()).phase == "Running"
    world.trial()
    status = await world.look()
    assert (scheduled(status).reason, status.trials.total) == ("QuotaExceeded", 1)
    assert not world.jobs.all()
    world.install()
    await world.look()
    assert world.jobs.all()


@pytest.mark.parametrize("code", [0, 1])
async def test_a_sidecar_does_not_keep_a_dead_runners_device(world, code):
    world.apply()
    await world.look()
    ended = {"name": "runner", "state": {"terminated": {"exitCode": code}}}
    sidecar = {"name": "proxy", "state": {"running": {}}}
    world.pod(RUNNING | {"containerStatuses": [sidecar, ended]})
    await world.look()
    assert [each.uid for each in world.jobs.all()] == ["job 2"]


async def test_a_pod_that_cannot_start_holds_its_device_for_a_limited_time(world):
    world.apply()
    await world.look()
    waiting = {"name": "runner", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    for attempt in (1, 2):
        bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": str(world.now)}
        status = {"phase": "Pending", "conditions": [bound], "containerStatuses": [waiting]}
        world.pod(status, f"pod {attempt}", node="only")
        await world.look(after=stuck_pods.START_SECONDS - 1)
        assert (len(world.created), world.again) == (attempt, 1)
        await world.look(after=1)
    failed = (await world.look()).condition("Failed")
    assert "did not start within 20 minutes" in failed.message
    assert "ImagePullBackOff" in failed.message
    assert not world.jobs.all()


async def test_a_node_that_rejects_runners_is_avoided_and_tried_again_ever_more_seldom(world):
    world.apply()
    await world.look()
    unplaced = {"type": "PodScheduled", "status": "False", "message": "no node"}
    for pause in (120, 240, 480):
        world.pod({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, f"{pause}", "sick")
        ended = {"conditions": [{"type": "Failed", "status": "True"}]}
        world.store(world.jobs, world.created[-1] | {"status": ended})
        await world.look()
        assert avoided(world.created[-1]) == ["sick"]
        world.pod({"phase": "Pending", "conditions": [unplaced]}, f"next {pause}")
        assert scheduled(await world.look()).reason == "NodeAvoided"
        assert world.again == pause
        await world.look(after=pause)
        assert avoided(world.created[-1]) == []


async def test_kueue_gets_its_annotations_and_a_new_priority_disturbs_no_runner(world):
    def label(priority):
        labels = {
            QUEUE: "gpus",
            PRIORITY: priority,
            "team": "ml",
            "app.kubernetes.io/instance": "x",
        }
        annotations = {"kueue.x-k8s.io/job-min-parallelism": "1", "note": "ours"}
        world.store(world.runs, world.bodies["a"], labels=labels, annotations=annotations)

    world.apply()
    for priority in ("low", "middling", "high"):
        label(priority)
        await world.look()
    metadata = (job := world.created[-1])["metadata"]
    assert (metadata["labels"][PRIORITY], metadata["labels"]["team"]) == ("high", "ml")
    assert "app.kubernetes.io/instance" not in metadata["labels"]
    assert "kueue.x-k8s.io/job-min-parallelism" in metadata["annotations"]
    assert "note" not in metadata["annotations"]

    job["spec"]["suspend"] = False
    world.store(world.jobs, job)
    world.pod(RUNNING)
    label("low")
    assert (await world.look()).phase == "Running"
    assert len(world.created) == 3


async def test_a_queue_that_does_not_exist_is_named(world):
    world.apply(runner={"labels": {QUEUE: "gpsu"}})
    assert scheduled(await world.look()).reason == "Queued"
    world.others["/apis/kueue.x-k8s.io"] = {"preferredVersion": {"version": "v1"}}
    assert "no LocalQueue gpsu" in scheduled(await world.look()).message
    world.others["/apis/kueue.x-k8s.io/v1/namespaces/team/localqueues/gpsu"] = {"kind": "any"}
    assert scheduled(await world.look()).reason == "Queued"


async def test_a_run_may_name_only_an_allowed_service_account(world):
    world.install(service_accounts=("reader",))
    identity = {"serviceAccountName": "reader", "securityContext": {"runAsUser": 7, "fsGroup": 8}}
    world.apply(runner=identity)
    world.apply("b", runner={"serviceAccountName": "admin"})
    for name in "abb":
        status = await world.look(name)
    assert "allowedServiceAccounts" in status.condition("Failed").message
    [pod] = [each["spec"]["template"]["spec"] for each in world.created]
    assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("reader", False)
    assert identity["securityContext"].items() < pod["securityContext"].items()


async def test_refused_tokens_cost_few_reviews_and_hold_up_no_runner():
    def token(pod, nonce=0):
        claims = {"aud": ["isotune"], "kubernetes.io": {"pod": {"uid": pod}}, "nonce": nonce}
        return f"a.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode()}.c"

    async def review(_, body):
        reviewed.append(body["spec"]["token"])
        return {"status": {"authenticated": False}}

    reviewed, watches = [], SimpleNamespace(pods={"watched": True})
    check = tokens.TokenCheck(SimpleNamespace(create=review), watches)
    assert await check("no token at all") is None
    given = [*(token(f"unknown {n}", n) for n in range(50)), token("watched")]
    calls = [asyncio.create_task(check(each)) for each in given]
    await asyncio.sleep(0)
    assert reviewed == [given[0], given[-1]]
    for each in calls:
        each.cancel()
