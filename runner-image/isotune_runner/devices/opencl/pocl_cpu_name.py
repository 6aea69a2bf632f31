"""Lets PoCL compile on an x86 processor that is newer than its LLVM.

PoCL's only wheel is 3.0, with LLVM 14, which calls such a processor (AMD's Zen 5, for one)
"generic". Its own compiler then refuses every kernel: "unknown target CPU 'generic'". It takes
Zen 4 for Zen 3, which lacks AVX-512, and a kernel that passes wide vectors to a built-in function
then crashes. No option or variable of that release overrides the name, and the function that gives
it is bound inside the library. So we correct the name in the device's record, in this process's
memory.
"""

import ctypes
import os
from pathlib import Path
from typing import Any

_RECORD_BYTES = 2048
_WORD = ctypes.sizeof(ctypes.c_void_p)

# PoCL picks its library of built-in functions by these features. The processors are those that
# the libraries were compiled for, as both sides must pass vectors in the same registers.
_PROCESSORS = (("avx512f", b"skylake-avx512"), ("avx2", b"haswell"), ("avx", b"sandybridge"))


def correct_cpu_name(device: Any) -> None:
    """Changes nothing unless the device is PoCL's, has the fault, and looks as we expect."""
    version = device.version.strip()
    if not ("pocl" in version.lower() and "x86_64" in version):
        return
    name, known = version.rpartition("-")[2].encode(), _known_processor()
    if name != b"generic" and (name, known) != (b"znver3", b"skylake-avx512"):
        return
    # Through this file, following a word that is no pointer is an error and not a crash.
    with Path("/proc/self/mem").open("rb", buffering=0) as memory:

        def read(address: int, size: int) -> bytes:
            try:
                return os.pread(memory.fileno(), size, address)
            except (OSError, OverflowError):
                return b""

        def points_to(field: int, text: bytes) -> bool:
            return read(int.from_bytes(read(field, _WORD), "little"), len(text)) == text

        # The field is `llvm_cpu`, which follows `llvm_target_triplet`.
        for field in range(device.int_ptr + _WORD, device.int_ptr + _RECORD_BYTES, _WORD):
            if points_to(field, name + b"\0") and points_to(field - _WORD, b"x86_64-"):
                strdup = ctypes.CDLL(None).strdup  # PoCL owns the string, and may free it.
                strdup.restype = ctypes.c_void_p
                ctypes.c_void_p.from_address(field).value = strdup(known)
                return


def _known_processor() -> bytes:
    features = Path("/proc/cpuinfo").read_text().split()
    return next((name for feature, name in _PROCESSORS if feature in features), b"x86-64")
