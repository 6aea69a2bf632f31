"""Pinned cores as a device. A program is a shared library of `void` functions over pointers."""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from importlib import resources
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from isotune.schema.trial import Outcome
from isotune_runner.build.cc import compile_library
from isotune_runner.build.program import Launch, Program
from isotune_runner.devices import checks, host
from isotune_runner.devices.base import Buffer, DeviceInfo, SpinBinary
from isotune_runner.devices.cpu.shared_library import SharedLibrary
from isotune_runner.errors import CandidateError, Unavailable

_ALIGNMENT = 128
_MAX_ARGUMENTS = 64
_SPIN = """
#include <time.h>
static unsigned long long now(void) {
    struct timespec moment;
    clock_gettime(CLOCK_MONOTONIC_RAW, &moment);
    return moment.tv_sec * 1000000000ULL + moment.tv_nsec;
}
void isotune_spin(unsigned long long* out, const unsigned long long* length) {
    unsigned long long end = now() + *length;
    while ((*out = now()) < end) {}
}
"""


class _Call(ctypes.Structure):
    """`struct call` of cpu_timing_loop.c."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("count", ctypes.c_size_t),
        ("arguments", ctypes.c_void_p * _MAX_ARGUMENTS),
    )


_TimeCalls = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)


def discover() -> list[DeviceInfo]:
    """One device, made of every core that this process may use."""
    cores = host.allowed_cores()
    return [DeviceInfo("cpu", host.device_id(cores), host.model(), on_host=True, cores=cores)]


def preload() -> None:
    with contextlib.suppress(Unavailable):  # The first worker will say so.
        timing_loop()


def build_target(architecture: str | None) -> DeviceInfo:
    return replace(found := discover()[0], cores=found.cores[:1])


def spin_kernel(info: DeviceInfo) -> SpinBinary:
    return SpinBinary(compile_library({"spin.c": _SPIN.encode()}))


def open_device(info: DeviceInfo) -> "CpuDevice":
    host.pin(info.cores)
    return CpuDevice()


@functools.cache
def timing_loop() -> bytes:
    source = resources.files(__package__).joinpath("timing_loop.c").read_bytes()
    try:
        return compile_library({"timing_loop.c": source})
    except CandidateError as error:
        raise Unavailable(
            "the C compiler can't build a shared library; install the C library's headers "
            f"(libc6-dev), or name another compiler in the variable CC: {error}"
        ) from None


class CpuBuffer:
    def __init__(self, size: int, ahead: int = 0) -> None:
        try:
            block = np.zeros(ahead + size + _ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise CandidateError(
                Outcome.OUT_OF_MEMORY, f"the host has no room for {size} bytes"
            ) from None
        start = -block.ctypes.data % _ALIGNMENT + ahead
        self.memory: NDArray[np.uint8] = block[start : start + size]

    def write(self, source: NDArray[Any], offset: int = 0) -> None:
        checks.check_transfer(source, self.memory.nbytes - offset)
        source = np.ascontiguousarray(source)
        ctypes.memmove(self.memory.ctypes.data + offset, source.ctypes.data, source.nbytes)

    def read(self, destination: NDArray[Any], offset: int = 0) -> None:
        checks.check_transfer(destination, self.memory.nbytes - offset, into_array=True)
        ctypes.memmove(
            destination.ctypes.data, self.memory.ctypes.data + offset, destination.nbytes
        )

    def close(self) -> None:
        self.memory = np.empty(0, np.uint8)


class CpuExecutable:
    host_seconds = 0.0

    def __init__(
        self, program: Program, buffers: Mapping[str, CpuBuffer], time_calls: Callable[..., float]
    ) -> None:
        self._time_calls = time_calls
        self._memory = {name: buffer.memory for name, buffer in buffers.items()}
        for name, value in program.scalars.items():
            self._memory[name] = np.frombuffer(value, np.uint8).copy()
        self._library = SharedLibrary(program.binary)
        try:
            self._calls = (_Call * len(program.launches))(*map(self._bind, program.launches))
        except BaseException:
            self._library.close()
            raise

    def _bind(self, launch: Launch) -> _Call:
        function = self._library.address(launch.kernel)
        if function is None:
            raise checks.missing_kernel(launch)
        if len(launch.arguments) > _MAX_ARGUMENTS:
            raise checks.launch_failure(launch, f"it has more than {_MAX_ARGUMENTS} arguments")
        pointers = tuple(self._memory[name].ctypes.data for name in launch.arguments)
        return _Call(function, len(pointers), pointers)

    def run(self, repeats: int) -> float:
        return self._time_calls(self._calls, len(self._calls), max(repeats, 0))

    def close(self) -> None:
        self._library.close()
        self._calls, self._memory = (_Call * 0)(), {}


class CpuDevice:
    def __init__(self) -> None:
        try:
            self._loop = SharedLibrary(timing_loop())
        except CandidateError as error:
            raise Unavailable(f"the timing loop: {error}") from None
        self._time_calls = _TimeCalls(cast(int, self._loop.address("isotune_time_calls")))
        self._evictor = host.Evictor()

    def allocate(self, size: int, ahead: int = 0) -> CpuBuffer:
        return CpuBuffer(size, ahead)

    def load(self, program: Program, buffers: Mapping[str, Buffer]) -> CpuExecutable:
        return CpuExecutable(program, cast(Mapping[str, CpuBuffer], buffers), self._time_calls)

    def tick(self) -> float:
        return time.clock_getres(time.CLOCK_MONOTONIC)

    def flush_cache(self) -> None:
        self._evictor.evict()

    def close(self) -> None:
        self._loop.close()
