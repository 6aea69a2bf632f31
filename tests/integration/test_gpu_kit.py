"""The GPU kit, rehearsed on the stand-in driver with the air-gapped host's Python and packages."""

import json
import os
import re
import subprocess
import sys
import tarfile
import uuid
from types import SimpleNamespace

import pytest

from scripts.gpu_kit import run as kit_run
from tests.support import conda, gpu_driver, uv
from tests.support.gpu_driver import recording
from tests.support.processes import is_gone, wait_until
from tests.support.runs import REPOSITORY

# Those of the host's that the kit relies on, but for PyTorch, which can't run on the stand-in.
HOSTS_OWN = ("triton==3.6.0", "cuda-bindings>=13", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime")
FOR_DO_BENCH = """
import sys
if any(each.endswith("do_bench.py") for each in sys.orig_argv):
    import tests.support.gpu_driver.triton_driver
"""


@pytest.fixture(scope="module")
def python312():
    return conda.install("python==3.12.15") / "python"


@pytest.fixture(scope="module")
def host(tmp_path_factory, python312, gpu_libraries):
    folder = tmp_path_factory.mktemp("host")
    archive = folder / "isotune-gpu-kit.tar"
    subprocess.run(
        [sys.executable, "-m", "scripts.gpu_kit.build", archive], check=True, cwd=REPOSITORY
    )
    subprocess.run(["tar", "xf", archive], check=True, cwd=folder)
    packages = ("--constraints", uv.CONSTRAINTS, "pip", "numpy", "scipy", *HOSTS_OWN)
    python = uv.environment(folder / "venv", *packages, python=python312)
    (folder / "venv/lib/python3.12/site-packages/sitecustomize.py").write_text(FOR_DO_BENCH)
    conditions = gpu_driver.Conditions(tick=1.024e-6, lag=1)
    gpus = [gpu_driver.Gpu(f"GPU-{uuid.uuid4()}", conditions=conditions) for _ in range(2)]
    state = gpu_driver.create_state(folder / "state", gpus)
    environment = gpu_driver.environment(gpu_libraries, state) | {
        "PATH": f"{python.parent}:/usr/bin:/bin",
        "HOME": str(folder / "home"),
        "CUDA_HOME": str(folder / "no-toolkit"),
    }

    def run(*arguments, **variables):
        offline = ["unshare", "--net"] if os.geteuid() == 0 else []
        command = [*offline, "sh", "isotune-gpu-kit/run.sh", *arguments]
        return subprocess.run(
            command, cwd=folder, env=environment | variables, capture_output=True, text=True
        )

    return SimpleNamespace(folder=folder, archive=archive, state=state, run=run)


@pytest.fixture(scope="module")
def rehearsal(host):
    done = host.run("out", "--quick")
    with tarfile.open(host.folder / "out" / kit_run.ARCHIVE) as archive:
        # As an argument, it would need Python 3.11.4, which Debian 12 lacks.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(host.folder / "unpacked")
    summary = (host.folder / "out" / kit_run.SUMMARY).read_text()

    def data(stage):
        return json.loads((host.folder / "unpacked/results" / stage / "data.json").read_text())

    return SimpleNamespace(code=done.returncode, summary=summary, data=data)


def results(summary):
    return dict(re.findall(r"^(\w+) +(passed|FAILED|TIMED OUT) ", summary, re.M))


def test_the_kit_is_small_enough_to_be_carried(host):
    assert host.archive.stat().st_size <= 40 * 2**20


def test_every_stage_runs_offline_and_only_the_first_gpu_is_used(host, rehearsal):
    found = results(rehearsal.summary)
    assert [*found] == [*kit_run.FIRST, *kit_run.STAGES]
    # The others judge times, which a stand-in on a busy machine need not get right.
    for stage in ("install", "record", "tvm", "tests"):
        assert found[stage] == "passed", rehearsal.summary
    assert "TIMED OUT" not in found.values()
    assert "Traceback" not in rehearsal.summary
    assert sorted(each.name for each in (host.folder / "out").iterdir()) == [
        kit_run.ARCHIVE,
        kit_run.SUMMARY,
    ]
    first, second = gpu_driver.read_state(host.state)
    assert first.live_contexts == ()
    assert second.contexts == ()
    assert not (host.folder / "home").exists()


def test_a_stand_in_never_passes_for_a_gpu(host, rehearsal):
    assert rehearsal.code == 1
    assert "this is no working GPU" in rehearsal.summary
    assert "PASSED" not in rehearsal.summary


def test_each_stage_leaves_its_figures(rehearsal):
    assert [each["name"] for each in rehearsal.data("doctor")["checks"]][-2:] == ["guard", "gap"]
    outcomes = [each["outcome"] for each in rehearsal.data("faults")]
    assert outcomes[::2] == ["Measured"] * 4
    assert outcomes[1::2] == ["Crashed", "TimedOut", "Crashed"]
    assert "no good candidate followed" not in rehearsal.summary
    assert len(rehearsal.data("tvm")) == 19
    assert all(rehearsal.data("timers")["isotune"] + rehearsal.data("timers")["do_bench"])
    assert "profiler did not run: ModuleNotFoundError: No module named 'torch'" in rehearsal.summary
    assert {each["verdict"] for each in rehearsal.data("guard")["steady"]} == {"Disturbed"}
    assert len(rehearsal.data("tune")["seconds"]) == 2


def test_the_stand_ins_can_be_tested_against_a_record(rehearsal, gpu_libraries):
    record = rehearsal.data("record")
    assert record["timer"]["tick"] == pytest.approx(1.024e-6, rel=0.01)
    record["statuses"]["too_many_threads"] = "LAUNCH_OUT_OF_RESOURCES"
    record["attributes"]["MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"] += 1
    record["nvml"]["working"]["GetPowerUsage"] = {"error": "NVMLError_NotSupported"}
    record["ourProcess"]["listedByOurPid"] = False
    assert {each.partition(":")[0] for each in recording.differences(record, gpu_libraries)} == {
        "statuses.too_many_threads",
        "attributes.MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
        "nvml.GetPowerUsage",
        "ourProcess.listedByOurPid",
    }


def test_one_stage_runs_alone_and_a_host_without_a_gpu_is_told_so(host):
    done = host.run("alone", "tvm", CUDA_VISIBLE_DEVICES="")
    summary = (host.folder / "alone" / kit_run.SUMMARY).read_text()
    assert done.returncode == 1
    assert results(summary) == {"install": "passed", "identify": "FAILED", "tvm": "FAILED"}
    assert "no CUDA device was found" in summary
    assert "Not run: record, doctor" in summary


def test_a_mistaken_command_loses_no_earlier_result(host, rehearsal):
    for arguments, words in [(["out"], "already there"), (["new", "doctr"], "no stage doctr")]:
        done = host.run(*arguments)
        assert done.returncode == 2
        assert words in done.stderr
    assert (host.folder / "out" / kit_run.SUMMARY).read_text() == rehearsal.summary
    assert not (host.folder / "new").exists()


def test_a_stage_that_fails_or_hangs_does_not_stop_the_next(tmp_path):
    child = tmp_path / "child"
    commands = {
        "hangs": ["sh", "-c", f"trap '' INT; sleep 600 & echo $! > {child}; wait"],
        "fails": ["sh", "-c", "echo it broke; exit 3"],
        "works": ["true"],
    }
    shares = {"hangs": 1, "fails": 60, "works": 60}
    assert not kit_run.run_all(commands, shares, tmp_path, tmp_path, "kit")
    summary = (tmp_path / kit_run.SUMMARY).read_text()
    assert results(summary) == {"hangs": "TIMED OUT", "fails": "FAILED", "works": "passed"}
    assert "| it broke" in summary
    wait_until(lambda: is_gone(int(child.read_text())))
    (again := tmp_path / "again").mkdir()
    assert kit_run.run_all({"works": ["true"]}, shares, again, again, "kit")


def test_the_stages_shares_come_to_under_nine_minutes():
    assert sum((kit_run.FIRST | kit_run.STAGES).values()) <= 9 * 60 - 15


def test_condas_python_loads_a_c_kernel_although_it_lacks_newer_system_calls(python312, tmp_path):
    python = uv.environment(
        tmp_path / "venv", "--constraints", uv.CONSTRAINTS, ".", python=python312
    )
    subprocess.run([python, "-c", "import os; assert not hasattr(os, 'memfd_create')"], check=True)
    example = REPOSITORY / "examples/transpose.yaml"
    subprocess.run([python.with_name("isotune"), "validate", example, "--build"], check=True)
