"""Starts the CUDA driver, and turns the statuses that its bindings return into exceptions."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from isotune.schema.trial import Outcome
from isotune_runner.build.nvrtc import INSTALL_ADVICE
from isotune_runner.errors import CandidateError, Unavailable

_NO_DRIVER = (
    "the NVIDIA driver's libcuda.so.1 could not be loaded. Install the driver; in a container, "
    "ask for a GPU and check the runtime class and LD_LIBRARY_PATH"
)


class DriverError(Exception):
    def __init__(self, status: Any) -> None:
        super().__init__(f"{status.name} ({int(status)})")
        self.name: str = status.name


def checked(result: tuple[Any, ...]) -> Any:
    """The value that follows the status in a call's result; a list if there are several."""
    status, *values = result
    if status != 0:
        raise DriverError(status)
    return values[0] if len(values) == 1 else values


def no_device(reason: str, kind: type[Unavailable] = Unavailable) -> Unavailable:
    return kind(f"no CUDA device was found: {reason}")


def start_driver() -> Any:
    """The bindings' `driver` module, initialized. Raises `DriverError` if the driver refuses."""
    try:
        from cuda.bindings import driver
    except ImportError as error:
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise no_device(_NO_DRIVER) from error
        raise no_device(f"cuda-bindings is missing; {INSTALL_ADVICE}") from error
    try:
        checked(driver.cuInit(0))
    except RuntimeError as error:
        raise no_device(_NO_DRIVER) from error
    offered, needed = checked(driver.cuDriverGetVersion()), driver.CUDA_VERSION
    # Within a major version any cubin loads. Across them, every candidate would fail to.
    if offered // 1000 < needed // 1000:
        other = ", or install the extra cuda12 instead" if offered // 1000 == 12 else ""
        raise no_device(
            f"the driver supports CUDA {offered // 1000}.{offered % 1000 // 10}, and this "
            f"installation needs CUDA {needed // 1000}; upgrade the driver{other}"
        )
    return driver


@contextlib.contextmanager
def failing_as(driver: Any, outcome: Outcome, doing: str) -> Iterator[None]:
    """Blames the candidate for a driver error inside, and finds out if the context survived."""
    try:
        yield
    except DriverError as error:
        # A sticky error is one that every later call returns. Asking needs no list of codes,
        # which grows with each release, and it drains whatever was queued before the failure.
        (lasting,) = driver.cuCtxSynchronize()
        if lasting != 0:
            fault = DriverError(lasting)
            timed_out = fault.name == "CUDA_ERROR_LAUNCH_TIMEOUT"
            raise CandidateError(
                Outcome.TIMED_OUT if timed_out else Outcome.CRASHED,
                f"a kernel faulted on the GPU: {fault}",
                spoils_process=True,
            ) from None
        if error.name == "CUDA_ERROR_OUT_OF_MEMORY":
            outcome = Outcome.OUT_OF_MEMORY
        raise CandidateError(
            outcome, f"{doing}: {error}", spoils_process=outcome is Outcome.CRASHED
        ) from None
