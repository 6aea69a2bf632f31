"""From `kubectl apply` to status, trials and Prometheus."""

import json

import pytest

from tests.support import cases, dashboards, gpu_driver
from tests.support.cluster import layout
from tests.support.cluster_runs import Runs
from tests.support.promtool import promtool
from tests.support.runs import manifest


@pytest.fixture
def runs(cluster, namespace):
    return Runs(cluster, namespace)


def first_timings(trials):
    return [each | {"finals": None} for each in trials]


def assert_every_panel_has_data(cluster, **chosen):
    """test_problems.py has those of tables."""
    queries = dashboards.panel_queries(**chosen) | dashboards.variable_queries(**chosen)
    dashboards.await_data(
        cluster, {t: q for t, q in queries.items() if dashboards.OF_TABLES not in q}
    )


def test_two_pods_share_a_run_while_a_second_run_waits(cluster, runs):
    first = runs.apply(cases.tvm_softmax_opencl(count=2))

    def both_devices_held():
        held = runs.held_devices()
        assert len(held) == 2
        return held

    held = cluster.eventually(both_devices_held)
    assert sorted(held.values()) == [[gpu] for gpu in layout.GPU_IDS]

    second = runs.apply(cases.tvm_softmax_opencl("second"))
    waiting = runs.wait_for_reason(second, "Scheduled", "Unschedulable")
    assert "Insufficient nvidia.com/gpu" in waiting["message"]
    assert runs.status(second)["phase"] == "Pending"

    status = runs.complete(first)
    trials = runs.trials(first)
    assert [trial["number"] for trial in trials] == list(range(1, 9))
    assert len({trial["key"] for trial in trials}) == status["trials"]["total"] == 8
    assert {f"{runs.namespace}/{device['pod']}" for device in status["devices"]} == set(held)
    assert len({device["id"] for device in status["devices"]}) == 2
    for device in status["devices"]:
        assert device["trials"] == sum(trial["device"] == device["id"] for trial in trials) > 0
    assert status["checkedAgainst"] == "NumPy"
    assert status["best"]["value"] == min(each["value"] for each in status["finalists"])
    best = trials[status["best"]["trial"] - 1]
    assert (best["outcome"], best["finals"]["value"]) == ("Measured", status["best"]["value"])

    def prometheus_agrees():
        run = f'namespace="{runs.namespace}",run="{first}"'
        [total] = cluster.prometheus(f"sum(isotune_trials_total{{{run}}})")
        [best] = cluster.prometheus(f'isotune_best_value{{{run},metric="time"}}')
        return (float(total["value"][1]), float(best["value"][1])) == (8, status["best"]["value"])

    cluster.eventually(prometheus_agrees)

    assert runs.complete(second)["trials"]["total"] == 8
    assert runs.events(second) >= {"Unschedulable", "RunnersStarted", "BudgetSpent"}
    cluster.eventually(lambda: runs.held_devices() == {})
    assert all(pod["status"]["phase"] != "Running" for pod in runs.pods(first))


def test_a_cpu_run_beats_the_untuned_schedule(cluster, runs):
    name = runs.apply(cases.tvm_matmul())
    cluster.eventually(lambda: 0 < runs.status(name)["trials"]["total"] < 32, timeout=180)
    status = runs.complete(name)

    assert status["trials"]["total"] == 32
    assert status["best"]["speedup"] > 1
    assert status["best"]["trial"] != status["baseline"]["trial"]
    [pod] = runs.pods(name)
    assert pod["status"]["qosClass"] == "Guaranteed"
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "1", "memory": "4Gi"}
    assert "builders: 1\n" in runs.kubectl("logs", pod["metadata"]["name"]).stdout

    heading, row = runs.kubectl("get", "trun").stdout.splitlines()
    assert heading.split() == ["NAME", "PHASE", "TRIALS", "BEST", "SPEEDUP", "ISOLATION", "AGE"]
    assert row.split()[:5] == [name, "Succeeded", "32", *status["best"]["display"].split()]
    [isolated] = [each for each in status["conditions"] if each["type"] == "Isolated"]
    assert row.split()[-2] == isolated["reason"]
    assert "static CPU manager" in isolated["message"]

    for command in (("list",), ("show", name), ("trials", name)):
        for output in ("text", "json"):
            printed = runs.isotune(*command, "-o", output).stdout
            assert status["results"]["key"] not in printed
            assert (status["best"]["display"] if output == "text" else '"value"') in printed
    shown = json.loads(runs.isotune("show", name, "-o", "json").stdout)
    assert shown["status"]["best"] == status["best"]


def test_a_cuda_run_passes_through_the_driver_and_a_raised_budget_continues_it(cluster, runs):
    before = cluster.gpu_state()
    name = runs.apply(manifest(device={"kind": "cuda"}, search={"maxTrials": 4}))
    status = runs.complete(name)

    assert set(status["trials"]["byOutcome"]) <= {"Measured", "Pruned"}
    assert status["trials"]["total"] == 4
    [device] = status["devices"]
    assert (device["kind"], device["model"]) == ("cuda", gpu_driver.MODEL)
    [pod] = runs.pods(name)
    assert pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    for old, new in zip(before, cluster.gpu_state(), strict=True):
        opened = new.contexts[len(old.contexts) :]
        assert new.refusals == old.refusals, new.last_refusal
        # The worker's, and no builder's.
        assert len(opened) == (new.uuid == device["id"])
        assert all(context.launches > 4 for context in opened)

    earlier = runs.trials(name)
    runs.patch(name, {"search": {"maxTrials": 6}})
    cluster.eventually(lambda: runs.status(name)["observedGeneration"] == 2)
    assert runs.complete(name)["trials"]["total"] == 6
    later = runs.trials(name)
    assert first_timings(later[:4]) == first_timings(earlier)
    assert len({trial["key"] for trial in later}) == 6
    cluster.eventually(lambda: not any(gpu.live_contexts for gpu in cluster.gpu_state()))

    assert_every_panel_has_data(cluster, namespace=runs.namespace, run=name)
    exposed = cluster.ask_operator("8080/metrics")
    assert "isotune_device_power_watts{" in exposed
    promtool("check", "metrics", input=exposed)

    def status_has_the_last_account():
        status = runs.status(name)
        [held] = cluster.prometheus(
            f'isotune_run_held_seconds_total{{namespace="{runs.namespace}"}}'
        )
        assert float(held["value"][1]) == status["timeSpent"]["total"]
        return 0 < status["deviceBusy"] < 1 and all(each["busy"] for each in status["devices"])

    cluster.eventually(status_has_the_last_account)


def test_a_run_outlives_its_runner_and_the_operator(cluster, runs):
    source = (layout.REPOSITORY / "tests/support/doubling.py").read_text()
    name = runs.apply(
        manifest(
            workload={"tvm": {"function": "op.py:build"}},
            device={"kind": "cpu"},
            search={"maxTrials": 24},
            filesFrom=[{"configMapRef": {"name": "sources"}}],
        )
    )
    assert "sources" in runs.wait_for_reason(name, "Scheduled", "ConfigMapMissing")["message"]
    runs.kubectl("create", "configmap", "sources", f"--from-literal=op.py={source}")
    cluster.eventually(lambda: runs.status(name)["trials"]["total"], timeout=180)
    earlier, [first_pod] = runs.trials(name), runs.pods(name)

    # The copy in the ledger is all that later runners need.
    runs.kubectl("delete", "configmap", "sources")
    runs.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
    cluster.kubectl("delete", "pods", "--all", "-n", layout.RELEASE_NAMESPACE)
    status = runs.complete(name)

    later = runs.trials(name)
    assert [e for e in first_timings(later) if e in first_timings(earlier)] == first_timings(
        earlier
    )
    assert len({trial["key"] for trial in later}) == status["trials"]["total"] == 24
    assert status["checkedAgainst"] == "Unscheduled"
    assert status["devices"][-1]["pod"] != first_pod["metadata"]["name"]
