"""The interface of a device.

A back end is a module with `discover() -> list[DeviceInfo]`, best first, and
`open_device(info) -> OpenDevice`. `discover` opens no context, and raises `Unavailable` rather than
return nothing. Faults of a program are raised as `CandidateError`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from isotune.schema.registry import DEVICES, DeviceEntry, DeviceKind
from isotune.schema.trial import Device
from isotune_runner.build.program import Program


@dataclass(frozen=True)
class DeviceInfo:
    """All that a builder may know of a device, and all that a worker needs to open it."""

    kind: DeviceKind
    id: str
    """Unique on this machine, and the same in every process: a GPU's UUID where it has one."""
    model: str
    on_host: bool = False
    """Whether it computes on the host's cores, as `cpu` and PoCL do."""
    cores: tuple[int, ...] = ()
    """The cores of a device on the host. The runner chooses them after `discover`."""
    architecture: str = ""
    """What CUDA source is compiled for, such as `sm_86` or `sm_90a`."""
    max_threads_per_block: int = 0
    max_shared_memory_per_block: int = 0
    """In bytes, with what a CUDA kernel may opt in to."""
    warp_size: int = 1
    supports_float16: bool = True
    driver: str = ""
    """The driver's version, where there is a driver and it tells."""
    cuda_version: int = 0
    """The latest that the driver supports. 12040 is CUDA 12.4."""
    multiprocessors: int = 0
    top_clock: int = 0
    """The clock at which a GPU is rated, in MHz."""
    exclusive: bool = False
    """Whether the driver gives a context to only one process at a time."""
    mps: bool = False
    """Whether CUDA says that contexts would be shared through MPS."""

    @property
    def traits(self) -> DeviceEntry:
        return DEVICES[self.kind]

    def public(self) -> Device:
        return Device(
            id=self.id,
            kind=self.kind,
            model=self.model,
            driver=self.driver or None,
            architecture=self.architecture or None,
            sm_count=self.multiprocessors or None,
            max_shared_memory=self.max_shared_memory_per_block if self.architecture else None,
        )


class Buffer(Protocol):
    """Memory on the device. Offsets are in bytes."""

    def write(self, source: NDArray[Any], offset: int = 0) -> None: ...

    def read(self, destination: NDArray[Any], offset: int = 0) -> None: ...

    def close(self) -> None: ...


class Executable(Protocol):
    """A program, loaded and bound to its buffers."""

    host_seconds: float
    """For up to so long of the last `run`'s time, the device may have waited for the host."""

    def run(self, repeats: int) -> float:
        """Runs all launches `repeats` times and waits. Returns the device's seconds for it all."""

    def close(self) -> None: ...


class OpenDevice(Protocol):
    """An open device. Only a worker process has one."""

    def allocate(self, size: int, ahead: int = 0) -> Buffer:
        """Negative offsets reach `ahead` more bytes, a multiple of 4096, before its start."""

    def load(self, program: Program, buffers: Mapping[str, Buffer]) -> Executable:
        """`buffers` holds every name that the launches use, scratch included, but no scalar."""

    def tick(self) -> float:
        """The step, in seconds, in which the device's timer counts."""

    def flush_cache(self) -> None:
        """Evicts every buffer from the device's caches, so that the next run starts cold."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class SpinBinary:
    """Holds `isotune_spin(out, length)`, whose time is known without the device's timer."""

    binary: bytes
    has_clock: bool = True
    """Whether `length` is in nanoseconds on another clock. Otherwise it counts steps."""


class Backend(Protocol):
    """A module that drives one kind of device."""

    def discover(self) -> list[DeviceInfo]:
        """Starts the driver, which does not survive a fork: call it in a process of its own."""

    def preload(self) -> None:
        """Does, in the workers' parent, what each new worker would otherwise do for itself."""

    def open_device(self, info: DeviceInfo) -> OpenDevice:
        """Gives this process over to the device, so call it once, and use it from one thread."""

    def build_target(self, architecture: str | None) -> DeviceInfo:
        """The device for which `isotune validate --build` builds. It need not be present."""

    def spin_kernel(self, info: DeviceInfo) -> SpinBinary:
        """The kernel with which `isotune doctor` checks the timer and the guard."""
