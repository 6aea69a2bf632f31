"""What a driver and NVML return to a fixed list of questions, be they real or the stand-ins.

The GPU kit makes a record on a real GPU. This lists where the stand-ins answer otherwise:

    python -m tests.support.gpu_driver.recording results/record/data.json
"""

import ctypes
import dataclasses
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from isotune_runner.devices.cuda import driver as cuda_driver
from tests.support import gpu_driver
from tests.support.device_contract import bench as remote
from tests.support.device_contract import watching
from tests.support.device_contract.bench import Bench, discover
from tests.support.device_contract.fresh_process import FreshProcess
from tests.support.gpu_driver import misuse

# Those that a real driver must refuse in good order. Each list shares a process.
_MISUSES = (
    (misuse.no_init, misuse.fork_after_init, misuse.no_context),
    (
        *(misuse.nothing_wrong, misuse.context_of_another_thread, misuse.copy_past_the_end),
        *(misuse.source_as_image, misuse.host_library_as_image, misuse.another_architecture),
        *(misuse.prefix_of_a_kernels_name, misuse.too_many_threads, misuse.too_deep_a_block),
        *(misuse.too_tall_a_grid, misuse.shared_memory_without_opting_in, misuse.uneven_cluster),
        *(misuse.too_large_a_cooperative_grid, misuse.too_wide_a_box),
    ),
)
_NVML_CALLS = {
    **dict.fromkeys(("GetName", "GetMemoryInfo", "GetUtilizationRates", "GetPowerUsage"), ()),
    **dict.fromkeys(("GetComputeRunningProcesses", "GetGraphicsRunningProcesses"), ()),
    **dict.fromkeys(("GetMPSComputeRunningProcesses", "GetTotalEnergyConsumption"), ()),
    **dict.fromkeys(("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons"), ()),
    **dict.fromkeys(("GetComputeMode", "GetMigMode", "GetVirtualizationMode"), ()),
    **dict.fromkeys(("GetClockInfo", "GetMaxClockInfo", "GetDefaultApplicationsClock"), (1,)),
    "IsMigDeviceHandle": (),
    "GetTemperature": (0,),
    "GetProcessUtilization": (0,),
}
# Longer than NVML takes to notice work.
_WORKING_SECONDS = 1.5
# Small on purpose, to keep flushes quick.
_UNLIKE_ON_PURPOSE = {"L2_CACHE_SIZE"}


def sections(info, environment=None):
    """The parts of a record, each with its name, as they are made. It sets nothing on the GPU."""
    yield "formatVersion", 1
    yield "gpu", dataclasses.asdict(info)
    with FreshProcess(environment) as process:
        idle = process.call(_ask_nvml, info.id)
        statuses = {}
        for cases in _MISUSES:
            statuses |= process.call(misuse.statuses_of, cases, info.architecture)
        yield "statuses", statuses
        yield "attributes", process.call(_attributes)
    with Bench(info, environment) as bench:
        yield "timer", {"tick": bench.call(watching.tick), "readings": bench.call(_sweep)}
        working = bench.call(_ask_nvml_at_work, info)
    yield "nvml", {"idle": idle, "working": working}
    yield "ourProcess", _our_process(working, bench.pid)


def differences(record, libraries):
    """Of stand-ins that are told only what GPU and driver they are."""
    gpu, answers = record["gpu"], record["nvml"]["working"]
    mig = answers["GetMigMode"].get("value")
    conditions = gpu_driver.Conditions(
        tick=record["timer"]["tick"],
        lag=1,
        top_clock=gpu["top_clock"],
        exclusive=gpu["exclusive"],
        mps=gpu["mps"],
        mig=mig and bool(mig[0]),
    )
    capability = tuple(record["attributes"][f"COMPUTE_CAPABILITY_{n}"] for n in ("MAJOR", "MINOR"))
    alike = gpu_driver.Gpu(
        gpu["id"], gpu["model"], capability, 2**30, conditions, gpu["multiprocessors"]
    )
    with tempfile.TemporaryDirectory() as folder:
        versions = {"driver_version": gpu["driver"], "cuda_version": gpu["cuda_version"]}
        state = gpu_driver.create_state(Path(folder, "state"), [alike], **versions)
        gpu_driver.set_quirks(state, **gpu_driver.DRIVERS.get(gpu["driver"].partition(".")[0], {}))
        visible = {"CUDA_VISIBLE_DEVICES": "0", "NVIDIA_VISIBLE_DEVICES": "all"}
        environment = gpu_driver.environment(libraries, state) | visible
        made = dict(sections(discover("cuda", environment)[0], environment))
    real, ours = _facts(record), _facts(made)
    return [
        f"{name}: the record has {real[name]!r}, and the stand-in {ours[name]!r}"
        for name in real
        if name in ours and real[name] != ours[name]
    ]


def _facts(record):
    """What does not change from one moment to the next."""
    attributes = {n: v for n, v in record["attributes"].items() if n not in _UNLIKE_ON_PURPOSE}
    sections = {name: record[name] for name in ("statuses", "ourProcess")} | {
        "attributes": attributes,
        "nvml": {
            n: each.get("error", "an answer") for n, each in record["nvml"]["working"].items()
        },
    }
    return {f"{title}.{name}": v for title, each in sections.items() for name, v in each.items()}


def _attributes():
    driver = cuda_driver.start_driver()
    asked = {
        name.removeprefix("CU_DEVICE_ATTRIBUTE_"): driver.cuDeviceGetAttribute(each, 0)
        for name, each in driver.CUdevice_attribute.__members__.items()
    }
    return {name: value for name, (status, value) in asked.items() if status == 0}


def _sweep():
    return remote.device._timer.sweep()


def _ask_nvml_at_work(info):
    end = time.monotonic() + _WORKING_SECONDS
    while time.monotonic() < end:
        watching.time_increments(info, [1, 2000])
    return _ask_nvml(info.id)


def _ask_nvml(uuid):
    import pynvml

    def ask(name, *arguments):
        try:
            pynvml.nvmlInit()
            handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
            return {"value": _plain(getattr(pynvml, f"nvmlDevice{name}")(handle, *arguments))}
        except (pynvml.NVMLError, UnicodeDecodeError) as error:
            return {"error": type(error).__name__}

    answers = {name: ask(name, *arguments) for name, arguments in _NVML_CALLS.items()}
    return answers | {"GetMemoryInfo_v2": ask("GetMemoryInfo", pynvml.nvmlMemory_v2)}


def _plain(value):
    """As JSON can hold it."""
    if isinstance(value, ctypes.Structure):
        return {name: _plain(getattr(value, name)) for name, *_ in value._fields_}
    if isinstance(value, list | tuple | ctypes.Array):
        return [*map(_plain, value)]
    if isinstance(value, ctypes._SimpleCData):
        return value.value
    return (
        {n: _plain(each) for n, each in vars(value).items()}
        if hasattr(value, "__dict__")
        else value
    )


def _our_process(answers, pid):
    listed = answers["GetComputeRunningProcesses"].get("value", [])
    sampled = answers["GetProcessUtilization"].get("value", [])
    return {
        "listed": bool(listed),
        "listedByOurPid": any(each["pid"] == pid for each in listed),
        "listedWithMemory": any(each["usedGpuMemory"] is not None for each in listed),
        "sampled": any(each["pid"] for each in sampled),
        "sampledByOurPid": any(each["pid"] == pid for each in sampled),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as built, Path(os.devnull).open("w") as nowhere:
        libraries, said = gpu_driver.build(built), os.dup(2)
        os.dup2(nowhere.fileno(), 2)  # The stand-ins explain each of their refusals there.
        try:
            found = differences(json.loads(Path(sys.argv[1]).read_text()), libraries)
        finally:
            os.dup2(said, 2)
    print("\n".join(found) or "The stand-ins answer as the record does.")
    sys.exit(bool(found))
