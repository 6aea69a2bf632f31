"""What a cluster's lifecycle fields mean to `isotune run`, and what `submit` refuses by itself."""

import pytest

from tests.support.runs import manifest, scripted
from tests.support.shell import Shell


@pytest.fixture
def isotune(tmp_path):
    return Shell(tmp_path)


def test_a_deadline_fails_a_local_run_and_a_suspended_one_is_refused(isotune):
    endless = scripted("", 100_000, device={"kind": "cpu"}, activeDeadlineSeconds=1)
    file = isotune.write(endless | {"metadata": {"generateName": "endless-"}})
    assert "endless failed. The run did not finish" in isotune("run", file, code=1)[1]

    file = isotune.write(scripted("held", 1, suspend=True))
    assert "spec.suspend" in isotune("run", file, code=2)[1]


def test_submit_takes_one_namespace(isotune):
    file = isotune.write(scripted("", 1) | {"metadata": {"name": "a", "namespace": "one"}})
    assert "one and two are both given" in isotune("submit", file, "-n", "two", code=2)[1]


def test_a_runner_may_print_more_than_a_pipe_holds_as_it_starts(isotune):
    talkative = {"env": [{"name": "PYTHONVERBOSE", "value": "1"}]}
    run = manifest(size=8, search={"maxTrials": 2}, device={"kind": "cpu"}, runner=talkative)
    assert isotune.json("run", isotune.write(run))["status"]["trials"]["total"] == 2
