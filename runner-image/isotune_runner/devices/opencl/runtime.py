"""Starts pyopencl, and PoCL beneath it. Both read their settings once, from the environment."""

import ctypes
import os
import stat
import tempfile
import uuid
import warnings
from pathlib import Path
from typing import Any

from isotune_runner.errors import Unavailable

_CL_DEVICE_UUID_KHR = 0x106A


def pyopencl() -> Any:
    # Both would cache under the home folder, which may be read-only, and a candidate is never
    # compiled twice anyway.
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    os.environ.setdefault("POCL_KERNEL_CACHE", "0")
    if "POCL_CACHE_DIR" not in os.environ:
        os.environ["POCL_CACHE_DIR"] = str(_pocl_folder())
    try:
        import pyopencl
    except ImportError as error:
        raise Unavailable(
            "no OpenCL device was found: pyopencl is missing; run `pip install '.[opencl]'` in a "
            "clone of isotune"
        ) from error
    warnings.simplefilter("ignore", pyopencl.CompilerWarning)
    return pyopencl


def limit_pocl_threads(count: int) -> None:
    """PoCL starts a thread for each core of the machine, whatever the process's affinity."""
    os.environ["POCL_MAX_PTHREAD_COUNT"] = str(count)
    os.environ["POCL_CPU_MAX_CU_COUNT"] = str(count)  # Its name in later releases.
    os.environ["POCL_AFFINITY"] = "0"  # With 1, thread n would move to the machine's core n.


def device_uuid(device: Any) -> uuid.UUID | None:
    """pyopencl refuses queries that it doesn't know, so this one goes to the loader it links."""
    if "cl_khr_device_uuid" not in device.extensions.split():
        return None
    raw = ctypes.create_string_buffer(16)
    status = ctypes.CDLL(pyopencl()._cl.__file__).clGetDeviceInfo(
        ctypes.c_void_p(device.int_ptr), _CL_DEVICE_UUID_KHR, ctypes.c_size_t(len(raw)), raw, None
    )
    return uuid.UUID(bytes=raw.raw) if status == 0 else None


def _pocl_folder() -> Path:
    """Where PoCL compiles. It has a fixed name, so that killed workers leave no pile of them."""
    try:
        folder = Path(tempfile.gettempdir(), f"isotune-pocl-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        # Code is loaded from it, so it must be ours alone.
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o77:
            return folder
        return Path(tempfile.mkdtemp(prefix="isotune-pocl-"))
    except OSError as error:
        raise Unavailable(
            f"OpenCL needs a folder to compile in; set TMPDIR to a writable one ({error})"
        ) from None
