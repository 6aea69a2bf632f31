"""Builds a run's default configuration, and its baseline, as a builder would."""

import contextlib
import tempfile
from pathlib import Path

from isotune.protocol.subcommands import BuildQuery, BuildReport
from isotune_runner.build.program import Program
from isotune_runner.check.preparation import write_files
from isotune_runner.devices import backend
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.workloads.adapter import adapter_for


def build_default(query: BuildQuery) -> BuildReport:
    """Raises `WorkloadError` for a fault of the manifest or its files."""
    device = backend(query.definition.kind).build_target(query.architecture)
    definition, adapter = query.definition.on(device.public()), adapter_for(query.definition)
    with tempfile.TemporaryDirectory(prefix="isotune-") as temporary:
        write_files(definition.files, folder := Path(temporary, "files"))
        workload = adapter.load_workload(definition, folder, device)
        default, notes = adapter.default(workload, definition)
        candidates = {"the default configuration": default}
        if definition.workload.chosen.has_baseline():
            candidates["the baseline"] = default.model_copy(update={"baseline": True})
        adapter.validate(definition, default)
        for title, candidate in candidates.items():
            try:
                program = workload.build(candidate)
                if device.architecture:  # The device may be absent.
                    more = adapter.validate_program(program, definition, candidate, folder, device)
                    notes = [*notes, *more]
                else:
                    _load(program, device)
            except CandidateError as error:
                where = f" for {device.architecture}" if device.architecture else ""
                message = str(error).replace(f"{folder}/", "")
                raise WorkloadError(
                    f"spec.workload.{definition.workload.kind}: {title} fails{where}: {message}"
                ) from None
    return BuildReport(device=device.public(), parameters=default.parameters, notes=[*notes])


def _load(program: Program, info: DeviceInfo) -> None:
    """Loading compiles OpenCL, and finds each entry point. Nothing is launched."""
    names = {name for each in program.launches for name in each.arguments} - set(program.scalars)
    with contextlib.closing(backend(info.kind).open_device(info)) as device:
        device.load(program, {name: device.allocate(1) for name in names}).close()
