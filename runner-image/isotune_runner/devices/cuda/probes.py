"""Two small kernels that ask the GPU itself, in the context that this process already has."""

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Self

from isotune.schema.trial import Outcome
from isotune_runner.devices.cuda import driver_library
from isotune_runner.errors import CandidateError

# Longer than a time slice, of 1 to 2.5 ms, so that a context with work must get its turn.
_GAP_NANOSECONDS = 5_000_000
_REFERENCE_STEPS = 50_000


class _Refused(Exception):
    pass


class Probes:
    """Each gives None if the driver refuses it."""

    def __init__(self, library: ctypes.CDLL) -> None:
        self._library = library
        self._context, self._result = ctypes.c_void_p(), ctypes.c_uint64()
        self._gap, self._reference, module = (ctypes.c_void_p() for _ in range(3))
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), 0)
        with self._in_context():
            self._call("cuModuleLoadData", ctypes.byref(module), driver_library.instruments())
            self._call("cuModuleGetFunction", ctypes.byref(self._gap), module, b"isotune_gap")
            self._call(
                "cuModuleGetFunction", ctypes.byref(self._reference), module, b"isotune_reference"
            )
            self._call("cuMemAlloc_v2", ctypes.byref(self._result), ctypes.c_size_t(16))

    @classmethod
    def load(cls) -> Self | None:
        """Only if `cuda_library.has_context()`, since otherwise this would make one."""
        try:
            return cls(library) if (library := driver_library.loaded()) else None
        except _Refused:
            return None

    def gap(self) -> float | None:
        """The longest time for which a spinning kernel was kept off the GPU, in seconds."""
        return self._run(self._gap, _GAP_NANOSECONDS)

    def reference(self) -> float | None:
        """Seconds for a fixed piece of work."""
        return self._run(self._reference, _REFERENCE_STEPS)

    def _run(self, function: ctypes.c_void_p, amount: int) -> float | None:
        argument, answer = ctypes.c_uint64(amount), ctypes.c_int64()
        places = (ctypes.c_void_p * 2)(*map(ctypes.addressof, (self._result, argument)))
        try:
            with self._in_context():
                self._call("cuLaunchKernel", function, 1, 1, 1, 1, 1, 1, 0, None, places, None)
                size = ctypes.c_size_t(ctypes.sizeof(answer))
                self._call("cuMemcpyDtoH_v2", ctypes.byref(answer), self._result, size)
        except _Refused:
            return None
        return answer.value / 1e9

    @contextlib.contextmanager
    def _in_context(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        except _Refused:
            if status := self._library.cuCtxSynchronize():
                message = f"a kernel faulted on the GPU: CUDA error {status}"
                raise CandidateError(Outcome.CRASHED, message, spoils_process=True) from None
            raise
        finally:
            self._library.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))

    def _call(self, name: str, *arguments: object) -> None:
        if getattr(self._library, name)(*arguments):
            raise _Refused
