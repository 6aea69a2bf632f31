"""A cubin, loaded on an NVIDIA GPU and bound to its buffers."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.schema.trial import Outcome
from isotune_runner.build.program import Launch, Program, Symbol
from isotune_runner.devices import checks
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import limits, tensor_map
from isotune_runner.devices.cuda.driver import checked, failing_as
from isotune_runner.devices.cuda.memory import CudaBuffer
from isotune_runner.devices.cuda.timer import MOST_HELD_LAUNCHES, Timer


class CudaExecutable:
    def __init__(
        self,
        driver: Any,
        timer: Timer,
        info: DeviceInfo,
        program: Program,
        buffers: Mapping[str, CudaBuffer],
    ) -> None:
        self._driver, self._timer = driver, timer
        self._has_run, self.host_seconds = False, 0.0
        self._calls: list[tuple[Launch, Callable[[], Any]]] = []
        self._parameters: list[NDArray[np.uint64]] = []
        self._mangled = program.mangled
        self._copies: list[tuple[int, int, int]] = []
        limits.check_program(program, info)
        self._values = _passed_bytes(driver, program, buffers)
        with failing_as(driver, Outcome.BUILD_FAILED, f"loading the cubin on {info.architecture}"):
            # The driver reads an image that is not a cubin as text, up to a zero.
            self._module = checked(driver.cuModuleLoadData(program.binary + b"\0"))
        try:
            for launch in program.launches:
                with failing_as(driver, Outcome.LAUNCH_FAILED, _cannot(launch)):
                    self._bind(launch, self._function(launch, program, info))
            for symbol in program.symbols:
                with failing_as(driver, Outcome.LAUNCH_FAILED, f"can't fill {symbol.name}"):
                    self._bind_symbol(symbol, buffers)
        except BaseException:
            self.close()
            raise

    def _name(self, name: str) -> bytes:
        return self._mangled.get(name, name).encode()

    def _function(self, launch: Launch, program: Program, info: DeviceInfo) -> Any:
        driver = self._driver
        result = driver.cuModuleGetFunction(self._module, self._name(launch.kernel))
        if result[0] == driver.CUresult.CUDA_ERROR_NOT_FOUND:
            raise checks.missing_kernel(launch)
        function = checked(result)
        # Given too few arguments, the driver would read past their end.
        if (sizes := _parameter_sizes(driver, function)) is not None:
            given = {name: value.nbytes for name, value in self._values.items()}
            checks.check_argument_sizes(launch, sizes, given)
        # Beyond 48 KB, static memory included, a kernel must opt in. The limit belongs to the
        # function, which several launches may share.
        own = self._name(launch.kernel)
        largest = max(o.shared_memory for o in program.launches if self._name(o.kernel) == own)
        attributes = driver.CUfunction_attribute
        if largest:
            limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(function, limit, largest))
        # Even if the launch names no cluster, since the kernel's __cluster_dims__ may.
        if limits.has_clusters(info):
            allowed = attributes.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            driver.cuFuncSetAttribute(function, allowed, 1)  # If it can't, the launch says so.
        if launch.cooperative:
            occupancy = driver.cuOccupancyMaxActiveBlocksPerMultiprocessor
            blocks = checked(occupancy(function, math.prod(launch.block), launch.shared_memory))
            limits.check_cooperative(launch, blocks, info)
        return function

    def _bind(self, launch: Launch, function: Any) -> None:
        # Packed once, because the bindings would convert a tuple again for each launch.
        pointers = np.array([self._values[n].ctypes.data for n in launch.arguments], np.uint64)
        self._parameters.append(pointers)
        parameters, stream = pointers.ctypes.data if launch.arguments else 0, self._timer.stream
        if launch.cluster or launch.cooperative:
            config = launch_config(self._driver, launch, stream)
            call = functools.partial(self._driver.cuLaunchKernelEx, config, function, parameters, 0)
        else:
            plain = (function, *launch.grid, *launch.block, launch.shared_memory, stream)
            call = functools.partial(self._driver.cuLaunchKernel, *plain, parameters, 0)
        self._calls.append((launch, call))

    def _bind_symbol(self, symbol: Symbol, buffers: Mapping[str, CudaBuffer]) -> None:
        address, room = checked(
            self._driver.cuModuleGetGlobal(self._module, self._name(symbol.name))
        )
        checks.check_symbol(symbol, room)
        if symbol.source not in buffers:
            value = self._values[symbol.source]
            checked(self._driver.cuMemcpyHtoD(address, value.ctypes.data, symbol.size))
        elif symbol.size:
            self._copies.append((int(address), buffers[symbol.source].address, symbol.size))

    def run(self, repeats: int) -> float:
        with failing_as(self._driver, Outcome.CRASHED, "running the kernels"):
            # The buffers may have been written since the last run. Our stream is a blocking one,
            # so the timer starts after these copies have ended.
            for copy in self._copies:
                checked(self._driver.cuMemcpyDtoD(*copy))
            # A kernel's first launch may load it or grow the stack, which waits for the whole GPU.
            hold = self._has_run and len(self._calls) <= MOST_HELD_LAUNCHES
            at_once = MOST_HELD_LAUNCHES // max(len(self._calls), 1) if hold else max(repeats, 1)
            seconds = self.host_seconds = 0.0
            for done in range(0, repeats, at_once):
                queue = functools.partial(self._queue, min(at_once, repeats - done))
                reading = self._timer.time(queue, hold=hold)
                seconds += reading.seconds
                self.host_seconds += reading.host_seconds
                self._has_run = True
            return seconds

    def _queue(self, repeats: int) -> None:
        for _ in range(repeats):
            for launch, call in self._calls:
                result = call()
                if result[0] != 0:
                    self._timer.release()  # Finding out what went wrong waits for the stream.
                    with failing_as(self._driver, Outcome.LAUNCH_FAILED, _cannot(launch)):
                        checked(result)

    def close(self) -> None:
        if self._module is not None:
            self._driver.cuModuleUnload(self._module)
        self._module, self._calls, self._copies = None, [], []


def _passed_bytes(
    driver: Any, program: Program, buffers: Mapping[str, CudaBuffer]
) -> dict[str, NDArray[np.uint8]]:
    """What a launch passes for each name."""
    values = {n: np.array([each.address], np.uint64).view(np.uint8) for n, each in buffers.items()}
    values |= {name: np.frombuffer(value, np.uint8) for name, value in program.scalars.items()}
    for name, described in program.tensor_maps.items():
        address = buffers[described.source].address
        with failing_as(driver, Outcome.LAUNCH_FAILED, f"can't make the tensor map {name}"):
            values[name] = tensor_map.encode(driver, described, address)
    for name, struct in program.structs.items():
        values[name] = np.zeros(struct.size, np.uint8)
        for member, offset in struct.members:
            values[name][offset : offset + values[member].size] = values[member]
    return values


def launch_config(driver: Any, launch: Launch, stream: Any) -> Any:
    config, attributes = driver.CUlaunchConfig(), []
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes, config.hStream = launch.shared_memory, stream
    if launch.cluster:
        attributes.append(cluster := driver.CUlaunchAttribute())
        cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        extents = cluster.value.clusterDim
        extents.x, extents.y, extents.z = launch.cluster
    if launch.cooperative:
        attributes.append(cooperative := driver.CUlaunchAttribute())
        cooperative.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        cooperative.value.cooperative = 1
    config.attrs, config.numAttrs = attributes, len(attributes)
    return config


def _cannot(launch: Launch) -> str:
    cluster = f", cluster {launch.cluster}" if launch.cluster else ""
    return (
        f"can't launch {launch.kernel} with grid {launch.grid}{cluster}, block {launch.block} and "
        f"{launch.shared_memory} bytes of dynamic shared memory"
    )


def _parameter_sizes(driver: Any, function: Any) -> list[int] | None:
    """None where the driver can't tell, as before CUDA 12.4."""
    if checked(driver.cuDriverGetVersion()) < 12040:
        return None
    sizes: list[int] = []
    while (result := driver.cuFuncGetParamInfo(function, len(sizes)))[0] == 0:
        sizes.append(int(result[2]))
    return sizes if result[0] == driver.CUresult.CUDA_ERROR_INVALID_VALUE else None
