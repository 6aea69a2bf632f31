"""A workload, a device and a strategy each take one entry in the registry, and no other edit."""

import json
from pathlib import Path

import pytest

from tests.support.runs import manifest
from tests.support.shell import Shell

SPACE = [{"name": "factor", "values": [2, 3]}, {"name": "steps", "values": [4, 1, 2]}]
RUN = manifest(
    workload={"doubling": {"size": 8}},
    space={"parameters": SPACE},
    device={"kind": "adder"},
    search={"strategy": "backwards"},
    isolation={"policy": "Report"},
)
NAME = RUN["metadata"]["name"]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("plugin"))
    shell.environment["ISOTUNE_PLUGINS"] = "tests.support.plugin"
    shell.environment["PYTHONPATH"] = str(Path(__file__).parents[2])
    shell("run", shell.write(RUN))
    return shell


def test_the_fastest_right_candidate_wins(tuned):
    assert tuned.json("show", NAME)["status"]["best"]["parameters"] == {"factor": 2, "steps": 1}


def test_the_pipeline_catches_its_wrong_results(tuned):
    wrong = [each for each in tuned.json("trials", NAME) if each["outcome"] == "WrongResult"]
    assert [each["parameters"]["factor"] for each in wrong] == [3, 3, 3]


def test_its_strategy_chooses_the_order(tuned):
    trials = sorted(tuned.json("trials", NAME), key=lambda each: each["number"])
    assert trials[1]["parameters"] == {"factor": 3, "steps": 2}


def test_a_device_that_nothing_watches_is_never_called_clean(tuned):
    verdicts = {each["isolation"]["verdict"] for each in tuned.json("trials", NAME)}
    assert verdicts == {"Unverified"}


def test_its_winner_is_exported(tuned):
    tuned("export", NAME, "--format", "best", "--out", "winner")
    assert json.loads((tuned.folder / "winner/best.json").read_text())["parameters"]["steps"] == 1


def test_it_has_a_report(tuned):
    tuned("report", NAME, "--out", "report.html")
    assert "Adder 1" in (tuned.folder / "report.html").read_text()


def test_without_the_plugin_its_manifest_is_refused(tmp_path):
    shell = Shell(tmp_path)
    assert "doubling" in shell("validate", shell.write(RUN), code=2)[1]
