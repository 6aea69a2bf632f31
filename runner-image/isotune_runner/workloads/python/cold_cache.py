"""Evicts a function's data from the device's cache, for `measurement.cache: cold`."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator

from isotune.schema.trial import Outcome
from isotune_runner.devices import host
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import driver_library
from isotune_runner.errors import CandidateError

_L2_CACHE_SIZE, _OUT_OF_MEMORY = 38, 2


@contextlib.contextmanager
def flushing(device: DeviceInfo) -> Iterator[Callable[[], None]]:
    """Gives a function that flushes the cache. Its memory is given back at the end."""
    if device.on_host:
        yield host.Evictor().evict
        return
    driver = driver_library.loaded()
    if driver is None or not driver_library.has_context():
        raise CandidateError(
            Outcome.LAUNCH_FAILED,
            "the GPU's cache can be flushed only where the function's own process uses CUDA; "
            "remove measurement.cache",
        )

    def check(status: int) -> None:
        if status:
            outcome = Outcome.OUT_OF_MEMORY if status == _OUT_OF_MEMORY else Outcome.CRASHED
            message = f"flushing the GPU's cache failed: CUDA error {status}"
            raise CandidateError(outcome, message, spoils_process=True)

    def flush() -> None:
        check(driver.cuMemsetD8Async(block, ctypes.c_ubyte(0), size, None))
        check(driver.cuCtxSynchronize())

    cache, block = ctypes.c_int(), ctypes.c_uint64()
    check(driver.cuDeviceGetAttribute(ctypes.byref(cache), _L2_CACHE_SIZE, 0))
    size = ctypes.c_size_t(2 * cache.value)
    check(driver.cuMemAlloc_v2(ctypes.byref(block), size))
    try:
        yield flush
    finally:
        driver.cuMemFree_v2(block)
