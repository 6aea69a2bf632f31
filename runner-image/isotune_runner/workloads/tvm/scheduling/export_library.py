"""A scheduled function as a library that stock TVM loads, with the repairs that a run makes."""

import os
import platform
from pathlib import Path
from typing import Any

import tvm
from tvm import tirx
from tvm.target import Target
from tvm.tirx.build import split_host_device_mods, tir_to_runtime

from isotune.protocol.subcommands import ExportResult
from isotune_runner.workloads.exported_launches import described
from isotune_runner.workloads.tvm.scheduling import cuda_source, gpu_lowering, launches, stale_loads
from isotune_runner.workloads.tvm.scheduling.computation import parameters_of
from isotune_runner.workloads.tvm.scheduling.messages import summarize

_SOURCES = {"cuda": "kernels.cu", "opencl": "kernels.cl"}
_FAST_MATH = {"cuda": "--use_fast_math", "opencl": "-cl-fast-relaxed-math"}


def write(function: Any, target: Any, fast_math: bool, folder: Path) -> ExportResult:
    function, kind = function.with_attr("global_symbol", "main"), target.kind.name
    if kind == "llvm":
        return _link(tirx.build(function, target), str(target.attrs["mtriple"]), folder)
    built, host = _build_for_gpu(function, target)
    (folder / _SOURCES[kind]).write_text(built.imports[0].inspect_source(), encoding="utf-8")
    calls, scratch = launches.read(host, [each.name for each in parameters_of(function)])
    linked = _link(built, platform.machine(), folder)
    by_hand = ExportResult(
        details={
            "file": _SOURCES[kind],
            "compilerOptions": [_FAST_MATH[kind]] if fast_math else [],
            "launches": described(calls),
            "scratch": {**scratch},
        }
    )
    return ExportResult(details=linked.details | by_hand.details, notes=linked.notes)


def _build_for_gpu(function: Any, target: Any) -> tuple[Any, Any]:
    """As `tirx.build` does. Also returns the host function, while its launches can be read."""
    # The library holds source. Otherwise TVM would compile it for whatever GPU is here.
    os.environ["TVM_COMPILE_FORCE_FALLBACK"] = "1"
    tvm.register_global_func(
        "tvm_callback_cuda_postproc", lambda source, _: cuda_source.repair(source), override=True
    )
    readable, lowered = gpu_lowering.lower(function, "main", target, {})
    host, devices = split_host_device_mods(lowered)
    _, finish_host, finish_kernels = tirx.get_tir_pipeline("s_tir")
    kernels = {device: finish_kernels()(module) for device, module in devices.items()}
    if target.kind.name == "cuda":
        kernels = {device: stale_loads.prevent(module) for device, module in kernels.items()}
    return tir_to_runtime(finish_host()(host), kernels, Target("llvm")), readable


def _link(built: Any, triple: str, folder: Path) -> ExportResult:
    """An archive of objects stands in where this machine can't link. TVM links it on loading."""
    why = f"the run's processor is {triple}"
    if triple.partition("-")[0] == platform.machine():
        try:
            built.export_library(str(folder / "library.so"))
            return ExportResult(details={"library": "library.so"})
        except (RuntimeError, OSError, ValueError) as error:
            (folder / "library.so").unlink(missing_ok=True)
            why = f"linking failed here: {summarize(error)}"
    built.export_library(str(folder / "library.tar"))
    note = f"library.tar is not linked, since {why}. TVM links it on loading, with a C++ compiler"
    return ExportResult(details={"library": "library.tar"}, notes=[note])
