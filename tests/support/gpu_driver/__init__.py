"""Stand-ins for libcuda.so.1 and libnvidia-ml.so.1, which the real Python bindings load.

They check what a driver checks, and more. They can't run GPU code: a launch runs the host twin
of that name in twins.c. Their timings are the host's, and say nothing of any GPU.
"""

from tests.support.gpu_driver.libraries import build, environment
from tests.support.gpu_driver.settings import (
    DRIVERS,
    EVERY_CALL,
    T4_CLOCKS,
    WSL_DESKTOP,
    WSL_DRIVER,
    Conditions,
    Stranger,
)
from tests.support.gpu_driver.state import (
    DEFAULT_GPUS,
    MODEL,
    Context,
    Gpu,
    GpuState,
    create_state,
    read_state,
    set_conditions,
    set_quirks,
)

__all__ = [
    "DEFAULT_GPUS",
    "DRIVERS",
    "EVERY_CALL",
    "MODEL",
    "T4_CLOCKS",
    "WSL_DESKTOP",
    "WSL_DRIVER",
    "Conditions",
    "Context",
    "Gpu",
    "GpuState",
    "Stranger",
    "build",
    "create_state",
    "environment",
    "read_state",
    "set_conditions",
    "set_quirks",
]
