"""Real processes that use a GPU, whether the stand-in or a real one."""

import os
import subprocess

from isotune_runner.devices.cuda.use_detector import GpuUse

OPEN_CONTEXT = """
import ctypes
cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
"""


def open_context():
    exec(OPEN_CONTEXT, {})


def open_context_in_fork():
    if (child := os.fork()) == 0:
        try:
            open_context()
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def run(command):
    subprocess.run(command, check=True)


def touched_by(device, function, *arguments):
    with GpuUse(device) as use:
        function(*arguments)
        return use.touched()
