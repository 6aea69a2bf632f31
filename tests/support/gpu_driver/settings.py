"""What a test can make the stand-in GPUs and their driver do. state.h has the same layouts."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass

EVERY_CALL = ("*",)
"""But for those that start NVML, and count and find the GPUs."""

_MAX_STRANGERS = 8
_KINDS = ("compute", "graphics", "mps")


def _fields(kind, names):
    return [(name, kind) for name in names.split()]


class _CStranger(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_uint32, "pid kind elsewhere utilization"),
        *_fields(ctypes.c_uint64, "memory gap"),
        ("name", ctypes.c_char * 64),
    )


class CConditions(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_uint64, "reserved idle_memory context_memory clock_reasons lag own_gap"),
        *_fields(ctypes.c_uint64, "tick stall"),
        *_fields(
            ctypes.c_uint32, "utilization clock application_clock top_clock temperature power"
        ),
        *_fields(ctypes.c_uint32, "virtualization exclusive mps"),
        ("mig", ctypes.c_int32),
        ("stranger_count", ctypes.c_uint32),
        ("strangers", _CStranger * _MAX_STRANGERS),
    )


class CQuirks(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_uint32, "lists_everyone host_pids_in_lists host_pids_in_samples"),
        *_fields(ctypes.c_uint32, "thread_ids zero_memory no_memory garbled_name wide_entries"),
        *_fields(ctypes.c_char * 1024, "unsupported missing"),
    )


@dataclass(frozen=True)
class Stranger:
    """A user of a GPU that is no real process. A real one shows in the same ways."""

    pid: int = 6_000_001
    name: str = "/usr/bin/python3"
    kind: str = "compute"
    """Which list has it: `compute`, `graphics` or `mps`."""
    elsewhere: bool = False
    """In another container, which leaves it out of a recent driver's lists."""
    memory: int = 0
    utilization: int = 0
    """In percent. Above 0 it is in the utilization samples."""
    gap: float = 0.0
    """Seconds for which its time slices stop the gap kernel."""

    def packed(self):
        return _CStranger(
            *(self.pid, _KINDS.index(self.kind), self.elsewhere, self.utilization),
            *(self.memory, round(self.gap * 1e9), self.name.encode()),
        )


@dataclass(frozen=True)
class Conditions:
    """Of one GPU. Sizes are in bytes."""

    strangers: Sequence[Stranger] = ()
    utilization: int = 0
    """In percent, on top of what processes account for."""
    lag: float = 0.0
    """Seconds for which a kernel that has ended still shows as utilization."""
    reserved: int = 0
    idle_memory: int = 0
    """In use, and charged to nobody."""
    context_memory: int = 0
    """What each context takes before it allocates anything."""
    own_gap: float = 0.0
    """Seconds between two steps of the GPU's timer, which the gap kernel sees with nobody there."""
    tick: float = 0.0
    """Seconds between two times that an event can have."""
    stall: float = 0.0
    """Seconds for which the host stands still within each kernel's first launch."""
    clock: int = 1500
    application_clock: int = 1500
    """What NVML calls the default. On a T4 it is far below the top."""
    top_clock: int = 1500
    clock_reasons: int = 0
    temperature: int = 40
    watts: float = 100.0
    mig: bool | None = None
    """None for a card without MIG. For a slice, give the `Gpu` a UUID that starts with `MIG-`."""
    virtualization: int = 0
    """1 is passthrough, and 2 a vGPU."""
    exclusive: bool = False
    """Exclusive-process mode, in which a second process gets no context."""
    mps: bool = False
    """Whether CUDA says that contexts go through MPS. NVML shows nothing of it."""

    def packed(self):
        return CConditions(
            *(self.reserved, self.idle_memory, self.context_memory, self.clock_reasons),
            *(round(each * 1e9) for each in (self.lag, self.own_gap, self.tick, self.stall)),
            *(self.utilization, self.clock, self.application_clock, self.top_clock),
            *(self.temperature, round(self.watts * 1000), self.virtualization),
            *(self.exclusive, self.mps, -1 if self.mig is None else self.mig),
            len(self.strangers),
            (_CStranger * _MAX_STRANGERS)(*(each.packed() for each in self.strangers)),
        )


@dataclass(frozen=True)
class Quirks:
    """Of NVML. With none, it acts as a recent driver does in a container."""

    lists_everyone: bool = False
    host_pids_in_lists: bool = False
    host_pids_in_samples: bool = False
    thread_ids: bool = False
    """The lists give the thread that made the context."""
    zero_memory: bool = False
    no_memory: bool = False
    """A listed process's memory is "not available"."""
    garbled_name: bool = False
    """The GPU's name is not UTF-8."""
    wide_entries: bool = False
    """Each entry of a list of processes is 8 bytes longer than the bindings expect."""
    unsupported: Sequence[str] = ()
    """Names of C functions, such as `nvmlDeviceGetMemoryInfo_v2`, or `EVERY_CALL`."""
    missing: Sequence[str] = ()
    """Likewise, for calls that the driver is too old to have."""

    def packed(self):
        return CQuirks(
            *(self.lists_everyone, self.host_pids_in_lists, self.host_pids_in_samples),
            *(self.thread_ids, self.zero_memory, self.no_memory),
            *(self.garbled_name, self.wide_entries),
            *(f",{','.join(names)},".encode() for names in (self.unsupported, self.missing)),
        )


DRIVERS = {
    "525": {
        "lists_everyone": True,
        "host_pids_in_lists": True,
        "host_pids_in_samples": True,
        "missing": ["nvmlDeviceGetCurrentClocksEventReasons"],
    },
    "550": {"host_pids_in_samples": True, "thread_ids": True, "zero_memory": True},
    "565": {"host_pids_in_samples": True, "thread_ids": True},
    "575": {"thread_ids": True},
    "580": {},
}
"""Arguments of `set_quirks` that make NVML act as these releases do in a container."""

T4_CLOCKS = {"application_clock": 585, "top_clock": 1590}
"""Arguments of `set_conditions`, as `WSL_DESKTOP` is."""
WSL_DESKTOP = {"strangers": [Stranger(23, "/Xwayland", "graphics")]}
WSL_DRIVER = {
    "no_memory": True,
    "garbled_name": True,
    "unsupported": ["nvmlDeviceGetProcessUtilization"],
}
"""Arguments of `set_quirks` for driver 555 under WSL2."""
