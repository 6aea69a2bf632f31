import pytest

from isotune.controller.affinity import Pin
from isotune.controller.objects import Order
from isotune.controller.runner_job import runner_job
from isotune.controller.settings import Settings, SettingsError
from isotune.schema.runner import RunnerSettings
from tests.support.runs import tuning_run

DEFAULTS = RunnerSettings.model_validate(
    {
        "image": "default",
        "nodeSelector": {"pool": "gpu"},
        "resources": {"requests": {"cpu": 8, "memory": "8Gi"}},
    }
)


def pod(**spec):
    settings = Settings("", "system", "isotune", DEFAULTS)
    job = runner_job(tuning_run(**spec), Order(1, 1, "", 0, 0), settings, Pin())
    return job["spec"]["template"]["spec"]


@pytest.mark.parametrize("kind", ["auto", "cuda", "opencl"])
def test_each_pod_asks_for_exactly_one_gpu(kind):
    assert pod(device={"kind": kind, "count": 4})["containers"][0]["resources"] == {
        "requests": {"cpu": 8, "memory": "8Gi", "nvidia.com/gpu": 1},
        "limits": {"nvidia.com/gpu": 1},
    }


@pytest.mark.parametrize(("asked", "cores"), [({}, 2), ({"cpu": "500m"}, 2), ({"cpu": "2.5"}, 3)])
def test_a_cpu_run_asks_for_whole_cores(asked, cores):
    found = pod(device={"kind": "cpu", "cores": 2}, runner={"resources": {"requests": asked}})
    exact = {"cpu": cores, "memory": "8Gi"}
    assert found["containers"][0]["resources"] == {"requests": exact, "limits": exact}
    assert found["tolerations"] == []


def test_a_runs_settings_go_over_the_charts():
    own = {"image": "own", "nodeSelector": {"zone": "a"}, "resources": {"limits": {"cpu": 2}}}
    found = pod(runner=own)
    assert found["nodeSelector"] == {"pool": "gpu", "zone": "a"}
    assert found["containers"][0]["image"] == "own"
    assert "cpu" not in found["containers"][0]["resources"]["requests"]


def test_a_volume_may_replace_the_scratch_folder_but_not_the_token():
    volumes = [{"name": "tmp", "emptyDir": {"medium": "Memory"}}]
    found = pod(runner={"volumes": volumes, "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]})
    mounts = {each["mountPath"]: each["name"] for each in found["containers"][0]["volumeMounts"]}
    assert mounts == {"/tmp": "tmp", "/var/run/secrets/isotune": "isotune-token"}
    assert found["volumes"][-1] == volumes[0]
    with pytest.raises(ValueError, match="isotune- are taken"):
        pod(runner={"volumeMounts": [{"name": "isotune-token", "mountPath": "/x"}]})
    with pytest.raises(ValueError, match=r"not among runner\.volumes"):
        pod(runner={"volumeMounts": [{"name": "data", "mountPath": "/x"}]})


def test_a_wrong_chart_value_is_named():
    environment = dict.fromkeys(("ISOTUNE_DATABASE", "ISOTUNE_NAMESPACE", "ISOTUNE_SERVICE"), "")
    with pytest.raises(SettingsError, match=r"runner\.image"):
        Settings.from_environment(environment | {"ISOTUNE_RUNNER_DEFAULTS": '{"image": 3}'})


@pytest.mark.parametrize(("limits", "told"), [({}, "3"), ({"cpu": 4}, None)])
def test_a_runner_with_no_cpu_limit_is_told_its_request(limits, told):
    resources = {"requests": {"cpu": "2500m"}, "limits": limits}
    variables = pod(runner={"resources": resources})["containers"][0]["env"]
    assert {e["name"]: e.get("value") for e in variables}.get("ISOTUNE_REQUESTED_CORES") == told
