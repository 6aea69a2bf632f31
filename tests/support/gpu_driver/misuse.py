"""Ways to misuse the driver API, for showing that the stand-in notices.

Each runs in a process of its own, and returns the status of the call that is at fault.
"""

import ctypes
import os
import threading
from itertools import zip_longest

import numpy as np
from cuda.bindings import driver

from isotune_runner.build.nvrtc import compile_cubin
from isotune_runner.build.program import Launch, TensorMap
from isotune_runner.devices.cuda.driver import DriverError, checked
from isotune_runner.devices.cuda.driver_library import instruments
from isotune_runner.devices.cuda.executable import launch_config
from isotune_runner.devices.cuda.tensor_map import encode
from tests.support.device_contract.bench import kernels

_architecture = "sm_90"


def status_of(case):
    return statuses_of([case])[case.__name__]


def statuses_of(cases, architecture="sm_90"):
    """Tries them in turn in a fork, which is cheaper than a new process and as clean."""
    global _architecture
    _architecture = architecture
    kernels("cuda", architecture)
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for case in cases:
                try:
                    name = case()[0].name
                except DriverError as error:
                    name = f"{error.name} in an earlier call"
                os.write(writing, f"{name.removeprefix('CUDA_ERROR_')}\n".encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with os.fdopen(reading) as answer:
        names = [case.__name__ for case in cases]
        return dict(zip_longest(names, answer.read().splitlines(), fillvalue="the process died"))


def _enter(ordinal=0):
    checked(driver.cuInit(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(ordinal))))


def _allocate(size=256):
    return int(checked(driver.cuMemAlloc(size)))


def _function(name, source=None):
    image = compile_cubin(source, _architecture) if source else kernels("cuda", _architecture)
    module = checked(driver.cuModuleLoadData(image))
    return checked(driver.cuModuleGetFunction(module, name.encode()))


def _launch(function, *pointers, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
    values = np.array(pointers, np.uint64)
    places = np.array([*(values.ctypes.data + 8 * n for n in range(len(values))), 0], np.uint64)
    return driver.cuLaunchKernel(function, *grid, *block, shared, 0, places.ctypes.data, 0)


def _increment(**geometry):
    _enter()
    return _launch(_function("increment"), _allocate(), **geometry)


def _wait_for_increment(pointer, **geometry):
    checked(_launch(_function("increment"), pointer, **geometry))
    return driver.cuCtxSynchronize()


def nothing_wrong():
    _enter()
    return _wait_for_increment(_allocate(), block=(64, 1, 1))


def no_init():
    return driver.cuDeviceGetCount()


def fork_after_init():
    checked(driver.cuInit(0))
    if (child := os.fork()) == 0:
        os._exit(int(driver.cuInit(0)[0]))
    return (driver.CUresult(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])),)


def no_context():
    checked(driver.cuInit(0))
    return driver.cuMemAlloc(8)


def context_of_another_thread():
    _enter()
    results = []
    thread = threading.Thread(target=lambda: results.append(driver.cuMemAlloc(8)))
    thread.start()
    thread.join()
    return results[0]


def released_context():
    _enter()
    checked(driver.cuDevicePrimaryCtxRelease(0))
    return driver.cuMemAlloc(8)


def double_free():
    _enter()
    checked(driver.cuMemFree(pointer := _allocate()))
    return driver.cuMemFree(pointer)


def copy_past_the_end():
    _enter()
    return driver.cuMemcpyHtoD(_allocate(256) + 1, bytes(256), 256)


def freed_argument():
    _enter()
    checked(driver.cuMemFree(pointer := _allocate()))
    return _wait_for_increment(pointer)


def host_argument():
    _enter()
    host = np.zeros(64, np.float32)
    return _wait_for_increment(host.ctypes.data)


def argument_on_another_gpu():
    _enter(1)
    pointer = _allocate()
    _enter(0)
    return _wait_for_increment(pointer)


def more_threads_than_elements():
    _enter()
    return _wait_for_increment(_allocate(256), block=(65, 1, 1))


def carrying_on_after_a_fault():
    freed_argument()
    checked(driver.cuDevicePrimaryCtxRelease(0))
    _enter()
    return driver.cuMemAlloc(8)


def source_as_image():
    _enter()
    return driver.cuModuleLoadData(b".version 8.0\n.target sm_90\n\0")


def host_library_as_image():
    _enter()
    return driver.cuModuleLoadData(kernels("cpu"))


def another_architecture():
    _enter()
    return driver.cuModuleLoadData(kernels("cuda", "sm_90" if "_8" in _architecture else "sm_80"))


def prefix_of_a_kernels_name():
    _enter()
    module = checked(driver.cuModuleLoadData(kernels("cuda", _architecture)))
    return driver.cuModuleGetFunction(module, b"incr")


def unloaded_module():
    _enter()
    module = checked(driver.cuModuleLoadData(kernels("cuda", _architecture)))
    function = checked(driver.cuModuleGetFunction(module, b"increment"))
    checked(driver.cuModuleUnload(module))
    return _launch(function, _allocate())


def too_many_threads():
    return _increment(block=(64, 32, 1))


def too_deep_a_block():
    return _increment(block=(1, 1, 65))


def too_tall_a_grid():
    return _increment(grid=(1, 65536, 1))


def shared_memory_without_opting_in():
    return _increment(shared=48 * 1024 + 1)


def opting_in_beside_static_shared_memory():
    _enter()
    source = """extern "C" __global__ void f(int *x) {
        __shared__ volatile int kept[100];
        kept[x[0]] = 1;
        x[1] = kept[x[2]];
    }"""
    function = _function("f", source)
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    checked(driver.cuFuncSetAttribute(function, limit, 227 * 1024 - 400))
    return driver.cuFuncSetAttribute(function, limit, 227 * 1024 - 399)


def _launch_with(launch):
    _enter()
    values = np.array([_allocate()], np.uint64)
    places, config = np.array([values.ctypes.data], np.uint64), launch_config(driver, launch, 0)
    return driver.cuLaunchKernelEx(config, _function("increment"), places.ctypes.data, 0)


def uneven_cluster():
    return _launch_with(Launch("", (), grid=(3, 1, 1), cluster=(2, 1, 1)))


def too_large_a_cooperative_grid():
    return _launch_with(Launch("", (), grid=(1, 1, 60_000), cooperative=True))


def too_wide_a_box():
    _enter()
    try:
        encode(driver, TensorMap("", "uint8", (1024,), (), (512,)), _allocate(1024))
    except DriverError as error:
        return (error,)
    return (driver.CUresult.CUDA_SUCCESS,)


def too_few_arguments():
    _enter()
    return _launch(_function("subtract"), _allocate(), _allocate())


def no_twin():
    _enter()
    return _launch(_function("lone", 'extern "C" __global__ void lone() {}'))


def twin_of_another_signature():
    _enter()
    source = 'extern "C" __global__ void increment(float *x, float *y) {}'
    return _launch(_function("increment", source), _allocate(), _allocate())


def _hold():
    flags = int(checked(driver.cuMemHostAlloc(8, driver.CU_MEMHOSTALLOC_DEVICEMAP)))
    ctypes.memset(flags, 0, 8)
    module = checked(driver.cuModuleLoadData(instruments()))
    checked(_launch(checked(driver.cuModuleGetFunction(module, b"isotune_hold")), flags, 1000))


def waiting_for_a_held_stream():
    _enter()
    _hold()
    return driver.cuCtxSynchronize()


def first_launch_behind_a_hold():
    _enter()
    function, pointer = _function("increment"), _allocate()
    _hold()
    return _launch(function, pointer)


def overfilling_a_held_queue():
    _enter()
    function, pointer = _function("increment"), _allocate()
    checked(_launch(function, pointer))
    _hold()
    return [_launch(function, pointer) for _ in range(1024)][-1]


def reading_events_without_waiting():
    _enter()
    events = [checked(driver.cuEventCreate(0)) for _ in range(2)]
    for event in events:
        checked(driver.cuEventRecord(event, 0))
    return driver.cuEventElapsedTime(*events)
