"""Every example is valid, and is run unless it needs a GPU."""

import shutil

import pytest
import yaml

from isotune.manifest.parsing import parse_manifests
from tests.support.runs import REPOSITORY
from tests.support.shell import Shell

EXAMPLES = REPOSITORY / "examples"
BUDGET = 2
# Each with what its outputs are checked against.
RUN_HERE = {
    "benchmark.yaml": "Expect",
    "command-training.yaml": "Nothing",
    "numpy-chunks.yaml": "Baseline",
    "own-function.yaml": "Unscheduled",
    "replay/replay.yaml": "Nothing",
    "saxpy-opencl.yaml": "Expect",
    "transpose-sizes.yaml": "Expect",
    "transpose.yaml": "Baseline",
}
RUN_ELSEWHERE = {"matmul.yaml": "test_installing.py", "t1/smooth.json": "test_formats.py"}
NEED_A_GPU = {
    "conv2d-two-gpus.yaml",
    "hopper/matmul.yaml",
    "saxpy.yaml",
    "triton/matmul.yaml",
    "triton/moe.yaml",
}
DATA = {"replay/transpose.t4.json"}


def test_every_example_is_run_or_needs_a_gpu():
    found = [path for path in EXAMPLES.rglob("*") if path.suffix in (".yaml", ".yml", ".json")]
    listed = [*RUN_HERE, *RUN_ELSEWHERE, *NEED_A_GPU, *DATA]
    assert sorted(str(path.relative_to(EXAMPLES)) for path in found) == sorted(listed)
    for name, test in RUN_ELSEWHERE.items():
        assert f"examples/{name}" in (REPOSITORY / "tests/integration" / test).read_text()


@pytest.mark.parametrize("path", sorted(EXAMPLES.rglob("*.yaml")), ids=lambda path: path.name)
def test_an_example_is_valid(path):
    [manifest] = parse_manifests(path.read_bytes(), path.name, path.parent)
    needs_a_gpu = manifest.run.spec.device_kind == "cuda"
    assert needs_a_gpu == (str(path.relative_to(EXAMPLES)) in NEED_A_GPU)


@pytest.mark.parametrize("name", RUN_HERE)
def test_an_example_runs(tmp_path, name):
    path = shutil.copytree(EXAMPLES, tmp_path / "examples") / name
    run = yaml.safe_load(path.read_text())
    spec = run["spec"]
    spec["search"] = spec.get("search", {}) | {"maxTrials": BUDGET}
    spec["measurement"] = spec.get("measurement", {}) | {"finalists": 0, "maxSamples": 6}
    for each in spec.get("problems", {}).get("dimensions", ()):
        each["values"] = each["values"][:1]
    spec["isolation"] = {"policy": "Report"}
    path.write_text(yaml.safe_dump(run))

    status = Shell(tmp_path).json("run", path)["status"]
    assert (status["phase"], status["warnings"]) == ("Succeeded", [])
    assert status["checkedAgainst"] == RUN_HERE[name]
    assert status["trials"]["total"] == (1 if name == "benchmark.yaml" else BUDGET)
    assert set(status["trials"]["byOutcome"]) <= {"Measured", "Pruned"}
