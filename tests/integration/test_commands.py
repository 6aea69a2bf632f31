"""The `isotune` program, as people call it."""

import json
import os
import re
import signal

import psutil
import pytest
import yaml

from tests.support import cases, gpu_driver
from tests.support.processes import is_gone, wait_until
from tests.support.runs import REPOSITORY, manifest, scripted
from tests.support.shell import Shell


@pytest.fixture
def isotune(tmp_path):
    return Shell(tmp_path)


def small(budget, **spec):
    return manifest(**{"device": {"kind": "cpu"}, "search": {"maxTrials": budget}} | spec)


def cheap(budget, **spec):
    """For what doesn't depend on the workload. TVM takes seconds to start."""
    return scripted("cheap", budget, device={"kind": "cpu"}, **spec)


def test_a_matmul_is_tuned_and_read_back(isotune):
    file = isotune.write(cases.tvm_matmul())
    assert "tvm-matmul: valid" in isotune("validate", file)[0]
    run = isotune.json("run", file)
    status = run["status"]
    assert (status["phase"], status["trials"]["total"]) == ("Succeeded", 32)
    assert status["checkedAgainst"] == "NumPy"
    assert status["best"]["speedup"] > 1
    assert [run] == [isotune.json("show", "tvm-matmul")] == isotune.json("list")

    lines = isotune("trials", "tvm-matmul", "-o", "jsonl")[0].splitlines()
    trials = [json.loads(line) for line in lines]
    assert len({trial["key"] for trial in trials}) == 32
    best = trials[status["best"]["trial"] - 1]["finals"]
    assert best["value"] == status["best"]["value"]
    assert min(best["samples"]) <= best["low"] <= best["value"] <= best["high"]
    assert re.fullmatch(r"[-\d]{10}T[:\d]{8}\.\d{6}Z", best["startedAt"])
    assert "droppedSamples" in best["isolation"]["evidence"]
    assert (best["metrics"], best["message"]) == ({}, "")
    for command in (["list"], ["show", "tvm-matmul"], ["trials", "tvm-matmul"]):
        assert status["best"]["display"] in isotune(*command)[0]
    isotune("export", "tvm-matmul", "--out", "saved.json")
    assert isotune.json("compare", "saved.json", "tvm-matmul")["verdict"] == "Same"
    assert "already finished" in isotune("run", file)[1]
    assert "did you mean tvm-matmul?" in isotune("show", "tvm-matmol", code=2)[1]


def test_two_local_runners_share_an_opencl_run(isotune):
    status = isotune.json("run", isotune.write(cases.tvm_softmax_opencl(count=2)))["status"]
    assert sum(status["trials"]["byOutcome"].get(each, 0) for each in ("Measured", "Pruned")) == 8
    assert len(status["devices"]) == min(2, len(os.sched_getaffinity(0)))


def test_a_changed_measurement_is_a_new_revision_and_a_raised_budget_is_not(isotune):
    changed = cheap(1, files={"loss.sh": """echo '{"loss": 0}'"""})
    # Only so may one file hold a name more than once.
    unnamed = {"metadata": {"generateName": "cheap-"}}
    isotune("run", isotune.write(*(each | unnamed for each in (cheap(1), cheap(2), changed))))
    isotune("run", "--fresh", isotune.write(changed))
    rows = [line.split()[:3] for line in isotune("list")[0].splitlines()[1:]]
    assert [(name, trials) for name, _, trials in rows] == [
        ("cheap@1", "2/2"),
        ("cheap@2", "1/1"),
        ("cheap@3", "1/1"),
    ]
    latest = isotune.json("show", "cheap")
    assert latest["metadata"]["annotations"] == {"isotune.dev/revision": "3"}
    isotune("validate", isotune.write(latest))
    assert len(isotune.json("trials", "cheap@1")) == 2


@pytest.mark.parametrize(
    ("make", "stop", "code"), [(cheap, signal.SIGHUP, 130), (small, signal.SIGKILL, -9)]
)
def test_a_stopped_run_leaves_no_process_and_carries_on(isotune, make, stop, code):
    file, name = isotune.write(make(1000)), make(1)["metadata"]["name"]
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)  # Under nohup, the run would ignore it too.
    with isotune.start("run", file) as process:
        assert any("Measured" in line for line in process.stderr)
        assert "already running" in isotune("run", file, code=1)[1]
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == code
    wait_until(lambda: all(is_gone(member.pid) for member in family))
    stopped = isotune.json("show", name)["status"]
    assert (stopped["phase"], "best" in stopped) == ("Suspended", True)

    earlier = isotune.json("trials", name)
    assert "Resuming" in isotune("run", isotune.write(make(len(earlier) + 2)))[1]
    later = isotune.json("trials", name)
    # A trial has its claim's number, so a new one may fill a gap.
    # The finals add to some, and leave what they first measured.
    earlier, later = ([each | {"finals": None} for each in both] for both in (earlier, later))
    assert [each for each in later if each in earlier] == earlier != []
    assert len(later) == len(earlier) + 2


def test_a_killed_runner_is_replaced(isotune):
    with isotune.start("run", "-o", "json", isotune.write(cheap(20))) as process:
        assert any("Measured" in line for line in process.stderr)
        [runner] = psutil.Process(process.pid).children()
        runner.kill()
        assert json.loads(process.communicate()[0])["status"]["trials"]["total"] == 20


def test_cuda_never_falls_back_but_auto_says_what_it_chose(isotune, gpu_libraries):
    file = isotune.write(small(1, device={"kind": "cuda"}))
    assert "no CUDA device was found" in isotune("run", file, code=1)[1]
    assert isotune.json("run", file, code=1)["status"]["phase"] == "Failed"

    state = gpu_driver.create_state(isotune.folder / "gpus")
    isotune.environment |= gpu_driver.environment(gpu_libraries, state) | {
        "CUDA_VISIBLE_DEVICES": "1"
    }
    said = isotune("run", isotune.write(small(3, device={})))[1]
    assert f"on 1 cuda device: {gpu_driver.MODEL}" in said
    assert [len(gpu.contexts) for gpu in gpu_driver.read_state(state)] == [0, 1]


def test_mistakes_in_a_users_function_are_bad_input(isotune):
    run = yaml.safe_load((REPOSITORY / "examples/own-function.yaml").read_text())
    run["spec"] |= {"device": {"kind": "cpu"}, "search": {"maxTrials": 3}}
    for source, words in (("1 / 0", "division by zero"), ("import os; os.abort()", "crashed")):
        run["spec"]["files"]["distances.py"] = source
        assert words in isotune("run", isotune.write(run), code=2)[1]


def test_shapes_that_outgrow_the_host_are_bad_input(isotune):
    assert "use smaller shapes" in isotune("run", isotune.write(small(1, size=2**24)), code=2)[1]


def test_with_no_right_candidate_a_run_fails(isotune):
    file = isotune.write(small(2, measurement={"rtol": 0, "atol": 0}))
    assert "commonest error: WrongResult (2 of 2)" in isotune("run", file, code=1)[1]


def test_bad_input_is_refused_in_words(isotune):
    file = isotune.write(manifest(search={"maxTrails": 3}))
    for command in ("validate", "run"):
        assert "spec.search.maxTrails" in isotune(command, file, code=2)[1]
    assert "can't read absent.yaml" in isotune("run", "absent.yaml", code=2)[1]
    assert "kubeconfig" in isotune("list", "--cluster", code=2)[1]
    (isotune.folder / "home").mkdir(exist_ok=True)
    (isotune.folder / "home/ledger.db").write_text("not a database" * 100)
    assert "ledger.db" in isotune("list", code=1)[1]
