"""Whether a candidate has ever touched its GPU.

Polling NVML can't show that it hasn't: a program may come and go between two polls, or be listed
under another number. But no new program reaches an NVIDIA GPU without opening the driver's files,
and the kernel reports every such opening, however brief.
"""

import ctypes
import os
import select
from pathlib import Path
from typing import Self

from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import driver_library, nvml
from isotune_runner.processes import process_tree

_IN_OPEN = 0x20
# The other ways onto the GPU, which are installed beside libcuda.
_OTHER_LIBRARIES = ("libnvidia-opencl.so*", "libGLX_nvidia.so*", "libEGL_nvidia.so*")
# Any CUDA program opens this, even one that brings a libcuda of its own.
_UNIFIED_MEMORY = Path("/dev/nvidia-uvm")

_forks = 0


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork)


class GpuUse:
    """Covers this process, and every program that starts while it is open.

    So make it before the candidate runs: for a function, in the process that will call it.
    """

    def __init__(self, device: DeviceInfo) -> None:
        self._forks = _forks
        self._gpu = nvml.Gpu.of(device.id)  # First, since starting NVML opens those files.
        library = driver_library.locate()
        self._openings = _watch(library) if library else None

    def touched(self) -> bool | None:
        """None when it can't tell, as when some program opened the driver and has since ended."""
        if self._openings is None:
            return None
        if driver_library.has_context():
            return True
        # A fork has the library already, and needs to open nothing.
        if not (_has_events(self._openings) or driver_library.is_started() or _forks > self._forks):
            return False
        ours = {
            thread
            for pid in process_tree.members(os.getpid())
            for thread in process_tree.threads(pid)
        }
        listed = self._gpu.processes() if self._gpu else None
        return any(each.pid in ours for each in listed or ()) or None

    def close(self) -> None:
        if self._openings is not None:
            os.close(self._openings)
        self._openings = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _watch(library: Path) -> int | None:
    """A descriptor that becomes readable once anyone opens the driver. None if it might not."""
    libc = ctypes.CDLL(None)
    if (events := int(libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK))) < 0:
        return None
    others = [path for pattern in _OTHER_LIBRARIES for path in library.parent.glob(pattern)]
    paths = [path for path in (library, *others, _UNIFIED_MEMORY) if path.exists()]
    try:
        if all(libc.inotify_add_watch(events, bytes(path), _IN_OPEN) >= 0 for path in paths):
            # Some file systems accept a watch and report nothing, so try it. Then this raises.
            library.open("rb").close()
            os.read(events, 4096)
            return events
    except OSError:
        pass
    os.close(events)
    return None


def _has_events(descriptor: int) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(0))
