"""A scheduled function as a shared library that needs nothing of TVM to run."""

import functools
import tempfile
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import tvm
from tvm import tirx
from tvm_ffi import libinfo

from isotune_runner.build.cc import compile_library, compile_object, link_library
from isotune_runner.build.program import Launch, Program
from isotune_runner.workloads.tvm.scheduling.computation import Computation, TensorParameter

_RUNTIME = resources.files(__package__).joinpath("cpu_runtime.h").read_bytes()

_ENTRY = """
Function __tvm_ffi_{symbol};

void {kernel}({pointers}) {{
  DLTensor tensors[] = {{
    {tensors}
  }};
  call_tvm(__tvm_ffi_{symbol}, tensors, {count});
}}
"""


def build(computation: Computation, function: Any, target: Any) -> Program:
    return build_all([(computation, function)], target)[0]


def build_all(scheduled: Sequence[tuple[Computation, Any]], target: Any) -> list[Program]:
    """A program for each function. All have one binary."""
    cores, functions, launches = int(target.attrs["num-cores"]), {}, []
    entries = '#include "cpu_runtime.h"\n'
    for number, (computation, function) in enumerate(scheduled):
        kernel, symbol = f"{computation.name}_kernel", f"function{number}"
        functions[symbol] = function.with_attr("global_symbol", symbol)
        entries += _entry(kernel, symbol, computation.parameters)
        launches.append(Launch(kernel, tuple(each.name for each in computation.parameters)))
    files = {"entry.o": _compiled(entries, cores), "schedule.o": _object(functions, target)}
    library = compile_library(files, ["-fopenmp", "-ldl"]) if cores > 1 else link_library(files)
    return [Program(library, (each,)) for each in launches]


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


def _object(functions: dict[str, Any], target: Any) -> bytes:
    # The checks are of arguments that we make ourselves, and would be timed with the kernel.
    with tvm.transform.PassContext(config={"tirx.disable_assert": True}):
        module = tirx.build(tvm.IRModule(functions), target)
    with tempfile.TemporaryDirectory(prefix="isotune-tvm-") as folder:
        path = Path(folder, "schedule.o")
        module.write_to_file(str(path), "o")
        return path.read_bytes()


def _entry(kernel: str, symbol: str, parameters: tuple[TensorParameter, ...]) -> str:
    return _ENTRY.format(
        kernel=kernel,
        symbol=symbol,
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
