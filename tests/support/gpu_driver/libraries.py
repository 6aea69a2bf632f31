"""Builds the stand-ins, and points a process at them."""

import os
import shlex
import subprocess
from pathlib import Path

from isotune_runner.build import nvrtc

_SOURCES = {
    "libcuda.so.1": (
        *("cuda.c", "cubin.c", "ptx.c", "tensor_map.c", "state.c"),
        *("twins.c", "hopper_twins.c", "triton_twins.c", "instruments.c"),
    ),
    "libnvidia-ml.so.1": ("nvml.c", "state.c"),
}
_FLAGS = ("-shared", "-fPIC", "-O2", "-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Wextra")


def build(folder):
    """Puts both libraries in `folder`, readable by any user, and returns it."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    compiler = shlex.split(os.environ.get("CC") or "cc")
    for library, sources in _SOURCES.items():
        subprocess.run(
            [
                *compiler,
                *_FLAGS,
                # NVIDIA's own cuda.h makes the compiler check signatures and constants.
                *(f"-I{each}" for each in nvrtc.header_folders()),
                f"-Wl,-soname,{library},-Bsymbolic",
                *(str(Path(__file__).with_name(source)) for source in sources),
                *("-lm", "-o", str(folder / library)),
            ],
            check=True,
        )
        (folder / library).chmod(0o755)
    return folder


def environment(folder, state):
    """Variables for a new process. The paths are as it sees them, and are not looked at here."""
    return {"LD_LIBRARY_PATH": str(folder), "STANDIN_GPU_STATE": str(state)}
