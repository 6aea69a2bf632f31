"""Waits for all work on the GPU, whichever library queued it and on whichever stream."""

import ctypes
from collections.abc import Callable

from isotune.schema.trial import Outcome
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable

_NOT_INITIALIZED, _INVALID_CONTEXT, _LAUNCH_TIMEOUT = 3, 201, 702


def waiter(device: DeviceInfo) -> Callable[[], None]:
    """It never starts the driver: a process that has can't fork children that use the GPU."""
    if device.kind != "cuda":
        return lambda: None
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
