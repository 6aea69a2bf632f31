"""A scheduled function as a shared library that needs nothing of TVM to run."""

import functools
import tempfile
from importlib import resources
from pathlib import Path
from typing import Any

import tvm
from tvm import tirx
from tvm_ffi import libinfo

from isotune_runner.build.cc import compile_library, compile_object
from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.tvm.scheduling.computation import Computation, TensorParameter

_RUNTIME = resources.files(__package__).joinpath("cpu_runtime.h").read_bytes()

_ENTRY = """#include "cpu_runtime.h"

void {kernel}({pointers}) {{
  DLTensor tensors[] = {{
    {tensors}
  }};
  call_tvm(tensors, {count});
}}
"""


def build(computation: Computation, function: Any, target: Any) -> Program:
    kernel = f"{computation.name}_kernel"
    cores = int(target.attrs["num-cores"])
    files = {
        "entry.o": _compiled(_entry(kernel, computation.parameters), cores),
        "schedule.o": _object(function, target),
    }
    launch = Launch(kernel, tuple(each.name for each in computation.parameters))
    return Program(compile_library(files, ["-fopenmp", "-ldl"] if cores > 1 else []), (launch,))


@functools.cache
def _compiled(entry: str, cores: int) -> bytes:
    """All of a run's candidates have the same entry."""
    options = [
        f"-DCORES={cores}",
        f"-I{libinfo.find_include_path()}",
        f"-I{libinfo.find_dlpack_include_path()}",
        *(["-fopenmp"] if cores > 1 else []),
    ]
    files = {"entry.c": entry.encode(), "cpu_runtime.h": _RUNTIME}
    return compile_object(files, options, "entry.c")


def _object(function: Any, target: Any) -> bytes:
    # The checks are of arguments that we make ourselves, and would be timed with the kernel.
    with tvm.transform.PassContext(config={"tirx.disable_assert": True}):
        module = tirx.build(function.with_attr("global_symbol", "main"), target)
    with tempfile.TemporaryDirectory(prefix="isotune-tvm-") as folder:
        path = Path(folder, "schedule.o")
        module.write_to_file(str(path), "o")
        return path.read_bytes()


def _entry(kernel: str, parameters: tuple[TensorParameter, ...]) -> str:
    return _ENTRY.format(
        kernel=kernel,
        pointers=", ".join(f"void *p{index}" for index in range(len(parameters))),
        tensors=",\n    ".join(_tensor(f"p{index}", each) for index, each in enumerate(parameters)),
        count=len(parameters),
    )


def _tensor(pointer: str, parameter: TensorParameter) -> str:
    dtype = tvm.DataType(parameter.dtype)
    extents = ", ".join(map(str, parameter.shape)) or "1"
    return (
        f"{{.data = {pointer}, .device = {{kDLCPU, 0}}, .ndim = {len(parameter.shape)}, "
        f".dtype = {{{int(dtype.type_code)}, {dtype.bits}, 1}}, .shape = (int64_t[]){{{extents}}}}}"
    )
