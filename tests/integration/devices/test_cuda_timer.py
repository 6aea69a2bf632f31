"""The CUDA timer on the stand-in, and isotune's own kernels under NVIDIA's real assembler."""

import subprocess
from importlib import metadata

import pytest

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import driver_library
from isotune_runner.errors import Unavailable
from isotune_runner.measure.energy import joules_per_run
from tests.support.device_contract import watching
from tests.support.device_contract.bench import Bench
from tests.support.device_contract.fresh_process import FreshProcess
from tests.support.gpu_driver import DEFAULT_GPUS, MODEL

INFO = DeviceInfo(
    "cuda", DEFAULT_GPUS[0].uuid, MODEL, architecture="sm_90", max_threads_per_block=1024
)


@pytest.mark.parametrize("architecture", ["sm_50", "sm_75", "sm_90", "sm_120"])
def test_our_kernels_assemble_without_a_warning(tmp_path, architecture):
    ptxas = metadata.distribution("nvidia-cuda-nvcc-cu12").locate_file("nvidia/cuda_nvcc/bin/ptxas")
    source, cubin = tmp_path / "instruments.ptx", tmp_path / "instruments.cubin"
    source.write_text(driver_library.instruments().removesuffix(b"\0").decode("ascii"))
    subprocess.run([ptxas, "-Werror", "-arch", architecture, source, "-o", cubin], check=True)
    for name in (b"hold", b"gap", b"reference"):
        assert b".text.isotune_" + name in cubin.read_bytes()


def test_all_launches_but_the_first_are_held_and_no_rule_is_broken(stand_in):
    with Bench(INFO, stand_in.environment) as bench:
        bench.call(watching.time_increments, INFO, [1, 1, 3000], True)
        gpu = stand_in.read()[0]
        (context,) = gpu.contexts
        assert (context.launches, context.held_launches, context.flushes) == (3002, 3001, 3)
        assert gpu.refusals == 0, gpu.last_refusal
        bench.call(watching.refusal_behind_a_hold, INFO)
        assert stand_in.read()[0].refusals == 1


def test_a_driver_that_compiles_no_ptx_still_times_and_says_what_is_lost(stand_in, capfd):
    with Bench(INFO, stand_in.environment | {"CUDA_DISABLE_PTX_JIT": "1"}, guarded=True) as bench:
        seen, findings = bench.call(watching.stretch, INFO)
    assert seen is None and "gap" not in findings.evidence["checks"]
    assert "times include the launches' overhead" in capfd.readouterr().err


def test_energy_is_refused_without_a_counter_that_moves(stand_in):
    with FreshProcess(stand_in.environment) as process:
        stand_in.set_quirks(unsupported=["nvmlDeviceGetTotalEnergyConsumption"])
        with pytest.raises(Unavailable, match="no energy counter"):
            process.call(joules_per_run, INFO, float)
        stand_in.set_quirks()
        stand_in.set_conditions(watts=0)
        with pytest.raises(Unavailable, match="does not advance"):
            process.call(joules_per_run, INFO, float)


@pytest.mark.parametrize("tick", [32e-9, 0.5e-6, 1.024e-6, 2.048e-6])
def test_the_tick_of_the_gpus_events_is_found(stand_in, tick):
    stand_in.set_conditions(tick=tick)
    with Bench(INFO, stand_in.environment) as bench:
        assert bench.call(watching.tick) == pytest.approx(tick, rel=0.01)


def test_only_an_unheld_run_may_hold_the_hosts_time(stand_in):
    stand_in.set_conditions(stall=0.05)
    with Bench(INFO, stand_in.environment) as bench:
        first, second = bench.call(watching.host_seconds, INFO)
    assert first >= 0.05
    assert second == 0
