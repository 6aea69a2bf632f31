"""NVML's lists of processes on drivers 535.43 to 535.86, which the bindings misread.

Those drivers gave each entry one more field under the same function's name, and later ones took it
back. The bindings then garble every entry after the first.
"""

import ctypes
import re
from dataclasses import dataclass

_FIRST, _LAST = (535, 43), (535, 86)
_ROOM = 1024
_NOT_AVAILABLE = 2**64 - 1


class _WideEntry(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_uint),
        ("memory", ctypes.c_ulonglong),
        ("instances", ctypes.c_uint * 2),
        ("protected_memory", ctypes.c_ulonglong),
    )


@dataclass(frozen=True)
class ProcessEntry:
    """As the bindings would give it."""

    pid: int
    usedGpuMemory: int | None


def has_wide_entries(driver: str) -> bool:
    return _FIRST <= tuple(map(int, re.findall(r"\d+", driver)[:2])) <= _LAST


def read_wide_entries(call: str, handle: object) -> list[ProcessEntry] | None:
    """None if the driver refuses."""
    entries, count = (_WideEntry * _ROOM)(), ctypes.c_uint(_ROOM)
    function = getattr(ctypes.CDLL("libnvidia-ml.so.1"), f"{call}_v3")
    if function(handle, ctypes.byref(count), entries):
        return None
    return [
        ProcessEntry(each.pid, None if each.memory == _NOT_AVAILABLE else each.memory)
        for each in entries[: count.value]
    ]
