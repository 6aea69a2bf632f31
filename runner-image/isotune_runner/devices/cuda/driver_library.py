"""The driver's library without the bindings, for processes in which a user's code has the GPU.

Its image may lack the bindings, or its libraries may want to choose their version. Nothing here
starts the driver or makes a context.
"""

import ctypes
import os
from pathlib import Path

_NAME = "libcuda.so.1"
_NOT_INITIALIZED = 3
_RTLD_DI_LINKMAP = 2


class _LinkMap(ctypes.Structure):
    _fields_ = (("address", ctypes.c_void_p), ("path", ctypes.c_char_p))


def instruments() -> bytes:
    """isotune's own kernels, as `cuModuleLoadData` takes them."""
    return Path(__file__).with_name("instruments.ptx").read_bytes() + b"\0"


def loaded() -> ctypes.CDLL | None:
    """None unless something in this process has loaded it."""
    try:
        return ctypes.CDLL(_NAME, mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def locate() -> Path | None:
    """Loads it, to learn which file the loader picks."""
    try:
        handle, found = ctypes.c_void_p(ctypes.CDLL(_NAME)._handle), ctypes.POINTER(_LinkMap)()
        failed = ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(found))
    except OSError:
        return None
    return None if failed else Path(os.fsdecode(found.contents.path))


def is_started() -> bool:
    """Whether this process has called cuInit, without which it can have had no context."""
    return _primary_context()[0] != _NOT_INITIALIZED


def has_context() -> bool:
    """Whether the primary context, which libraries share, is open on the first visible GPU."""
    return _primary_context() == (0, True)


def _primary_context() -> tuple[int, bool]:
    if (library := loaded()) is None:
        return _NOT_INITIALIZED, False
    flags, active = ctypes.c_uint(), ctypes.c_int()
    status = library.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active))
    return status, bool(active.value)
