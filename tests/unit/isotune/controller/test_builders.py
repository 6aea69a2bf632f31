"""The Job of builder pods, through the real reconciler."""

import pytest

from isotune.controller import builders
from isotune.controller.api_server import ApiError
from isotune.ledger import claims
from isotune.ledger.runners import Identity
from isotune.protocol.messages import ClaimRequest
from isotune.schema.names import BUILDER_LABEL, RUN_UID_LABEL
from isotune.schema.runner import RunnerSettings
from isotune.schema.time_spent import TimeSpent
from tests.support.controller_world import World
from tests.support.runs import manifest

RUNNING = {"phase": "Running", "podIP": "10.0.0.1"}
QUEUE = {"kueue.x-k8s.io/queue-name": "team"}


@pytest.fixture
def world(tmp_path):
    made = World(tmp_path)
    yield made
    made.ledger.close()


async def begin(world, **spec):
    body = manifest("a", **{"builders": {"count": 3}} | spec)
    world.store(world.runs, body, uid="a", namespace="team", generation=1)
    await world.look()
    assert not of_builders(world), "they must not take the room of a runner that waits"
    world.pod(RUNNING, node="gpu-node")
    return await world.look()


def of_builders(world):
    return [world.bodies[job.uid] for job in world.jobs.all() if job.is_builder]


def builder_pod(world, name, status=RUNNING, namespace="team", job=None):
    labels = {RUN_UID_LABEL: "a", BUILDER_LABEL: "true"}
    owners = [{"kind": "Job", "uid": job or of_builders(world)[0]["metadata"]["uid"]}]
    body = {"metadata": {"labels": labels, "ownerReferences": owners}, "status": status}
    world.store(world.pods, body, uid=name, name=name, namespace=namespace)


async def test_a_builder_has_the_runners_image_but_no_gpu_and_not_its_nodes(world):
    defaults = {"image": "r:1", "nodeSelector": {"gpu": "yes"}, "runtimeClassName": "nvidia"}
    world.settings = type(world.settings)("", "s", "i", RunnerSettings.model_validate(defaults))
    given = {"count": 3, "nodeSelector": {"pool": "cheap"}, "resources": {"limits": {"cpu": 8}}}
    await begin(world, builders=given, runner={"labels": QUEUE})
    [job] = of_builders(world)
    pod = job["spec"]["template"]["spec"]
    assert (job["spec"]["parallelism"], job["spec"]["suspend"]) == (3, True)
    assert job["metadata"]["labels"].items() >= QUEUE.items()
    assert job["metadata"]["ownerReferences"][0]["uid"] == "a"
    assert (pod["nodeSelector"], pod["tolerations"]) == ({"pool": "cheap"}, [])
    assert not pod.keys() & {"affinity", "runtimeClassName", "resourceClaims"}
    assert pod["containers"][0]["image"] == "r:1"
    assert pod["containers"][0]["resources"] == {"requests": {}, "limits": {"cpu": 8}}


async def test_a_new_count_replaces_only_the_builders(world):
    await begin(world)
    runners = [job for job in world.jobs.all() if not job.is_builder]
    await world.look()
    assert len(world.created) == 2
    world.edit(builders={"count": 5})
    await world.look()
    assert [job["spec"]["parallelism"] for job in of_builders(world)] == [5]
    assert [job for job in world.jobs.all() if not job.is_builder] == runners


@pytest.mark.parametrize("why", ["suspended", "preempted", "none wanted", "finished"])
async def test_they_go_when_no_runner_needs_them(world, why):
    await begin(world, search={"maxTrials": 1}, measurement={"finalists": 0})
    assert of_builders(world)
    if why == "suspended":
        world.edit(suspend=True)
    elif why == "preempted":
        world.pods.remove("p")
    elif why == "none wanted":
        world.edit(builders={"count": 0})
    else:
        world.trial()
    await world.look()
    assert not of_builders(world)


async def test_only_running_pods_of_its_own_job_and_namespace_are_listed(world):
    await begin(world)
    builder_pod(world, "ours")
    builder_pod(world, "six", RUNNING | {"podIP": "fd00::1"})
    builder_pod(world, "waits", {"phase": "Pending"})
    builder_pod(world, "foreign", namespace="other")
    builder_pod(world, "copied labels", job="no such job")
    assert builders.addresses(world, "a") == ["10.0.0.1:8083", "[fd00::1]:8083"]
    status = await world.look()
    assert (status.builders, status.condition("Scheduled").message[:8]) == (2, "1 runner")


async def test_builders_that_are_refused_are_advice_and_no_failure(world):
    await begin(world)
    world.refusal = ApiError(422, "affinity is invalid")
    world.edit(builders={"count": 1, "affinity": {"x": 1}})
    status = await world.look()
    assert status.phase == "Running"
    assert status.advice[0].endswith("spec.builders: affinity is invalid")


async def test_status_says_how_many_would_fill_the_device(world):
    await begin(world, builders={"count": 1, "resources": {"limits": {"cpu": 6}}})
    world.trial()
    spent = TimeSpent(total=100, building=95, starved=80, timing=20, compiling=400)
    request = ClaimRequest(window=0, cursor=0, spent=spent)
    world.ledger.do(claims.claim, Identity("a", "p", "team", "p"), request)
    [advice] = (await world.look()).advice
    assert "set spec.builders.count to 3. About 20 cores" in advice


async def test_a_failed_job_says_why_and_is_made_again_later(world):
    await begin(world)
    killed = {"containerStatuses": [{"state": {"terminated": {"reason": "OOMKilled"}}}]}
    builder_pod(world, "b", {"phase": "Failed"} | killed)
    failed = {"conditions": [{"type": "Failed", "status": "True"}]}
    world.store(world.jobs, of_builders(world)[0] | {"status": failed})
    world.trial()
    assert "raise builders.resources" in (await world.look()).advice[0]
    assert len(world.created) == 2
    await world.look(after=301)
    assert (len(world.created), len(of_builders(world))) == (3, 1)
