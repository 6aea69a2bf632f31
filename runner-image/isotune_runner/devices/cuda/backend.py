"""NVIDIA GPUs, through the driver API. A program's binary is a cubin."""

import contextlib
import functools
import os
import uuid
from collections.abc import Mapping
from typing import Any, cast

from isotune.schema.trial import Outcome
from isotune_runner.build.nvrtc import architecture_for, compile_cubin
from isotune_runner.build.program import Program
from isotune_runner.devices.base import Buffer, DeviceInfo, SpinBinary
from isotune_runner.devices.cuda import nvml
from isotune_runner.devices.cuda.driver import (
    DriverError,
    checked,
    failing_as,
    no_device,
    start_driver,
)
from isotune_runner.devices.cuda.executable import CudaExecutable
from isotune_runner.devices.cuda.limits import FLUSHED_L2_SIZES, typical_gpu
from isotune_runner.devices.cuda.memory import CudaBuffer
from isotune_runner.devices.cuda.timer import Timer
from isotune_runner.errors import NoVisibleGpu, Unavailable

_FIRST_TO_TELL_OF_MPS = 12030
_USUAL_ARCHITECTURE = "sm_90"
_SPIN = """
extern "C" __global__ void isotune_spin(unsigned long long* out, unsigned long long length) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < length);
    *out = now;
}
"""


def discover() -> list[DeviceInfo]:
    """The GPUs that `CUDA_VISIBLE_DEVICES` leaves, in CUDA's order: by default, fastest first."""
    try:
        driver = start_driver()
        found = [_describe(driver, device) for device in _devices(driver)]
    except DriverError as error:
        if error.name != "CUDA_ERROR_NO_DEVICE":
            raise no_device(f"the driver answered {error}; see if nvidia-smi works") from None
        found = []
    if not found:
        settings = [
            f"{name} is {os.environ[name]!r}"
            for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")
            if name in os.environ
        ]
        reason = "; ".join(["the driver shows no GPU to this process", *settings])
        raise no_device(reason, NoVisibleGpu)
    return found


def preload() -> None:
    """The driver does not survive a fork."""


def build_target(architecture: str | None) -> DeviceInfo:
    if architecture is None:
        with contextlib.suppress(Unavailable):
            return discover()[0]
    return typical_gpu(architecture or _USUAL_ARCHITECTURE)


def spin_kernel(info: DeviceInfo) -> SpinBinary:
    return SpinBinary(compile_cubin(_SPIN, info.architecture))


def open_device(info: DeviceInfo) -> "CudaDevice":
    # Read when the driver starts. From then on nothing in this process can reach another GPU.
    os.environ["CUDA_VISIBLE_DEVICES"] = info.id
    try:
        driver = start_driver()
        for device in _devices(driver):
            if info.id.endswith(_uuid(driver, device)):
                return CudaDevice(driver, device, info)
    except DriverError as error:
        if error.name != "CUDA_ERROR_NO_DEVICE":
            mode = "it is in exclusive-process mode, so " if info.exclusive else ""
            raise Unavailable(
                f"the GPU {info.id} does not open: {error}; {mode}see in nvidia-smi if another "
                "process holds it or its memory"
            ) from None
    raise no_device(f"the GPU {info.id} is no longer there")


def _devices(driver: Any) -> list[Any]:
    return [checked(driver.cuDeviceGet(n)) for n in range(checked(driver.cuDeviceGetCount()))]


def _uuid(driver: Any, device: Any) -> str:
    # CUDA 12's plain call names a MIG slice after its parent. In 13 the second took its name.
    get = getattr(driver, "cuDeviceGetUuid_v2", driver.cuDeviceGetUuid)
    return str(uuid.UUID(bytes=bytes(checked(get(device)).bytes)))


def _attribute(driver: Any, device: Any, name: str) -> int:
    which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(driver.cuDeviceGetAttribute(which, device)))


def _describe(driver: Any, device: Any) -> DeviceInfo:
    attribute = functools.partial(_attribute, driver, device)
    unique = _uuid(driver, device)
    name = checked(driver.cuDeviceGetName(256, device)).partition(b"\0")[0]
    identity = nvml.identify(unique)
    capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
    return DeviceInfo(
        kind="cuda",
        id=identity.id,
        model=identity.model or name.decode(errors="replace"),
        architecture=architecture_for(10 * capability[0] + capability[1]),
        max_threads_per_block=attribute("MAX_THREADS_PER_BLOCK"),
        max_shared_memory_per_block=max(
            attribute("MAX_SHARED_MEMORY_PER_BLOCK"), attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        ),
        warp_size=attribute("WARP_SIZE"),
        supports_float16=capability >= (5, 3),
        driver=identity.driver,
        cuda_version=(version := checked(driver.cuDriverGetVersion())),
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
        top_clock=attribute("CLOCK_RATE") // 1000,
        exclusive=attribute("COMPUTE_MODE") == nvml.EXCLUSIVE_PROCESS,
        mps=version >= _FIRST_TO_TELL_OF_MPS and bool(attribute("MPS_ENABLED")),
    )


class CudaDevice:
    def __init__(self, driver: Any, device: Any, info: DeviceInfo) -> None:
        self._driver, self._device, self._info = driver, device, info
        # The primary context is the one that libraries on the CUDA runtime share.
        checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
        self._timer = Timer(driver)
        self._flushed = FLUSHED_L2_SIZES * _attribute(driver, device, "L2_CACHE_SIZE")
        self._evictor: CudaBuffer | None = None

    def allocate(self, size: int, ahead: int = 0) -> CudaBuffer:
        return CudaBuffer(self._driver, size, ahead)

    def load(self, program: Program, buffers: Mapping[str, Buffer]) -> CudaExecutable:
        ours = cast(Mapping[str, CudaBuffer], buffers)
        return CudaExecutable(self._driver, self._timer, self._info, program, ours)

    def tick(self) -> float:
        with failing_as(self._driver, Outcome.CRASHED, "trying the timer"):
            return self._timer.tick

    def flush_cache(self) -> None:
        """It waits, or a wall clock would count it."""
        driver, size = self._driver, self._flushed
        self._evictor = self._evictor or CudaBuffer(driver, size)
        with failing_as(driver, Outcome.CRASHED, "flushing the cache"):
            checked(driver.cuMemsetD8Async(self._evictor.address, 0, size, self._timer.stream))
            checked(driver.cuCtxSynchronize())

    def close(self) -> None:
        if self._device is not None:
            if self._evictor:
                self._evictor.close()
            self._timer.close()
            self._driver.cuCtxSetCurrent(self._driver.CUcontext(0))
            self._driver.cuDevicePrimaryCtxRelease(self._device)
        self._device = None
