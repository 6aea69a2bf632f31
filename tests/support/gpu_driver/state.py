"""The file through which all processes see one set of stand-in GPUs. state.h has its layout."""

import ctypes
import fcntl
import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

from tests.support.gpu_driver.settings import CConditions, Conditions, CQuirks, Quirks

MODEL = "isotune stand-in GPU"
_MAX_GPUS = 8
_MAX_CONTEXTS = 1024


@dataclass(frozen=True)
class Gpu:
    uuid: str
    model: str = MODEL
    capability: tuple[int, int] = (9, 0)
    memory: int = 2**30
    conditions: Conditions = field(default_factory=Conditions)
    multiprocessors: int = 4
    shared_memory: int = 0
    """The most that a block may opt in to. If 0, what is usual for its capability."""

    @classmethod
    def numbered(cls, index, **settings):
        return cls(f"GPU-00000000-0000-4000-8000-{index:012d}", **settings)


DEFAULT_GPUS = (Gpu.numbered(0), Gpu.numbered(1))


@dataclass(frozen=True)
class Context:
    pid: int
    """In its own namespace."""
    host: str
    """In a container, the pod's name."""
    live: bool
    memory: int
    """Bytes allocated now, or when its process died."""
    launches: int
    """Without those of isotune's own kernels."""
    held_launches: int
    """How many of them were queued behind the holding kernel."""
    flushes: int
    """Memsets that were at least as large as the L2."""


@dataclass(frozen=True)
class GpuState:
    uuid: str
    model: str
    contexts: tuple[Context, ...]
    """Every context that was ever opened, oldest first."""
    initializations: int
    """How many processes have called cuInit while they could see this GPU."""
    refusals: int
    """How many calls broke a rule."""
    last_refusal: str

    @property
    def live_contexts(self):
        return tuple(context for context in self.contexts if context.live)

    @property
    def memory_used(self):
        return sum(context.memory for context in self.live_contexts)

    @property
    def launches(self):
        return sum(context.launches for context in self.contexts)


class _Context(ctypes.Structure):
    _fields_ = (
        ("pid", ctypes.c_uint64),
        ("memory", ctypes.c_uint64),
        ("launches", ctypes.c_uint64),
        ("host", ctypes.c_char * 72),
        ("thread", ctypes.c_uint64),
        ("held_launches", ctypes.c_uint64),
        ("flushes", ctypes.c_uint64),
        ("active_at", ctypes.c_uint64),
    )


class _Gpu(ctypes.Structure):
    _fields_ = (
        ("uuid", ctypes.c_char * 48),
        ("model", ctypes.c_char * 96),
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("multiprocessors", ctypes.c_uint32),
        ("shared_memory", ctypes.c_uint32),
        ("memory", ctypes.c_uint64),
        ("conditions", CConditions),
        ("initializations", ctypes.c_uint64),
        ("refusals", ctypes.c_uint64),
        ("last_refusal", ctypes.c_char * 256),
        ("context_count", ctypes.c_uint64),
        ("contexts", _Context * _MAX_CONTEXTS),
    )


class _State(ctypes.Structure):
    _fields_ = (
        ("driver_version", ctypes.c_char * 32),
        ("cuda_version", ctypes.c_uint32),
        ("gpu_count", ctypes.c_uint32),
        ("quirks", CQuirks),
        ("gpus", _Gpu * _MAX_GPUS),
    )


def create_state(path, gpus=DEFAULT_GPUS, *, driver_version="580.0.0-stand-in", cuda_version=13000):
    """Writes a state that any user may map, and returns its path.

    `gpus` is a count, or a sequence of `Gpu` or of UUIDs.
    """
    if isinstance(gpus, int):
        gpus = [Gpu.numbered(index) for index in range(gpus)]
    state = _State(driver_version.encode(), cuda_version, len(gpus))
    for index, given in enumerate(gpus):
        gpu = Gpu(given) if isinstance(given, str) else given
        state.gpus[index] = _Gpu(
            gpu.uuid.encode(),
            gpu.model.encode(),
            *gpu.capability,
            gpu.multiprocessors,
            gpu.shared_memory,
            gpu.memory,
            gpu.conditions.packed(),
        )
    path = Path(path)
    path.write_bytes(bytes(state))
    path.chmod(0o666)
    return path


def set_conditions(path, index=0, **conditions):
    """Replaces one GPU's `Conditions`, at once for every process. Those left out are reset."""
    offset = _State.gpus.offset + index * ctypes.sizeof(_Gpu) + _Gpu.conditions.offset
    _overwrite(path, offset, Conditions(**conditions).packed())


def set_quirks(path, **quirks):
    """Replaces the driver's `Quirks`, likewise."""
    _overwrite(path, _State.quirks.offset, Quirks(**quirks).packed())


def _overwrite(path, offset, structure):
    with Path(path).open("r+b") as file:
        os.pwrite(file.fileno(), bytes(structure), offset)


def read_state(path):
    """A `GpuState` for each GPU, in the order of `create_state`."""
    with Path(path).open("rb") as file:
        state = _State.from_buffer_copy(file.read())
        return [
            GpuState(
                gpu.uuid.decode(),
                gpu.model.decode(),
                tuple(
                    Context(
                        each.pid,
                        each.host.decode(),
                        _is_locked(file, ctypes.addressof(each) - ctypes.addressof(state)),
                        each.memory,
                        each.launches,
                        each.held_launches,
                        each.flushes,
                    )
                    for each in gpu.contexts[: gpu.context_count]
                ),
                gpu.initializations,
                gpu.refusals,
                gpu.last_refusal.decode(),
            )
            for gpu in state.gpus[: state.gpu_count]
        ]


def _is_locked(file, offset):
    flock = struct.Struct("hhqqi4x")
    question = flock.pack(fcntl.F_WRLCK, os.SEEK_SET, offset, 1, 0)
    return flock.unpack(fcntl.fcntl(file, fcntl.F_OFD_GETLK, question))[0] != fcntl.F_UNLCK
