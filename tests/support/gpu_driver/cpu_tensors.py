"""Lets Triton's real driver and launcher take PyTorch's CPU tensors to the stand-in GPU.

It answers the few calls that they make to `torch.cuda`, which a CPU build of PyTorch can't.
"""

import ctypes
import os
import types

import torch
import triton
from triton.backends.nvidia.driver import CudaDriver

from tests.support.gpu_driver import triton_driver, users

_MAJOR, _MINOR = 75, 76


def _capability(_=None):
    found = [ctypes.c_int(), ctypes.c_int()]
    for value, attribute in zip(found, (_MAJOR, _MINOR), strict=True):
        ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute(ctypes.byref(value), attribute, 0)
    return tuple(each.value for each in found)


class Driver(triton_driver.Driver, CudaDriver):
    pass


os.environ["STANDIN_HOST_MEMORY"] = "1"
users.open_context()
torch.cuda.get_device_capability = _capability
torch.cuda.current_device = lambda: 0
torch.cuda.current_stream = lambda _=None: types.SimpleNamespace(cuda_stream=0)
triton.runtime.driver.set_active(Driver())
