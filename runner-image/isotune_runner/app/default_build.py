"""Builds a run's default configuration, and its baseline, as a builder would."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from isotune.host.temporary_folders import temporary_folder
from isotune.protocol.subcommands import BuildQuery, BuildReport
from isotune_runner.build.builders import too_slow
from isotune_runner.build.program import Program
from isotune_runner.check.preparation import PATIENCE_SECONDS, write_files
from isotune_runner.devices import backend
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.processes.channel import ProcessLost, TimedOut, UnexpectedError
from isotune_runner.processes.fork_server import CpuPlacement, fork_server
from isotune_runner.processes.parents import Parent, take_variables
from isotune_runner.workloads.adapter import adapter_for


class DefaultBuild:
    """Raises `WorkloadError` for a fault of the manifest or its files."""

    def __init__(self, query: BuildQuery, folder: Path) -> None:
        self._device = device = backend(query.definition.kind).build_target(query.architecture)
        self._definition = definition = query.definition.on(device.public())
        self._adapter, self._folder = adapter_for(definition), folder
        write_files(definition.files, folder)
        self._workload = self._adapter.load_workload(definition, folder, device)
        self._default, notes = self._adapter.default(self._workload, definition)
        self._notes = [*notes]
        self._adapter.validate(definition, self._default)

    def build(self, baseline: bool) -> BuildReport:
        """The report has the notes on all that has been built so far."""
        device, definition, folder = self._device, self._definition, self._folder
        candidate = self._default.model_copy(update={"baseline": baseline})
        try:
            program = self._workload.build(candidate)
            if device.architecture:  # The device may be absent.
                validate = self._adapter.validate_program
                self._notes += validate(program, definition, candidate, folder, device)
            else:
                _load(program, device)
        except CandidateError as error:
            where = f" for {device.architecture}" if device.architecture else ""
            message = str(error).replace(f"{folder}/", "")
            raise WorkloadError(
                f"spec.workload.{definition.workload.kind}: {_title(baseline)} fails{where}: "
                f"{message}"
            ) from None
        parameters = self._default.parameters
        return BuildReport(device=device.public(), parameters=parameters, notes=self._notes)


async def build_default(query: BuildQuery, parent: Parent) -> BuildReport:
    """In a child of `parent`, since a compiler may hang or crash."""
    workload = query.definition.workload
    with temporary_folder() as folder:
        async with fork_server(parent) as server:
            child = await server.fork(CpuPlacement(tuple(os.sched_getaffinity(0))))
            with _blaming(f"spec.workload.{workload.kind}: loading it", "took too long"):
                builder = await child.become(PATIENCE_SECONDS, _start, query, folder)
            for baseline in (False, True)[: 1 + workload.chosen.has_baseline()]:
                what = f"spec.workload.{workload.kind}: {_title(baseline)}"
                with _blaming(what, too_slow(query.timeout)):
                    report = await builder.call(query.timeout, DefaultBuild.build, baseline)
    return report


def _start(_: None, query: BuildQuery, folder: Path) -> DefaultBuild:
    take_variables({"TMPDIR": str(folder.parent)})  # If it is killed, it can't tidy up.
    return DefaultBuild(query, folder)


@contextlib.contextmanager
def _blaming(what: str, if_late: str) -> Iterator[None]:
    try:
        yield
    except TimedOut:
        raise WorkloadError(f"{what} {if_late}") from None
    except UnexpectedError as error:
        raise Unavailable(f"building failed unexpectedly: {str(error).splitlines()[-1]}") from None
    except ProcessLost as error:
        raise WorkloadError(f"{what} fails: the builder {error}") from None


def _title(baseline: bool) -> str:
    return "the baseline" if baseline else "the default configuration"


def _load(program: Program, info: DeviceInfo) -> None:
    """Loading compiles OpenCL, and finds each entry point. Nothing is launched."""
    names = {name for each in program.launches for name in each.arguments} - set(program.scalars)
    with contextlib.closing(backend(info.kind).open_device(info)) as device:
        device.load(program, {name: device.allocate(1) for name in names}).close()
