"""Loads shared libraries from memory, any number in a row, without mistaking one for another."""

import ctypes
import os

from isotune.schema.trial import Outcome
from isotune_runner.errors import CandidateError

_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)
_libc.dlopen.argtypes = (ctypes.c_char_p, ctypes.c_int)
_libc.dlopen.restype = ctypes.c_void_p
_libc.dlsym.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
_libc.dlsym.restype = ctypes.c_void_p
_libc.dlclose.argtypes = (ctypes.c_void_p,)
_libc.dlerror.restype = ctypes.c_char_p

# Their idle threads outlive the library that started them, and crash if their code is unmapped.
_THREAD_POOLS = (b"libgomp.so.1", b"libomp.so", b"libomp.so.5")


class SharedLibrary:
    """It lives in an anonymous file, which needs no writable folder and dies with the process."""

    def __init__(self, image: bytes) -> None:
        # Not `os.memfd_create`, which a Python built for an old C library lacks, as conda's is.
        self._file: int = _libc.memfd_create(b"isotune-library", _MFD_CLOEXEC)
        if self._file < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with os.fdopen(self._file, "wb", closefd=False) as file:
            file.write(image)
        self._path = f"/proc/self/fd/{self._file}".encode()
        self._handle: int | None = _libc.dlopen(self._path, os.RTLD_NOW | os.RTLD_LOCAL)
        if self._handle is None:
            reason = _libc.dlerror().removeprefix(self._path + b": ").decode(errors="replace")
            os.close(self._file)
            raise CandidateError(Outcome.BUILD_FAILED, f"the library does not load: {reason}")
        for name in _THREAD_POOLS:
            _is_loaded(name, os.RTLD_NODELETE)

    def address(self, symbol: str) -> int | None:
        address: int | None = _libc.dlsym(self._handle, symbol.encode())
        return address

    def close(self) -> None:
        if self._handle is None:
            return
        _libc.dlclose(self._handle)
        self._handle = None
        # The loader knows libraries by path, and some refuse to unload (C++ with unique symbols
        # does). Theirs must stay taken, or the next candidate would run this one's code.
        if not _is_loaded(self._path):
            os.close(self._file)


def _is_loaded(name: bytes, add_flags: int = 0) -> bool:
    handle = _libc.dlopen(name, os.RTLD_LAZY | os.RTLD_NOLOAD | add_flags)
    if handle is not None:
        _libc.dlclose(handle)
    return handle is not None
