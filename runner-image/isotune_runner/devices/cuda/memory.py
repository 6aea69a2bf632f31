"""Memory on an NVIDIA GPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune.schema.trial import Outcome
from isotune_runner.devices import checks
from isotune_runner.devices.cuda.driver import checked, failing_as


class CudaBuffer:
    def __init__(self, driver: Any, size: int, ahead: int = 0) -> None:
        self._driver, self._size, self._ahead = driver, size, ahead
        with failing_as(driver, Outcome.OUT_OF_MEMORY, f"allocating {size} bytes"):
            self.address = int(checked(driver.cuMemAlloc(ahead + max(size, 1)))) + ahead

    def write(self, source: NDArray[Any], offset: int = 0) -> None:
        checks.check_transfer(source, self._size - offset)
        source = np.ascontiguousarray(source)
        if source.nbytes:
            address = self.address + offset
            with failing_as(self._driver, Outcome.CRASHED, "copying to the GPU"):
                checked(self._driver.cuMemcpyHtoD(address, source.ctypes.data, source.nbytes))
                # From pageable memory, the call may return before the transfer has ended.
                checked(self._driver.cuCtxSynchronize())

    def read(self, destination: NDArray[Any], offset: int = 0) -> None:
        checks.check_transfer(destination, self._size - offset, into_array=True)
        if size := destination.nbytes:
            address = self.address + offset
            with failing_as(self._driver, Outcome.CRASHED, "copying from the GPU"):
                checked(self._driver.cuMemcpyDtoH(destination.ctypes.data, address, size))

    def close(self) -> None:
        # No `close` looks at the status: after a sticky error, already reported, all calls fail.
        if self.address:
            self._driver.cuMemFree(self.address - self._ahead)
        self.address = self._size = 0
