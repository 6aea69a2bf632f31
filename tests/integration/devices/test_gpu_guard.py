"""The NVIDIA guard, through the real bindings, on the stand-in driver."""

import dataclasses

import pytest

from isotune_runner.devices import monitor_of
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import nvml
from isotune_runner.devices.cuda.activity import LAG
from tests.support.device_contract import process_facts, watching
from tests.support.device_contract.bench import Bench, discover_here
from tests.support.device_contract.fresh_process import FreshProcess
from tests.support.gpu_driver import (
    DEFAULT_GPUS,
    DRIVERS,
    EVERY_CALL,
    MODEL,
    T4_CLOCKS,
    WSL_DESKTOP,
    WSL_DRIVER,
    Stranger,
)

MIB = 2**20
INFO = DeviceInfo(
    "cuda", DEFAULT_GPUS[0].uuid, MODEL, architecture="sm_90", max_threads_per_block=1024
)
OPENCL = dataclasses.replace(INFO, kind="opencl")
LIFELIKE = {"lag": 1.0, "reserved": 300 * MIB, "context_memory": 280 * MIB, "own_gap": 1e-6}
SAMPLES = "nvmlDeviceGetProcessUtilization"
QUIRKS = DRIVERS | {"without memory": {"no_memory": True}}


@pytest.fixture
def process(stand_in):
    with FreshProcess(stand_in.environment) as process:
        yield process


@pytest.fixture
def worker(process):
    process.call(watching.watch, INFO)
    process.call(watching.open_and_attach, INFO)
    return process


def test_no_driver_makes_our_own_work_look_like_a_strangers(stand_in, process):
    stand_in.set_conditions(**LIFELIKE)
    for count, (driver, quirks) in enumerate(QUIRKS.items()):
        stand_in.set_quirks(**quirks)
        if not count:
            with Bench(INFO, stand_in.environment) as earlier_worker:
                earlier_worker.call(watching.time_increments, INFO, [1])
        process.call(watching.watch, INFO)
        if not count:
            process.call(watching.open_and_attach, INFO)
        outlasting_the_lag = 1.2 * LAG if driver == "525" else 0
        assert process.call(watching.first_alarm, outlasting_the_lag, INFO) is None, driver
        assert process.call(watching.stretch, INFO)[1].unverified == "", driver


@pytest.mark.parametrize("attached", [True, False], ids=["a candidate's child", "a command"])
def test_a_process_that_we_started_is_ours_under_a_host_pid(stand_in, process, attached):
    stand_in.set_conditions(**LIFELIKE)
    stand_in.set_quirks(**DRIVERS["525"])
    process.call(watching.watch, INFO)
    if attached:
        process.call(watching.open_and_attach, INFO)
    work = INFO if attached else None
    process.call(watching.start_busy_child, INFO)
    try:
        assert process.call(watching.first_alarm, 1.2 * LAG, work) is None
        assert process.call(watching.look) is None
    finally:
        process.call(watching.let_go)
    assert process.call(watching.first_alarm, 0, work) is None
    assert process.call(watching.look) is None
    assert len(stand_in.read()[0].contexts) == 1 + attached


def test_each_kind_of_evidence_suffices_alone(stand_in, worker):
    hidden = Stranger(elsewhere=True)
    for stranger, words in [
        (Stranger(memory=40 * MIB), "also used by python3 (PID 6000001, 40 MiB)"),
        (Stranger(kind="mps"), "also used by python3"),
        (Stranger(7, "Xorg", "graphics", gap=0.002), "perhaps the display server Xorg (PID 7)"),
        (Stranger(8, "Xorg", "graphics", utilization=9), "Xorg (PID 8) kept the GPU 9% busy"),
        (dataclasses.replace(hidden, memory=400 * MIB), "400 MiB of the GPU's memory"),
        (dataclasses.replace(hidden, gap=0.002), "took the GPU away for 2.0 ms"),
        (dataclasses.replace(hidden, utilization=5), "(PID 6000001) kept the GPU 5% busy"),
    ]:
        assert worker.call(watching.stretch, INFO)[0] is None
        stand_in.set_conditions(strangers=[stranger])
        assert words in worker.call(watching.first_alarm, 30, INFO)
        assert words in worker.call(watching.look)
        stand_in.set_conditions()
        assert worker.call(watching.look) is None

    # NVML charges managed memory to nobody, yet it is ours.
    worker.call(watching.map_managed_memory, 400 * MIB)
    stand_in.set_conditions(idle_memory=400 * MIB)
    assert worker.call(watching.look) is None


def test_what_is_below_every_threshold_is_only_recorded(stand_in, worker):
    worker.call(watching.stretch, INFO)
    spare = Stranger(7_000_000, "Xorg", "graphics", memory=4 * MIB)
    stand_in.set_conditions(
        strangers=[spare], idle_memory=100 * MIB, own_gap=1e-4, clock=1200, clock_reasons=0x107
    )
    seen, findings = worker.call(watching.stretch, INFO)
    assert (seen, findings.unverified, findings.caveat) == (None, "", "")
    assert findings.evidence == {
        "checks": ["clockReasons", "gap", "memory", "processes", "samples"],
        "bystanders": ["the display server Xorg (PID 7000000, 4 MiB)"],
        "utilizationBeforeUs": 0,
        "memoryBeforeUsMiB": 0,
        "unaccountedMiB": 100,
        "longestGapMicroseconds": 100,
        "referenceDrift": pytest.approx(0.25, abs=1e-3),
        "clockMHz": 1200,
        "defaultClockMHz": 1500,
        "clockReasons": ["power cap"],
        "celsius": 40,
        "watts": 100,
    }


def test_a_second_host_pid_is_a_stranger(stand_in, worker):
    stand_in.set_quirks(**DRIVERS["525"])
    stand_in.set_conditions(lag=0.2, strangers=[Stranger(elsewhere=True)])
    assert "lists 2 processes" in worker.call(watching.first_alarm, 30, INFO)
    stand_in.set_quirks(**DRIVERS["550"])
    stand_in.set_conditions(lag=0.2, strangers=[Stranger(elsewhere=True, utilization=10)])
    assert "2 processes ran kernels" in worker.call(watching.first_alarm, 30, INFO)


def test_utilization_from_before_our_context_stands_until_it_ends(stand_in, process):
    stand_in.set_quirks(zero_memory=True, unsupported=[SAMPLES])
    hidden = Stranger(elsewhere=True, memory=100 * MIB, utilization=90)
    stand_in.set_conditions(strangers=[hidden])
    process.call(watching.watch, INFO)
    process.call(watching.open_and_attach, INFO)
    seen, findings = process.call(watching.stretch, INFO)
    assert seen == "the GPU was 90% busy while we left it idle"
    assert findings.evidence["memoryBeforeUsMiB"] == 100
    stand_in.set_conditions()
    assert process.call(watching.stretch, INFO)[0] is None


def test_utilization_with_no_context_behind_it_is_no_stranger(stand_in, process):
    stand_in.set_conditions(utilization=100)
    process.call(watching.watch, INFO)
    assert process.call(watching.stretch)[0] is None
    assert stand_in.read()[0].initializations == 0


@pytest.mark.parametrize("missing", [[], ["nvmlDeviceGetCurrentClocksEventReasons"]])
def test_a_throttle_is_rejected_until_it_proves_lasting(stand_in, worker, missing):
    stand_in.set_quirks(missing=missing)
    for reason in (0x8, 0x20, 0x40, 0x80):
        stand_in.set_conditions()
        assert worker.call(watching.stretch)[0] is None
        stand_in.set_conditions(clock_reasons=reason)
        assert "throttled" in worker.call(watching.stretch)[0]
    (seen, _), (lasting, findings) = (worker.call(watching.stretch) for _ in range(2))
    assert (bool(seen), lasting, "stayed throttled" in findings.caveat) == (True, None, True)


def test_without_nvmls_answers_nothing_is_verified(stand_in, worker):
    stand_in.set_quirks(unsupported=EVERY_CALL)
    worker.call(watching.watch, INFO)
    seen, findings = worker.call(watching.stretch, INFO)
    assert (seen, findings.evidence["checks"]) == (None, ["gap"])
    assert "NVML gives no process lists" in findings.unverified
    stand_in.set_conditions(strangers=[Stranger(gap=0.002)])
    assert "took the GPU away" in worker.call(watching.stretch, INFO)[0]

    stand_in.set_quirks()
    stand_in.set_conditions(virtualization=2)
    worker.call(watching.watch, INFO)
    assert "vGPU" in worker.call(watching.stretch, INFO)[1].unverified


def test_without_nvml_nothing_is_verified(process):
    process.call(process_facts.hide_module, "pynvml")
    process.call(watching.watch, INFO)
    process.call(watching.open_and_attach, INFO)
    seen, findings = process.call(watching.stretch, INFO)
    assert seen is None and "NVML is absent" in findings.unverified


def test_opencl_has_nvmls_evidence_where_nvml_knows_the_gpu(stand_in, process):
    opencl = dataclasses.replace(INFO, kind="opencl")
    process.call(watching.watch, opencl)
    findings = process.call(watching.stretch)[1]
    assert not findings.unverified and "gap" not in findings.evidence["checks"]

    # An empty list may be hiding a container.
    stand_in.set_quirks(unsupported=[SAMPLES, "nvmlDeviceGetMemoryInfo_v2"])
    assert process.call(watching.stretch)[1].unverified
    for other in ("GPU-11111111-0000-4000-8000-000000000000", "host/opencl-0"):
        process.call(watching.watch, dataclasses.replace(opencl, id=other))
        assert process.call(watching.stretch)[1].unverified
    assert stand_in.read()[0].initializations == 0


def test_an_mps_server_without_clients_is_sharing(stand_in, process):
    stand_in.set_conditions(strangers=[Stranger(name="/usr/bin/nvidia-cuda-mps-server")])
    assert process.call(monitor_of(INFO).usage).shared == "shared through MPS"
    process.call(watching.watch, INFO)
    assert "MPS" in process.call(watching.stretch)[1].unverified


@pytest.mark.parametrize("kind", ["cuda", "opencl"])
def test_a_t4_that_is_capped_near_its_application_clock_is_called_slow(stand_in, process, kind):
    stand_in.set_conditions(**T4_CLOCKS, clock=600)
    info = process.call(discover_here, "cuda")[0] if kind == "cuda" else OPENCL
    process.call(watching.watch, info)
    findings = process.call(watching.stretch)[1]
    assert findings.caveat == "the GPU's clock stayed low, at 600 of 1590 MHz"
    assert findings.speed == pytest.approx(600 / 1590)


def test_a_slowdown_that_nvml_does_not_show_is_seen_by_the_reference_kernel(stand_in, worker):
    stand_in.set_quirks(unsupported=["nvmlDeviceGetClockInfo"])
    assert worker.call(watching.stretch, INFO)[1].speed == 1
    stand_in.set_conditions(clock=750)
    findings = worker.call(watching.stretch, INFO)[1]
    assert findings.speed == pytest.approx(0.5, rel=0.01)
    assert findings.caveat == "the GPU slowed down: a fixed kernel took 2.0 times as long"


def test_an_idle_desktop_is_no_disturbance_and_hides_no_stranger(stand_in, worker):
    desktop = [Stranger(7, "Xorg", "graphics", memory=300 * MIB), Stranger(8, "gnome-shell")]
    stand_in.set_conditions(strangers=desktop)
    seen, findings = worker.call(watching.stretch, INFO)
    assert seen is None
    assert findings.unverified == ""
    stand_in.set_conditions(strangers=[*desktop, Stranger()])
    assert "also used by python3" in worker.call(watching.first_alarm, 30, INFO)


def test_a_desktop_whose_work_cannot_be_seen_leaves_timings_unverified(stand_in, process):
    stand_in.set_quirks(**WSL_DRIVER | {"no_memory": False})
    stand_in.set_conditions(**WSL_DESKTOP)
    process.call(watching.watch, OPENCL)
    seen, findings = process.call(watching.stretch)
    assert seen is None
    assert "Xwayland (PID 23) uses this GPU" in findings.unverified


@pytest.mark.parametrize(
    ("driver", "wide"), [("535.43.02", True), ("535.86.10", True), ("535.104.05", False)]
)
def test_every_listed_process_is_read_right(make_stand_in, driver, wide):
    stand_in = make_stand_in(driver_version=driver)
    stand_in.set_quirks(wide_entries=wide)
    stand_in.set_conditions(strangers=[Stranger(pid, memory=pid * MIB) for pid in (11, 12, 13)])
    with FreshProcess(stand_in.environment) as process:
        listed = process.call(nvml.read, INFO.id).processes
    assert listed == tuple(nvml.Process(pid, "compute", pid * MIB) for pid in (11, 12, 13))
