"""A run's whole model, rebuilt for the run's own device from its schedules and the model's file."""

import hashlib
import json
import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from tvm.s_tir import meta_schedule as ms

from isotune.protocol.subcommands import ExportResult, ModelExport
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.build.program import Program
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.opencl import pocl_cpu_name
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.workloads.exported_launches import described
from isotune_runner.workloads.tvm.model import indices, onnx_file
from isotune_runner.workloads.tvm.model.workload import ScheduledModel
from isotune_runner.workloads.tvm.scheduling import recipes
from isotune_runner.workloads.tvm.scheduling.computation import TensorParameter
from isotune_runner.workloads.tvm.scheduling.export import commit_record

_HERE = Path(__file__).parent
_SUFFIXES = {"cpu": "so", "cuda": "cubin", "opencl": "cl"}
# MetaSchedule takes 1e10 for a failure.
_UNTIMED = 1e9
_APPLY = '''"""Compiles with stock TVM and this folder's database: python apply.py MODEL OUT.so"""

import sys
from pathlib import Path

import onnx
import tvm
from fusion import fused
from tvm import relax

SHAPES, PANEL = {shapes!r}, {panel}
TARGET = tvm.target.Target({target!r})


def scheduled(file):
    with TARGET:
        apply = relax.transform.MetaScheduleApplyDatabase(str(Path(__file__).parent), True)
        return apply(fused(onnx.load(file), SHAPES, PANEL))


if __name__ == "__main__":
    tvm.compile(scheduled(sys.argv[1]), TARGET).export_library(sys.argv[2])
'''


def export_model(request: ModelExport) -> ExportResult:
    model, folder = _load(request), Path(request.folder)
    names = [each.name for each in model.graph.subgraphs]
    chosen = {each.candidate.problem_number: each.candidate for each in request.winners}
    failed = [n for n, name in enumerate(names) if name in request.model.unscheduled]
    if any(names[n : n + 1] != [*each.problem.values()] for n, each in chosen.items()):
        raise _other_versions("it has other subgraphs")
    if request.format == "metaschedule":
        seconds = {each.candidate.problem_number: each.seconds for each in request.winners}
        database = ms.database.JSONDatabase(work_dir=str(folder))
        for number in range(len(names)):
            schedule = model.schedule(number, chosen.get(number), number in failed)
            module = model.of(number).space.module
            commit_record(database, module, schedule, seconds.get(number, _UNTIMED), model.target)
        shutil.copy(_HERE / "fusion.py", folder)
        target = json.loads(str(model.target))
        text = _APPLY.format(shapes=model.shapes, panel=model.panel, target=target)
        (folder / "apply.py").write_text(text, encoding="utf-8")
        return ExportResult(details={}, notes=["apply.py shows how stock TVM applies the database"])
    try:
        return _write_compiled(model, model.whole(chosen, failed), request.device.kind, folder)
    except CandidateError as error:
        raise _other_versions(str(error)) from None


def _load(request: ModelExport) -> ScheduledModel:
    spec = request.definition.workload.of(TvmWorkload)
    spec = spec.model_copy(update={"model": request.file or spec.model})
    if onnx_file.digest(spec) != request.model.digest:
        state = "is not the model that the run had" if onnx_file.files_of(spec) else "is missing"
        raise WorkloadError(f"{spec.model} {state}; name the run's model with --set model=FILE")
    _, target = recipes.origin(request.default)
    given = request.device
    device = DeviceInfo(
        given.kind,
        given.id,
        given.model,
        architecture=given.architecture or "",
        max_threads_per_block=int(target.attrs.get("max_threads_per_block", 0)),
        max_shared_memory_per_block=int(target.attrs.get("max_shared_memory_per_block", 0)),
        multiprocessors=given.sm_count or 0,
    )
    return ScheduledModel(spec, device, target)


def _write_compiled(
    model: ScheduledModel, program: Program, kind: str, folder: Path
) -> ExportResult:
    graph = model.graph
    sizes = {name: each.nbytes for name, each in graph.weights.items()} | {**program.scratch}
    for each in (*graph.inputs.values(), *graph.outputs.values()):
        sizes[each.name] = math.prod(each.shape) * np.dtype(each.dtype).itemsize
    ends: dict[str, Any] = {"inputs": _tensors(graph.inputs), "outputs": _tensors(graph.outputs)}
    # A process that has loaded a library gets the same one again for that path, even if replaced.
    binary = f"kernels-{hashlib.sha256(program.binary).hexdigest()[:8]}.{_SUFFIXES[kind]}"
    plan = {"device": kind, "binary": binary, "options": program.options, **ends}
    plan["indexed"] = indices.uses_of(str(model.spec.model), model.shapes).extents
    plan |= {"sizes": sizes, "launches": described(program.launches, geometry=kind != "cpu")}
    (folder / "model.json").write_text(json.dumps(plan, indent=1))
    (folder / binary).write_bytes(program.binary)
    np.savez(folder / "weights.npz", allow_pickle=False, **graph.weights)
    shutil.copy(_HERE / "exported/model.py", folder)
    if kind == "opencl":
        shutil.copy(pocl_cpu_name.__file__, folder)
    note = "to run it: from model import Model; outputs = Model()(**inputs)"
    return ExportResult(details={"target": json.loads(str(model.target)), **ends}, notes=[note])


def _tensors(named: dict[str, TensorParameter]) -> dict[str, object]:
    return {n: {"buffer": e.name, "dtype": e.dtype, "shape": [*e.shape]} for n, e in named.items()}


def _other_versions(said: str) -> Unavailable:
    return Unavailable(
        f"TVM can't rebuild the run's model here ({said}); install the versions that isotune "
        "show -o json gives under status.versions"
    )
