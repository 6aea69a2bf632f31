"""Waits for the GPU, and flushes its cache, in a context that a user's libraries have opened."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator

from isotune.schema.trial import Outcome
from isotune_runner.devices.cuda import driver_library
from isotune_runner.devices.cuda.limits import FLUSHED_L2_SIZES
from isotune_runner.errors import CandidateError, Unavailable

_OUT_OF_MEMORY, _NOT_INITIALIZED, _INVALID_CONTEXT, _LAUNCH_TIMEOUT = 2, 3, 201, 702
_L2_CACHE_SIZE = 38


def synchronizer() -> Callable[[], None]:
    """It never starts the driver: a process that has can't fork children that use the GPU."""
    try:
        # Not through the bindings, whose version the user's libraries may want to choose.
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Unavailable(f"the NVIDIA driver could not be loaded: {error}") from None

    def wait() -> None:
        status = driver.cuCtxSynchronize()
        if status == _INVALID_CONTEXT:
            # Only other threads have used the GPU. Libraries all share its primary context.
            context = ctypes.c_void_p()
            status = (
                driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
                or driver.cuCtxSetCurrent(context)
                or driver.cuCtxSynchronize()
            )
        if status not in (0, _NOT_INITIALIZED):
            outcome = Outcome.TIMED_OUT if status == _LAUNCH_TIMEOUT else Outcome.CRASHED
            message = f"a kernel faulted on the GPU: CUDA error {status}"
            raise CandidateError(outcome, message, spoils_process=True)

    return wait


@contextlib.contextmanager
def flushing() -> Iterator[Callable[[], None]]:
    """Gives a function that flushes the cache. Its memory is given back at the end."""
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
    size = ctypes.c_size_t(FLUSHED_L2_SIZES * cache.value)
    check(driver.cuMemAlloc_v2(ctypes.byref(block), size))
    try:
        yield flush
    finally:
        driver.cuMemFree_v2(block)
