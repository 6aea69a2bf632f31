"""Whole runs of kernels, through the `isotune` program."""

import json

import yaml

from tests.support.kernel_manifests import array, kernel, output
from tests.support.runs import REPOSITORY
from tests.support.shell import Shell


def example(name, **values):
    document = yaml.safe_load((REPOSITORY / "examples" / name).read_text())
    for parameter in document["spec"]["space"]["parameters"]:
        parameter["values"] = values[parameter["name"]]
    return document


def test_the_cuda_example_runs_beside_its_baseline(tmp_path, gpu_environment):
    shell = Shell(tmp_path)
    shell.environment |= gpu_environment
    # The twin has one thread for each element.
    file = shell.write(example("saxpy.yaml", SIZE=[100_003], BLOCK=[128, 2048], ITEMS=[1]))
    status = shell.json("run", file)["status"]
    assert (status["baseline"]["source"], status["best"]["parameters"]["BLOCK"]) == ("Given", 128)
    trials = map(json.loads, shell("trials", "saxpy", "-o", "jsonl")[0].splitlines())
    assert [t["outcome"] for t in trials if t["parameters"]["BLOCK"] == 2048] == ["LaunchFailed"]


def test_a_mistake_in_expect_ends_the_run(tmp_path):
    shell = Shell(tmp_path)
    file = shell.write(kernel("void f(float* out) {}", output(expect="absent")))
    assert "kernel.arguments[0].expect: raised NameError" in shell("run", file, code=2)[1]


def test_a_run_in_which_nothing_builds_does_not_say_that_something_stands_in(tmp_path):
    shell, search = Shell(tmp_path), {"search": {"maxTrials": 1}}
    file = shell.write(kernel("not C", output(), array("xs"), values={"SIZE": [1]}, spec=search))
    status = shell.json("run", file, code=1)["status"]
    assert status["trials"]["byOutcome"] == {"BuildFailed": 1}
    assert status["warnings"] == []
