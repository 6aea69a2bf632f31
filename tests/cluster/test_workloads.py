"""One run of each workload besides TVM's, in a pod."""

import pytest
import yaml

from tests.support import recordings
from tests.support.cluster_runs import Runs
from tests.support.gpu_cases import features
from tests.support.runs import REPOSITORY, manifest


@pytest.fixture
def runs(cluster, namespace):
    return Runs(cluster, namespace)


def example(name, **spec):
    """The node's cores are shared, so a pod can't wait for them to be quiet."""
    document = yaml.safe_load((REPOSITORY / "examples" / f"{name}.yaml").read_text())
    document["spec"] |= {"isolation": {"policy": "Report"}} | spec
    return document


def timed(status):
    return sum(status["trials"]["byOutcome"].get(each, 0) for each in ("Measured", "Pruned"))


def test_a_kernel(runs):
    status = runs.complete(runs.apply(example("transpose", search={"maxTrials": 4})))

    assert timed(status) == 4
    assert (status["checkedAgainst"], status["baseline"]["source"]) == ("Baseline", "Given")
    assert set(status["best"]["parameters"]) == {"SIDE", "ROWS", "COLUMNS"}


def test_a_function_that_outgrows_its_pod_costs_one_trial(runs):
    source = (
        "import numpy as np\n"
        "def inputs(seed): return (np.arange(8.0),)\n"
        "def total(values, megabytes):\n"
        "    kept = [np.ones(2**17) for _ in range(megabytes)]\n"
        "    return values.sum() * kept[0][0]\n"
    )
    name = runs.apply(
        manifest(
            "memory",
            workload={"python": {"inputs": "f.py:inputs", "function": "f.py:total"}},
            space={"parameters": [{"name": "megabytes", "values": [1, 4000, 2]}]},
            device={"kind": "cpu"},
            files={"f.py": source},
            runner={"resources": {"limits": {"memory": "1Gi"}, "requests": {"memory": "1Gi"}}},
            isolation={"policy": "Report"},
        )
    )
    status = runs.complete(name)

    assert timed(status) == 2
    [large] = [each for each in runs.trials(name) if each["parameters"]["megabytes"] == 4000]
    assert large["outcome"] == "OutOfMemory"
    assert "limit" in large["message"]
    assert len(runs.pods(name)) == 1


def test_a_command(runs):
    name = runs.apply(example("command-training", search={"maxTrials": 3}))
    status = runs.complete(name)

    trials = runs.trials(name)
    assert timed(status) == 3
    assert status["best"]["metric"] == "loss"
    assert status["best"]["value"] == min(each["value"] for each in trials)


def test_a_replay_and_a_warm_start_from_it(runs):
    rows = ({"x": x, "time": 1 + abs(x - 137)} for x in range(200))
    replay = {
        "workload": {"replay": {"file": "cache.json"}},
        "files": {"cache.json": recordings.cache(*rows)},
    }
    status = runs.complete(runs.apply(manifest("first", search={"maxTrials": 200}, **replay)))

    assert (status["best"]["parameters"], status["best"]["value"]) == ({"x": 137}, 0.001)
    assert all(each["replayed"] for each in runs.trials("first"))
    [pod] = runs.pods("first")
    assert "nvidia.com/gpu" not in pod["spec"]["containers"][0]["resources"]["limits"]

    search = {"maxTrials": 4, "warmStart": ["first"]}
    status = runs.complete(runs.apply(manifest("second", search=search, **replay)))
    assert status["best"]["parameters"] == {"x": 137}


def test_a_cuda_kernel_with_tensor_maps_and_the_gpus_limits(runs):
    name = runs.apply(features.hopper_example(TILE_M=[128], TILE_N=[256], STAGES=[2, 4, 5]))
    status = runs.complete(name)

    assert status["trials"]["byOutcome"] == {"Measured": 2}
    assert status["devices"][0]["architecture"] == "sm_90a"
