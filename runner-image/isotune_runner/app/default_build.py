"""Builds a run's default configuration, and its baseline, as a builder would."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

from isotune.protocol.messages import Definition
from isotune.protocol.subcommands import BuildQuery, BuildReport
from isotune.schema.trial import Candidate, DeviceKind
from isotune_runner.build.program import Program
from isotune_runner.check.preparation import write_files
from isotune_runner.devices import backend
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.devices.cuda import limits
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.workloads.adapter import Catalog
from isotune_runner.workloads.kernel.configuration import Configuration
from isotune_runner.workloads.kernel.validation import cuda_kernels, numpy_names

_USUAL_ARCHITECTURE = "sm_90"


def build_default(query: BuildQuery) -> BuildReport:
    """Raises `WorkloadError` for a fault of the manifest or its files."""
    device = _device(query.definition.kind, query.architecture)
    definition, catalog = query.definition.on(device.public()), Catalog()
    with tempfile.TemporaryDirectory(prefix="isotune-") as temporary:
        write_files(definition.files, folder := Path(temporary, "files"))
        workload = catalog.load_workload(definition, folder, device)
        default, notes = catalog.default(workload, definition)
        candidates = {"the default configuration": default}
        if definition.workload.chosen.has_baseline():
            candidates["the baseline"] = default.model_copy(update={"baseline": True})
        if definition.workload.kernel:
            numpy_names.check(Configuration.of(definition, default.parameters), definition.files)
        for title, candidate in candidates.items():
            try:
                program = workload.build(candidate)
                notes = [*notes, *_check(program, definition, candidate, folder, device)]
            except CandidateError as error:
                where = f" for {device.architecture}" if device.architecture else ""
                message = str(error).replace(f"{folder}/", "")
                raise WorkloadError(
                    f"spec.workload.{definition.workload.kind}: {title} fails{where}: {message}"
                ) from None
    return BuildReport(device=device.public(), parameters=default.parameters, notes=[*notes])


def _device(kind: DeviceKind, architecture: str | None) -> DeviceInfo:
    if kind != "cuda":
        found = backend(kind).discover()
        # An OpenCL driver compiles only in a context. One on the host disturbs no GPU.
        chosen = next((each for each in found if each.on_host), found[0])
        return replace(chosen, cores=chosen.cores[:1])
    if architecture is None:
        with contextlib.suppress(Unavailable):
            return backend("cuda").discover()[0]
    return limits.typical_gpu(architecture or _USUAL_ARCHITECTURE)


def _check(
    program: Program, definition: Definition, candidate: Candidate, folder: Path, info: DeviceInfo
) -> list[str]:
    if info.kind != "cuda":
        _load(program, info)
    elif definition.workload.kernel:
        configuration = Configuration.of(definition, candidate.parameters)
        return cuda_kernels.check(program, configuration, definition.files, folder, info)
    return []


def _load(program: Program, info: DeviceInfo) -> None:
    """Loading compiles OpenCL, and finds each entry point. Nothing is launched."""
    names = {name for each in program.launches for name in each.arguments} - set(program.scalars)
    with contextlib.closing(backend(info.kind).open_device(info)) as device:
        device.load(program, {name: device.allocate(1) for name in names}).close()
