"""Whole runs on the stand-in GPUs, through the `isotune` program."""

import json
import sys
import uuid

import pytest

from tests.support import gpu_cases
from tests.support.gpu_cases import condition, dawdle, features, suite
from tests.support.gpu_driver import (
    DRIVERS,
    EVERY_CALL,
    WSL_DESKTOP,
    WSL_DRIVER,
    Gpu,
    Stranger,
    users,
)
from tests.support.runs import manifest
from tests.support.shell import Shell

MIB = 2**20
LIFELIKE = {"lag": 1.0, "reserved": 300 * MIB, "context_memory": 280 * MIB}
HIDDEN = Stranger(elsewhere=True, gap=0.002)
NO_FINALS = {"finalists": 0}


@pytest.fixture
def stand_in(make_stand_in):
    # Device locks are the whole machine's, so no two tests share a UUID.
    stand_in = make_stand_in([Gpu(f"GPU-{uuid.uuid4()}") for _ in range(2)])
    stand_in.environment["CUDA_VISIBLE_DEVICES"] = "1"
    stand_in.set_conditions(1, **LIFELIKE)
    return stand_in


@pytest.fixture
def shell(tmp_path, stand_in):
    """Every run is given GPU 1 of 2, and must leave GPU 0 alone."""
    shell = Shell(tmp_path)
    shell.environment |= stand_in.environment
    yield shell
    other, ours = stand_in.read()
    assert (other.initializations, other.contexts) == (0, ())
    assert ours.contexts and not ours.live_contexts
    assert ours.refusals == 0 or "went out of bounds" in ours.last_refusal


class TestStandIn(suite.RunContract):
    @pytest.fixture(autouse=True)
    def our_pids_are_the_hosts(self, stand_in):
        stand_in.set_quirks(**DRIVERS["525"])


class TestFeatures(suite.FeatureContract):
    @pytest.fixture
    def architecture(self):
        return "sm_90a"


def test_a_winner_is_exported_with_the_numbers_of_its_gpu(shell):
    document = features.cooperative([2])
    document["spec"]["metrics"] = [{"name": "blocks", "expression": "EACH * SM_COUNT"}]
    [device] = shell.json("run", shell.write(document))["status"]["devices"]
    assert device["smCount"] == 4
    assert gpu_cases.trials(shell, "kernel")[0]["metrics"]["blocks"] == 8
    shell.environment["CUDA_VISIBLE_DEVICES"] = ""
    shell("export", "kernel", "--format", "best", "--out", "best")
    [launch] = json.loads((shell.folder / "best/best.json").read_text())["kernel"]["launches"]
    assert launch["grid"] == [8, 1, 1]
    assert launch["cooperative"] is True


def test_strict_works_beside_wsls_idle_display_server(shell, stand_in):
    stand_in.set_quirks(**WSL_DRIVER)
    stand_in.set_conditions(1, **WSL_DESKTOP)
    shell("run", shell.write(dawdle([100, 400], measurement=NO_FINALS)))
    fast, slow = gpu_cases.trials(shell, "dawdle")
    assert fast["isolation"]["verdict"] == "Clean"
    assert fast["isolation"]["evidence"]["bystanders"] == ["the display server Xwayland (PID 23)"]
    # Either may be built first.
    assert slow["outcome"] == ("Pruned" if slow["startedAt"] > fast["startedAt"] else "Measured")


def test_mps_needs_its_own_consent(shell, stand_in):
    stand_in.set_conditions(1, mps=True)
    for isolation in ({"policy": "Strict"}, {"policy": "Report"}):
        _, said = shell("run", shell.write(dawdle([100], isolation=isolation)), code=1)
        assert "allowMps: true" in " ".join(said.split())
    assert not stand_in.read()[1].contexts
    file = shell.write(dawdle([100], isolation={"policy": "Report", "allowMps": True}))
    [warning] = shell.json("run", file)["status"]["warnings"]
    assert "a faulty candidate may end their jobs" in warning


def test_exclusive_process_mode_outlasts_a_crash_and_packs_nothing(shell, stand_in):
    stand_in.set_conditions(1, exclusive=True)
    shell("run", shell.write(gpu_cases.unruly([0, 2, 11], measurement=NO_FINALS)))
    outcomes = [each["outcome"] for each in gpu_cases.trials(shell, "unruly")]
    assert outcomes == ["Measured", "Crashed", "Measured"]
    script = users.OPEN_CONTEXT + "import time; time.sleep(0.3); print('{\"loss\": 1}')"
    packed = manifest(
        "packed",
        workload={"command": {"args": [sys.executable, "-S", "user.py"], "trialsPerDevice": 3}},
        space={"parameters": [{"name": "x", "values": [1, 2, 3, 4]}]},
        objective={"metric": "loss"},
        files={"user.py": script},
        device={"kind": "cuda"},
    )
    status = shell.json("run", shell.write(packed))["status"]
    assert status["trials"]["byOutcome"] == {"Measured": 4}
    assert "the GPU is in exclusive-process mode, so trials are not packed" in status["warnings"]


def test_short_kernels_are_told_apart_through_a_coarse_tick(shell, stand_in):
    stand_in.set_conditions(1, tick=1.024e-6)
    status = shell.json("run", shell.write(gpu_cases.linger([8000, 7700, 12000])))["status"]
    assert status["best"]["parameters"] == {"NANOSECONDS": 7700}
    first, second, third = gpu_cases.trials(shell, "linger")
    for result, truth in ((first, 8e-6), (second, 7.7e-6), (second["finals"], 7.7e-6)):
        assert result["low"] < result["high"]
        assert result["value"] == pytest.approx(truth, rel=0.02)
    assert third["outcome"] == "Pruned"


def test_a_stall_of_the_host_in_a_first_launch_prunes_nothing(shell, stand_in):
    stand_in.set_conditions(1, stall=0.03)
    lengths = [500_000 + n for n in range(8)]
    shell("run", shell.write(gpu_cases.linger([*lengths, 400_000], measurement=NO_FINALS)))
    *others, fastest = gpu_cases.trials(shell, "linger")
    # Builds end in any order, and one that is timed after the fastest is rightly pruned.
    before = [each for each in others if each["startedAt"] < fastest["startedAt"]]
    assert {each["outcome"] for each in (*before, fastest)} == {"Measured"}


def test_strict_names_a_display_server_that_draws_and_gives_up(shell, stand_in):
    desktop = Stranger(name="/usr/lib/xorg/Xorg", kind="graphics", memory=200 * MIB, gap=0.002)
    stand_in.set_conditions(1, strangers=[desktop])
    file = shell.write(dawdle([100], isolation={"timeout": "1s"}))
    status = shell.json("run", file, code=1)["status"]
    failure = condition(status, "Failed")
    assert failure["reason"] == "DeviceNotExclusive" and not status.get("best")
    assert "the display server Xorg" in failure["message"]
    assert "isolation.policy: Report" in failure["message"]


def test_strict_waits_for_an_intruder_to_leave(shell, stand_in):
    stand_in.set_conditions(1, strangers=[HIDDEN])
    with shell.start("run", shell.write(dawdle([100], measurement=NO_FINALS))) as run:
        try:
            assert any("took the GPU away" in line for line in run.stderr)
        finally:
            stand_in.set_conditions(1)
            run.communicate()
    (trial,) = gpu_cases.trials(shell, "dawdle")
    assert (run.returncode, trial["isolation"]["verdict"]) == (0, "Clean")
    evidence = trial["isolation"]["evidence"]
    assert evidence["droppedSamples"] > 0 and evidence["waitedSeconds"] > 0


def test_a_clock_that_stays_low_gives_labelled_numbers(shell, stand_in):
    stand_in.set_conditions(1, clock=600, clock_reasons=0x20)
    status = shell.json("run", shell.write(dawdle([200, 100])))["status"]
    for trial in gpu_cases.trials(shell, "dawdle"):
        assert trial["outcome"] == "Measured" and len(trial["samples"]) >= 5
        assert trial["isolation"]["evidence"]["clockMHz"] == 600
    assert "clock stayed low, at 600 of 1500 MHz" in condition(status, "Isolated")["message"]


def test_report_counts_and_labels_the_energy_taken_beside_an_intruder(shell, stand_in):
    stand_in.set_conditions(1, watts=250, strangers=[HIDDEN])
    spec = {"objective": {"metric": "energy"}, "isolation": {"policy": "Report"}}
    status = shell.json("run", shell.write(dawdle([2000], **spec)))["status"]
    assert (status["best"]["unit"], status["best"]["value"]) == ("J", pytest.approx(0.5, rel=0.25))
    isolated = condition(status, "Isolated")
    assert isolated["status"] == "False" and "took the GPU away" in isolated["message"]


@pytest.mark.parametrize(
    ("quirks", "verdict"), [(DRIVERS["525"], "Clean"), ({"unsupported": EVERY_CALL}, "Unverified")]
)
def test_a_command_is_not_mistaken_for_a_stranger(shell, stand_in, quirks, verdict):
    stand_in.set_quirks(**quirks)
    stand_in.set_conditions(1, **LIFELIKE, clock_reasons=0x20)
    file = shell.write(
        manifest(
            "brief",
            workload={"command": {"args": [sys.executable, "-S", "{program}"]}},
            space={"parameters": [{"name": "program", "values": ["user.py", "idler.py"]}]},
            files={"user.py": users.OPEN_CONTEXT, "idler.py": "pass"},
            device={"kind": "cuda"},
            isolation={"policy": "Strict"},
            measurement=NO_FINALS,
        )
    )
    shell("run", file)
    user, idler = gpu_cases.trials(shell, "brief")
    assert (user["outcome"], user["isolation"]["verdict"]) == ("Measured", verdict)
    assert idler["outcome"] == "DeviceUnused"
