"""Runs the model in this folder, exactly as isotune checked and timed it.

    from model import Model
    outputs = Model()(**inputs)    # NumPy arrays, by their names in the ONNX file

It needs NumPy, and for a GPU cuda-bindings or pyopencl. Calls from several threads take turns.
An input that is used as an index must be in range. Indices that the model computes are not checked.
"""

import ctypes
import json
import math
import runpy
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

_ALIGNMENT = 128


class Model:
    def __init__(self, folder: Path | str = Path(__file__).parent) -> None:
        folder, self._lock = Path(folder), threading.Lock()
        self._plan = plan = json.loads((folder / "model.json").read_text())
        kind: Any = {"cpu": _Cpu, "cuda": _Cuda, "opencl": _OpenCl}[plan["device"]]
        self._device = device = kind(folder / plan["binary"], plan)
        self._buffers = {name: device.allocate(size) for name, size in plan["sizes"].items()}
        with np.load(folder / "weights.npz") as weights:
            for name, values in weights.items():
                device.write(self._buffers[name], values)
        self._launches = [
            device.bind(each, [self._buffers[name] for name in each["arguments"]])
            for each in plan["launches"]
        ]

    def __call__(self, /, **inputs: Any) -> dict[str, Any]:
        if inputs.keys() != self._plan["inputs"].keys():
            raise TypeError(f"the model takes {[*self._plan['inputs']]}, not {[*inputs]}")
        arrays, outputs = {name: self._checked(name, each) for name, each in inputs.items()}, {}
        with self._lock:
            for name, each in self._plan["inputs"].items():
                self._device.write(self._buffers[each["buffer"]], arrays[name])
            for launch in self._launches:
                launch()
            for name, each in self._plan["outputs"].items():
                outputs[name] = np.empty(each["shape"], each["dtype"])
                self._device.read(self._buffers[each["buffer"]], outputs[name])
        return outputs

    def _checked(self, name: str, values: Any) -> Any:
        given, wanted = np.asarray(values, order="C"), self._plan["inputs"][name]
        if [*given.shape] != wanted["shape"] or given.dtype != np.dtype(wanted["dtype"]):
            found = f"{given.dtype} {[*given.shape]}"
            raise ValueError(f"{name} must be {wanted['dtype']} {wanted['shape']}, not {found}")
        if name in self._plan["indexed"]:
            sizes = np.broadcast_to(self._plan["indexed"][name], given.shape)
            if (outside := (given < -sizes) | (given >= sizes)).any():
                index, size = given[outside][0], sizes[outside][0]
                raise IndexError(f"{name} holds {index}, but must be from {-size} to {size - 1}")
        return given


class _Cpu:
    def __init__(self, binary: Path, plan: dict[str, Any]) -> None:
        self._library = ctypes.CDLL(str(binary.absolute()))
        self._blocks: list[Any] = []

    def allocate(self, size: int) -> Any:
        self._blocks.append(block := np.empty(size + _ALIGNMENT, np.uint8))
        return ctypes.c_void_p(block.ctypes.data + -block.ctypes.data % _ALIGNMENT)

    def write(self, buffer: Any, values: Any) -> None:
        ctypes.memmove(buffer, values.ctypes.data, values.nbytes)

    def read(self, buffer: Any, values: Any) -> None:
        ctypes.memmove(values.ctypes.data, buffer, values.nbytes)

    def bind(self, launch: dict[str, Any], buffers: list[Any]) -> Callable[[], object]:
        return partial(self._library[launch["name"]], *buffers)


class _OpenCl:
    """On the device that pyopencl's PYOPENCL_CTX names, or else the first."""

    def __init__(self, binary: Path, plan: dict[str, Any]) -> None:
        import pyopencl

        self._cl, self._context = pyopencl, pyopencl.create_some_context(interactive=False)
        correction = runpy.run_path(str(binary.with_name("pocl_cpu_name.py")))
        correction["correct_cpu_name"](self._context.devices[0])
        self._queue = pyopencl.CommandQueue(self._context)
        self._program = pyopencl.Program(self._context, binary.read_text()).build(plan["options"])

    def allocate(self, size: int) -> Any:
        return self._cl.Buffer(self._context, self._cl.mem_flags.READ_WRITE, size)

    def write(self, buffer: Any, values: Any) -> None:
        self._cl.enqueue_copy(self._queue, buffer, values)

    def read(self, buffer: Any, values: Any) -> None:
        self._cl.enqueue_copy(self._queue, values, buffer)

    def bind(self, launch: dict[str, Any], buffers: list[Any]) -> Callable[[], object]:
        (kernel := self._cl.Kernel(self._program, launch["name"])).set_args(*buffers)
        threads = [*map(math.prod, zip(launch["grid"], launch["block"], strict=True))]
        return partial(
            self._cl.enqueue_nd_range_kernel, self._queue, kernel, threads, launch["block"]
        )


class _Cuda:
    """On the first GPU that CUDA_VISIBLE_DEVICES shows."""

    def __init__(self, binary: Path, plan: dict[str, Any]) -> None:
        from cuda.bindings import driver

        self._driver = driver
        self._call("cuInit", 0)
        self._context = self._call("cuDevicePrimaryCtxRetain", self._call("cuDeviceGet", 0))
        self._call("cuCtxSetCurrent", self._context)
        self._module = self._call("cuModuleLoadData", binary.read_bytes())

    def _call(self, name: str, *arguments: object) -> Any:
        status, *values = getattr(self._driver, name)(*arguments)
        if status != 0:
            raise RuntimeError(f"{name} failed with {status.name}")
        return values[0] if values else None

    def allocate(self, size: int) -> Any:
        return int(self._call("cuMemAlloc", size))

    def write(self, buffer: Any, values: Any) -> None:
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuMemcpyHtoD", buffer, values.ctypes.data, values.nbytes)

    def read(self, buffer: Any, values: Any) -> None:
        self._call("cuMemcpyDtoH", values.ctypes.data, buffer, values.nbytes)

    def bind(self, launch: dict[str, Any], buffers: list[Any]) -> Callable[[], object]:
        kernel = self._call("cuModuleGetFunction", self._module, launch["name"].encode())
        if shared := launch["sharedMemory"]:
            limit = (
                self._driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            )
            self._call("cuFuncSetAttribute", kernel, limit, shared)
        arguments = tuple(buffers), (ctypes.c_void_p,) * len(buffers)
        geometry = *launch["grid"], *launch["block"], shared
        return partial(self._call, "cuLaunchKernel", kernel, *geometry, 0, arguments, 0)
