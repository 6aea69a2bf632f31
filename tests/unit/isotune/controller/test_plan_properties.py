"""What holds of every plan, whatever Jobs and pods there are."""

from dataclasses import replace
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from isotune.controller.crashes import unblamed
from isotune.controller.objects import Job, Order, Pod
from isotune.controller.plan import BARREN_JOBS, GRACE_SECONDS, plan
from isotune.controller.runner_job import settings_digest
from isotune.protocol.messages import Stage
from isotune.schema.reasons import Reason
from tests.support.runs import START, UID, Scene, tuning_run

SPEC = tuning_run(search={"maxTrials": 10}, device={"count": 2}).spec
RUNNERS = st.frozensets(st.sampled_from("abcde"))
TROUBLES = st.sampled_from([None, Reason.RunnersFailed("boom"), Reason.Unschedulable("full")])
LATER = START + timedelta(minutes=1)


def for_any(**strategies):
    how = settings(
        max_examples=200, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    return lambda test: seed(1)(how(given(**strategies)(test)))


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("plan"), budget=10, count=2).summary()


def job(order, ended=False, **more):
    return Job(str(order), "job", "space", 1, UID, order, 2, START, ended, **more)


def pod(owner, uid, phase, trouble=None, evicted=False):
    return Pod(uid, uid, "space", ord(uid), UID, owner.uid, phase, trouble, evicted=evicted)


@st.composite
def worlds(draw):
    """Changes to a blank summary, with Jobs, pods and the time."""
    total, jobs, pods = draw(st.integers(0, 2)), [], []
    turns = st.tuples(st.integers(1, 2), st.integers(1, 3))
    for generation, attempt in draw(st.lists(turns, unique=True, max_size=3)):
        digest = draw(st.sampled_from([settings_digest(SPEC), "earlier"]))
        counts = draw(st.integers(0, total)), draw(st.integers(0, BARREN_JOBS - 1))
        ended, queued = draw(st.booleans()), draw(st.booleans())
        order = Order(generation, attempt, digest, *counts)
        jobs.append(job(order, ended, failed=ended and draw(st.booleans()), in_queue=queued))
    phases = st.sampled_from(["Pending", "Running", "Succeeded", "Failed"])
    for uid in sorted(draw(RUNNERS)) if jobs else ():
        owner = draw(st.sampled_from(jobs))
        pods.append(pod(owner, uid, draw(phases), draw(TROUBLES), draw(st.booleans())))
    known = {"leased": draw(RUNNERS), "unblamed": draw(RUNNERS)}
    changes = {"generation": 2, "total": total, "stage": draw(st.sampled_from(Stage)), **known}
    return changes, jobs, pods, START + timedelta(seconds=draw(st.sampled_from([0, 10, 600])))


@for_any(world=worlds())
def test_a_plan_is_safe_and_settles(blank, world):
    changes, jobs, pods, now = world
    summary = replace(blank, **changes)
    step = plan(SPEC, summary, jobs, pods, now)
    assert step == plan(SPEC, summary, jobs[::-1], pods[::-1], now)

    alive = {each.uid for each in pods if not each.ended}
    assert step.release == summary.leased - alive
    assert not unblamed(summary, pods).keys() & (alive | {p.uid for p in pods if p.evicted})

    kept = [each for each in jobs if each not in step.delete]
    assert sum(not each.ended for each in kept) + bool(step.create) <= 1
    if summary.stage is Stage.FINISHED:
        assert not (step.create or step.fail)
        overdue = (now - summary.updated_at).total_seconds() >= GRACE_SECONDS
        assert all(each.ended for each in kept) or (step.look_again and not overdue)
    else:
        assert step.create or step.fail or any(not each.ended for each in kept)
    if step.fail:
        last = max(each.order for each in jobs)
        assert (step.create, summary.total, last.barren) == (None, last.trials, BARREN_JOBS - 1)
    if step.create:
        # These two make its name, which must be new.
        turns = [(each.order.generation, each.order.attempt) for each in jobs]
        assert all((step.create.generation, step.create.attempt) > turn for turn in turns)
        again = plan(SPEC, summary, [*kept, job(step.create)], pods, now)
        assert (again.create, again.fail, list(again.delete)) == (None, None, kept)


@for_any(endings=st.lists(st.sampled_from(["trial", "died", "silent", "deleted", "spare"])))
def test_only_barren_jobs_in_a_row_fail_a_run_and_evictions_are_not_barren(blank, endings):
    summary = replace(blank, stage=Stage.DRAINING, unblamed=frozenset("a"))
    order, barren = plan(SPEC, summary, [], [], LATER).create, 0
    for ending in endings:
        last = job(order, ended=True, failed=ending not in ("silent", "spare"))
        pods = {
            "died": [pod(last, "a", "Failed"), pod(last, "b", "Failed", evicted=True)],
            "silent": [pod(last, "b", "Succeeded")],
            "deleted": [pod(last, "a", "Failed", evicted=True)],
            # It ended well, so the Job did not replace the other, which was evicted and is gone.
            "spare": [pod(last, "a", "Succeeded")],
        }.get(ending, [])
        summary = replace(summary, total=summary.total + (ending == "trial"))
        barren = 0 if ending == "trial" else barren + (ending in ("died", "silent"))
        step = plan(SPEC, summary, [last], pods, LATER)
        assert bool(step.fail) == (barren == BARREN_JOBS)
        if not (order := step.create):
            break


def test_a_job_emptied_by_evictions_is_replaced_unless_it_is_in_a_queue(blank):
    first, summary = job(plan(SPEC, blank, [], [], START).create), replace(blank, total=1)
    assert plan(SPEC, summary, [first], [], LATER).delete == (first,)
    for last, pods in (
        (replace(first, in_queue=True), []),
        (first, [pod(first, "a", "Running")]),
        (first, [pod(first, "a", "Failed")]),
    ):
        assert plan(SPEC, summary, [last], pods, LATER).create is None


@pytest.mark.parametrize(
    ("metadata", "conditions", "evicted"),
    [
        ({}, [], False),
        ({}, [{"type": "DisruptionTarget", "status": "False"}], False),
        ({}, [{"type": "DisruptionTarget", "status": "True"}], True),
        ({"deletionTimestamp": "2026-01-01T00:00:00Z"}, [], True),
    ],
)
def test_an_eviction_is_told_from_a_death(metadata, conditions, evicted):
    named = {"uid": "a", "name": "a", "namespace": "space", "resourceVersion": "1"}
    body = {"metadata": named | metadata, "status": {"phase": "Failed", "conditions": conditions}}
    assert Pod.parse(body).evicted is evicted
