"""The two commands that examine a machine. What a loaded host could change is not asserted."""

import json
import signal
import uuid

import psutil
import pytest

from isotune_runner.app.doctor.device_checks import guard_check, timer_check
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.guard import Findings
from isotune_runner.measure.timing import GuardReport, Timing
from tests.support import gpu_driver
from tests.support.gpu_driver import Conditions, Gpu, Stranger
from tests.support.processes import is_gone, wait_until
from tests.support.runs import COMMAND, manifest
from tests.support.shell import Shell

SPIN = """
void work(float* out) {
    if (STEPS == 3) __builtin_trap();
    for (volatile int i = 0; i < STEPS * 10000; i++) {}
    *out = 1;
}
"""
QUICK = ("--rounds", "1", "--candidates")


@pytest.fixture
def isotune(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def gpu(isotune, gpu_libraries):
    def install(cuda_version=13000, **settings):
        gpus = [Gpu(f"GPU-{uuid.uuid4()}", **settings)]
        state = gpu_driver.create_state(isotune.folder / "gpus", gpus, cuda_version=cuda_version)
        isotune.environment |= gpu_driver.environment(gpu_libraries, state) | {
            "CUDA_VISIBLE_DEVICES": "0"
        }
        return state

    return install


def examined(isotune, kind):
    process = isotune.start("doctor", "--kind", kind, "-o", "json")
    printed, said = process.communicate()
    assert "Traceback" not in said
    checks = json.loads(printed)["checks"]
    failed = [each for each in checks if each["result"] == "Failed"]
    assert process.returncode == bool(failed)
    assert all(each["remedy"] for each in failed)
    return {each["name"]: (each["result"], each["detail"]) for each in checks}


def test_the_doctors_intruder_is_caught_on_a_gpu_and_is_gone_afterwards(isotune, gpu):
    state = gpu()
    checks = examined(isotune, "cuda")
    assert list(checks) == ["versions", "quiet", "timer", "guard", "gap"]
    assert {result for name, (result, _) in checks.items() if name != "timer"} == {"Passed"}
    [after] = gpu_driver.read_state(state)
    assert (len(after.contexts), after.live_contexts, after.refusals) == (2, (), 0)


@pytest.mark.parametrize("kind", ["cpu", "opencl"])
def test_the_doctors_intruder_is_caught_on_the_host_if_that_is_quiet(isotune, kind):
    checks = examined(isotune, kind)
    assert checks["guard"][0] == ("Passed" if checks["quiet"][0] == "Passed" else "Skipped")


def test_the_doctor_skips_a_driver_that_shows_no_gpu(isotune, gpu):
    gpu()
    isotune.environment["CUDA_VISIBLE_DEVICES"] = ""
    assert examined(isotune, "cuda")["versions"][0] == "Skipped"


def test_the_doctor_names_an_old_driver_and_a_missing_compiler(isotune, gpu):
    gpu(cuda_version=11080)
    result, detail = examined(isotune, "cuda")["versions"]
    assert (result, "supports CUDA 11.8, and NVRTC is 1" in detail) == ("Failed", True)
    isotune.environment["CC"] = "no-such-compiler"
    assert "no-such-compiler" in isotune("doctor", "--kind", "cpu", code=1)[0]


def test_the_doctor_names_a_stranger(isotune, gpu):
    gpu(conditions=Conditions(strangers=[Stranger(name="/bin/game", memory=2**29)]))
    checks = examined(isotune, "cuda")
    assert (checks["quiet"][0], "game" in checks["quiet"][1]) == ("Failed", True)
    assert checks["guard"][0] == "Skipped"


@pytest.mark.parametrize(("mode", "why"), [("exclusive", "exclusive-process"), ("mps", "MPS")])
def test_the_doctor_sends_no_intruder_where_it_cannot_or_must_not(isotune, gpu, mode, why):
    state = gpu(conditions=Conditions(**{mode: True}))
    checks = examined(isotune, "cuda")
    assert {name for name, (result, _) in checks.items() if result == "Failed"} <= {"timer"}
    assert checks["guard"][0] == "Skipped"
    assert why in checks["guard"][1]
    assert len(gpu_driver.read_state(state)[0].contexts) == 1


def test_a_wrong_timer_and_a_blind_guard_fail():
    device = DeviceInfo("cuda", "GPU-0", "any")
    results = [timer_check(device, 0.002, [ratio]).result for ratio in (0.9, 1.01, 1.1)]
    assert results == ["Failed", "Passed", "Failed"]
    blind = guard_check(device, Timing([1.0], GuardReport(Findings("NVML is absent"))))
    assert (blind.result, "NVML is absent" in blind.detail) == ("Failed", True)
    assert guard_check(device, Timing([1.0], GuardReport())).result == "Failed"


def kernel(*steps):
    out = {"name": "out", "dtype": "float32", "shape": [1], "role": "output"}
    return manifest(
        workload={"kernel": {"language": "c", "file": "w.c", "name": "work", "arguments": [out]}},
        space={"parameters": [{"name": "STEPS", "values": list(steps)}]},
        files={"w.c": SPIN},
    )


def test_kernels_on_one_core_slow_each_other_and_faulty_ones_are_left_out(isotune):
    found = isotune.json("interference", isotune.write(kernel(1, 3, 8)), *QUICK, "3")
    assert found["candidates"] == [{"STEPS": 1}, {"STEPS": 8}]
    assert [(each["atOnce"], len(each["times"])) for each in found["levels"]] == [
        (1, 2),
        (2, 2),
        (4, 2),
    ]
    assert found["answer"].startswith(("No", "Can't tell"))
    said = isotune("interference", isotune.write(kernel(3)), code=1)[1]
    assert "no candidate ran correctly" in said


def test_tvm_candidates_share_one_gpu_through_four_contexts(isotune, gpu):
    state = gpu()
    printed = isotune("interference", isotune.write(manifest()), *QUICK, "2")[0]
    assert ("2 candidates" in printed, "Should I time in parallel? " in printed) == (True, True)
    [after] = gpu_driver.read_state(state)
    assert len(after.contexts) == 1 + 4  # The first checked the candidates, and then closed.
    assert after.live_contexts == ()
    assert after.refusals == 0


def test_functions_that_cant_share_are_reported_and_ctrl_c_leaves_nothing(isotune):
    source = (
        "import socket\n"
        "only = socket.socket(socket.AF_UNIX)\n"
        "def inputs(seed):\n"
        f"    only.getsockname() or only.bind('\\x00{uuid.uuid4()}')\n"
        "    return (1,)\n"
        "def function(one, size): return sum(range(size))\n"
    )
    run = manifest(
        workload={"python": {"inputs": "f.py:inputs", "function": "f.py:function"}},
        space={"parameters": [{"name": "size", "values": [10]}]},
        files={"f.py": source},
    )
    found = isotune.json("interference", isotune.write(run), *QUICK, "1")
    assert sorted(found["unfit"]) == ["2", "4"]
    assert found["answer"].startswith("No. Two at once did not work")

    with isotune.start("interference", "run.yaml", "--rounds", "100") as process:
        assert any("Round" in line for line in process.stderr)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    wait_until(lambda: all(is_gone(member.pid) for member in family))


def test_a_command_is_refused_with_the_alternative(isotune):
    said = isotune("interference", isotune.write(manifest(workload=COMMAND)), code=2)[1]
    assert ("spec.workload.command" in said, "trialsPerDevice" in said) == (True, True)
