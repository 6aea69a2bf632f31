from dataclasses import replace
from datetime import timedelta

import pytest

from isotune.controller import kueue
from isotune.controller.objects import Job, Pod, RunObject
from isotune.controller.plan import GRACE_SECONDS, plan
from isotune.ledger import runners
from isotune.protocol.messages import Departure
from isotune.schema.reasons import Reason
from tests.support.runs import START, UID, Scene, manifest, tuning_run

QUEUE = "kueue.x-k8s.io/queue-name"


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path, budget=2)


def step(scene, jobs=(), pods=(), seconds=0):
    return plan(scene.run.spec, scene.summary(), jobs, pods, START + timedelta(seconds=seconds))


def job(order, ended=False):
    return Job(str(order), "job", "space", 1, UID, order, 1, START, ended)


def pod(owner, phase="Running", trouble=None, uid="a"):
    return Pod(uid, uid, "space", 1, UID, owner.uid, phase, trouble)


def test_a_running_job_is_left_alone_even_if_the_budget_changes(scene):
    first = job(step(scene).create)
    scene.revise(budget=5)
    found = step(scene, [first], [pod(first)])
    assert (found.create, found.delete, found.look_again) == (None, (), None)
    assert found.placement.running == 1


@pytest.mark.parametrize("change", [{"count": 2}, {"runner": {"nodeSelector": {"a": "b"}}}])
def test_changed_runners_get_a_new_job(scene, change):
    first = job(step(scene).create)
    scene.revise(**change)
    found = step(scene, [first], [pod(first)])
    assert (found.create > first.order, found.delete) == (True, (first,))


def test_jobs_that_end_with_no_trial_are_bounded(scene):
    first = job(step(scene).create, ended=True)
    second = job(step(scene, [first]).create, ended=True)
    cause = Reason.Unavailable("no GPU")
    found = step(scene, [second, first], [pod(second, "Failed", cause)])
    assert (found.create, found.fail, found.delete) == (None, cause, (first,))
    assert step(scene, [second], [pod(second, "Succeeded")]).fail.reason == "RunnersFailed"

    scene.try_out(scene.join("a"), "p")
    assert step(scene, [second]).create.barren == 0


def test_suspending_deletes_the_job_and_resuming_makes_another(scene):
    first = job(step(scene).create)
    scene.revise(suspend=True)
    found = step(scene, [first], [pod(first)])
    assert (found.create, found.delete) == (None, (first,))
    assert found.placement.obstacle == Reason.Suspended()
    scene.revise()
    assert step(scene).create > first.order


def test_a_job_that_kueue_holds_back_keeps_its_place_unless_the_queue_changes(scene):
    def in_queue(name):
        metadata = scene.run.metadata.model_copy(update={"labels": {QUEUE: name}})
        return kueue.with_its_labels(scene.run.model_copy(update={"metadata": metadata}))

    scene.run = in_queue("team")
    held = replace(job(step(scene).create), suspended=True)
    found = step(scene, [held], [replace(pod(held, "Failed"), evicted=True)], seconds=999)
    assert (found.create, found.delete, found.short_of_pods) == (None, (), None)
    assert found.placement.obstacle == Reason.Queued("team")

    scene.run = scene.run.model_copy(update={"spec": tuning_run().spec})
    moved = step(scene, [held])
    assert (moved.create.barren, moved.delete) == (0, (held,))


def test_the_leases_of_dead_pods_are_released(scene):
    first = job(step(scene).create)
    for name in "abc":
        scene.join(name)
    assert step(scene, [first], [pod(first), pod(first, "Failed", uid="b")]).release == {"b", "c"}


def test_a_finished_run_frees_its_devices(scene):
    first, a = job(step(scene).create), scene.join("a")
    for key in "pq":
        scene.try_out(a, key)
    assert step(scene).create is None
    assert step(scene, [first], [pod(first)]).look_again == GRACE_SECONDS
    assert step(scene, [first], [pod(first)], GRACE_SECONDS).delete == (first,)
    assert step(scene, [first], [pod(first, "Pending")]).delete == (first,)
    assert step(scene, [replace(first, ended=True)], seconds=999).delete == ()


def test_it_says_why_no_runner_is_running(scene):
    first, full = job(step(scene).create), Reason.Unschedulable("full")
    assert step(scene, [first], [pod(first, "Pending", full)]).placement.obstacle == full
    crashed = pod(first, "Failed", Reason.RunnersFailed("boom"))
    assert "boom" in step(scene, [first], [crashed]).placement.obstacle.message
    assert step(scene, [first]).short_of_pods is None
    assert step(scene, [first], seconds=3).short_of_pods == first


def test_a_job_that_has_let_a_runner_go_is_replaced_if_the_search_reopens(scene):
    first = job(step(scene).create)
    scene.claim(scene.join("a"), "pq")
    pods = [pod(first), pod(first, "Succeeded", uid="b")]
    assert step(scene, [first], pods).create is None
    scene.revise(budget=9)
    assert step(scene, [first], pods).delete == (first,)


def test_a_runner_that_left_a_busy_device_is_not_replaced_until_the_spec_changes(scene):
    first, _ = job(step(scene).create), scene.join("a")
    scene.ledger.do(runners.leave, scene.join("b"), Departure(busy="Xorg"))
    pods = [pod(first), pod(first, "Succeeded", uid="b")]
    assert step(scene, [first], pods).create is None
    scene.revise(isolation={"timeout": "5m"})
    assert step(scene, [first], pods).delete == (first,)


def test_the_finals_keep_their_job_and_get_another_if_it_ends(tmp_path):
    scene = Scene(tmp_path, budget=1, finalists=1)
    first = job(step(scene).create)
    scene.try_out(scene.join("a"), "p")
    found = step(scene, [first], [pod(first), pod(first, "Succeeded", uid="b")], seconds=999)
    assert (found.create, found.delete) == (None, ())
    assert step(scene, [replace(first, ended=True)]).create > first.order


def test_a_run_with_fields_of_a_newer_crd_is_neither_run_nor_failed():
    metadata = {"name": "a", "namespace": "b", "uid": UID, "resourceVersion": "1", "generation": 1}
    assert RunObject.parse(manifest(novelty={}) | {"metadata": metadata}).resource is None
    wrong = RunObject.parse(manifest(search={"strategy": "grid"}) | {"metadata": metadata})
    assert wrong.resource.reason == "InvalidSpec"
