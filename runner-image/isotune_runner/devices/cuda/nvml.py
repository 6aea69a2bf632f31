"""What NVIDIA's management library knows of a GPU. Asking it makes no context.

Any call may be unsupported, by a card, a driver or a hypervisor, so any value may be None.
"""

import functools
import os
from dataclasses import dataclass
from typing import Any, Literal, Self

from isotune_runner.devices.cuda.nvml_processes import has_wide_entries, read_wide_entries

ProcessKind = Literal["compute", "graphics", "mps"]

_LISTS: dict[ProcessKind, str] = {
    "compute": "nvmlDeviceGetComputeRunningProcesses",
    "graphics": "nvmlDeviceGetGraphicsRunningProcesses",
    "mps": "nvmlDeviceGetMPSComputeRunningProcesses",
}
_VGPU_GUEST = 2
EXCLUSIVE_PROCESS = 3
"""The compute mode, as CUDA numbers it too."""
MPS_SERVER = "nvidia-cuda-mps-server"


@dataclass(frozen=True)
class GpuIdentity:
    id: str
    model: str = ""
    driver: str = ""


@dataclass(frozen=True)
class Process:
    pid: int
    """In a container it may be the host's number for the process, or that of one of its threads."""
    kind: ProcessKind
    memory: int | None


@dataclass(frozen=True)
class UtilizationSample:
    """A sample of one process's use of the GPU. Samples hide no container."""

    pid: int
    taken: float
    """In seconds since 1970."""
    utilization: int


@dataclass(frozen=True)
class Reading:
    utilization: int | None = None
    """In percent. It lags by up to a second."""
    memory_used: int | None = None
    """In bytes, without what the driver reserves, if it tells how much that is."""
    memory_total: int | None = None
    processes: tuple[Process, ...] | None = None
    """Recent drivers leave out those of other containers."""
    mig: bool | None = None
    """Whether it is a MIG slice, or is cut into them."""
    vgpu: bool | None = None
    mps_server: bool = False
    exclusive: bool = False
    """Whether it is in exclusive-process mode."""


class _NoLibrary:
    def __getattr__(self, name: str) -> None:
        return None


class Gpu:
    def __init__(self, nvml: Any, handle: Any) -> None:
        self._nvml, self._handle = nvml, handle

    @classmethod
    def of(cls, uuid: str) -> Self | None:
        """By a name such as `GPU-...`, as NVML's numbering need not be CUDA's.

        None where NVML is absent, as in a container without the `utility` driver capability, or
        does not know the GPU.
        """
        if (nvml := _start(os.getpid())) is None:
            return None
        try:
            return cls(nvml, nvml.nvmlDeviceGetHandleByUUID(uuid))
        except nvml.NVMLError:
            return None

    @classmethod
    def absent(cls) -> Self:
        """One of which nothing is known."""
        return cls(_NoLibrary(), None)

    @property
    def is_absent(self) -> bool:
        return self._handle is None

    def _call(self, name: str, *arguments: object) -> Any:
        call = getattr(self._nvml, name, None)  # Old bindings lack the newer names.
        try:
            return call(*arguments) if call else None
        # Driver 555 under WSL gives a name that is not UTF-8, and a process's may be any bytes.
        except (self._nvml.NVMLError, UnicodeDecodeError):
            return None

    def _ask(self, name: str, *arguments: object) -> Any:
        return self._call(name, self._handle, *arguments)

    def _number(self, name: str, *arguments: object) -> int | None:
        return None if (answer := self._ask(name, *arguments)) is None else int(answer)

    def model(self) -> str | None:
        return self._ask("nvmlDeviceGetName") or None

    def driver(self) -> str | None:
        return self._call("nvmlSystemGetDriverVersion") or None

    def utilization(self) -> int | None:
        rates = self._ask("nvmlDeviceGetUtilizationRates")
        return None if rates is None else int(rates.gpu)

    def memory_allocated(self) -> int | None:
        """None too where the driver can't tell its own reserve from what processes hold."""
        memory = self._ask("nvmlDeviceGetMemoryInfo", self._nvml.nvmlMemory_v2)
        # Not `used`, so that it doesn't matter whether a driver counts the reserve in it.
        return None if memory is None else max(int(memory.total - memory.free - memory.reserved), 0)

    def processes(self) -> tuple[Process, ...] | None:
        """None if compute processes can't be listed. It holds a driver lock for milliseconds."""
        found: dict[int, Process] = {}
        for kind, call in _LISTS.items():
            listed = read_wide_entries(call, self._handle) if self._is_wide else self._ask(call)
            if listed is None and kind == "compute":
                return None
            for each in listed or ():
                # Some drivers give zero for a size that they don't know.
                found.setdefault(each.pid, Process(each.pid, kind, each.usedGpuMemory or None))
        return tuple(found.values())

    @functools.cached_property
    def _is_wide(self) -> bool:
        return has_wide_entries(self.driver() or "")

    def process_name(self, pid: int) -> str | None:
        return self._call("nvmlSystemGetProcessName", pid) or None

    def activity(self, since: float) -> tuple[UtilizationSample, ...] | None:
        """The samples taken after `since`, in seconds since 1970, that show a process at work."""
        if self.is_absent:
            return None
        try:
            samples = self._nvml.nvmlDeviceGetProcessUtilization(self._handle, int(since * 1e6))
        except self._nvml.NVMLError as error:
            # The bindings raise even on success, if the driver needs no room for its answer.
            empty = (self._nvml.NVML_ERROR_NOT_FOUND, self._nvml.NVML_SUCCESS)
            return () if error.value in empty else None
        # Drivers pad the answer with zeros, and have given percentages in the millions.
        return tuple(
            UtilizationSample(each.pid, each.timeStamp / 1e6, each.smUtil)
            for each in samples
            if each.pid and 0 < each.smUtil <= 100 and each.timeStamp / 1e6 > since
        )

    def clock(self) -> int | None:
        """Of the multiprocessors, in MHz."""
        return self._number("nvmlDeviceGetClockInfo", self._nvml.NVML_CLOCK_SM)

    def top_clock(self) -> int | None:
        return self._number("nvmlDeviceGetMaxClockInfo", self._nvml.NVML_CLOCK_SM)

    def clock_reasons(self) -> int | None:
        """A bit for each reason why the clocks are lower than they could be."""
        reasons = self._number("nvmlDeviceGetCurrentClocksEventReasons")
        if reasons is None:
            return self._number("nvmlDeviceGetCurrentClocksThrottleReasons")
        return reasons

    def celsius(self) -> int | None:
        return self._number("nvmlDeviceGetTemperature", self._nvml.NVML_TEMPERATURE_GPU)

    def watts(self) -> float | None:
        milliwatts = self._number("nvmlDeviceGetPowerUsage")
        return None if milliwatts is None else milliwatts / 1000

    def millijoules(self) -> int | None:
        """Since the driver was loaded. It moves every 10 to 100 ms."""
        return self._number("nvmlDeviceGetTotalEnergyConsumption")

    def mig(self) -> bool | None:
        is_slice = self._ask("nvmlDeviceIsMigDeviceHandle")
        if is_slice is not None and is_slice.value:
            return True
        if (modes := self._ask("nvmlDeviceGetMigMode")) is not None:
            return bool(modes[0])
        # A card without MIG refuses the second question.
        return None if is_slice is None else False

    def vgpu(self) -> bool | None:
        mode = self._number("nvmlDeviceGetVirtualizationMode")
        return None if mode is None else mode == _VGPU_GUEST

    def has_mps_server(self) -> bool:
        """It is listed even while it has no client."""
        names = (self.process_name(each.pid) or "" for each in self.processes() or ())
        return any(name.partition(" ")[0].endswith(MPS_SERVER) for name in names)

    def read(self) -> Reading:
        memory, used = self._ask("nvmlDeviceGetMemoryInfo"), self.memory_allocated()
        if used is None and memory is not None:
            used = int(memory.used)
        total = None if memory is None else int(memory.total)
        exclusive = self._number("nvmlDeviceGetComputeMode") == EXCLUSIVE_PROCESS
        sharing = self.mig(), self.vgpu(), self.has_mps_server(), exclusive
        return Reading(self.utilization(), used, total, self.processes(), *sharing)


def read(uuid: str) -> Reading:
    """Every value is None where NVML is absent or does not know the GPU."""
    gpu = Gpu.of(uuid)
    return gpu.read() if gpu else Reading()


def identify(uuid: str) -> GpuIdentity:
    """Looks a GPU up by its bare UUID."""
    # CUDA gives sixteen bytes, and does not say whether they name a whole GPU or a slice.
    for name in (f"GPU-{uuid}", f"MIG-{uuid}"):
        if gpu := Gpu.of(name):
            return GpuIdentity(name, gpu.model() or "", gpu.driver() or "")
    return GpuIdentity(f"GPU-{uuid}")


@functools.cache
def _start(_pid: int) -> Any:
    """Once in each process, since starting takes up to seconds on an idle GPU."""
    try:
        import pynvml
    except ImportError:
        return None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml
