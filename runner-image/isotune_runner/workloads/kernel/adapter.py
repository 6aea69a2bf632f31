"""The way into the `kernel` workload."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition
from isotune.protocol.subcommands import ExportRequest, ExportResult
from isotune.schema.trial import Candidate
from isotune_runner.build.program import Program
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.measure.executor import Executor, ExecutorContext
from isotune_runner.workloads.adapter import WorkloadAdapter


class KernelAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> Executor:
        from isotune_runner.workloads.kernel import executor

        return await executor.start(context)

    def load(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        from isotune_runner.workloads.kernel import workload

        return workload.load(definition, folder, device)

    def validate(self, definition: Definition, default: Candidate) -> None:
        from isotune_runner.workloads.kernel.configuration import Configuration
        from isotune_runner.workloads.kernel.validation import numpy_names

        numpy_names.check(Configuration.of(definition, default.values), definition.files)

    def validate_program(
        self,
        program: Program,
        definition: Definition,
        candidate: Candidate,
        folder: Path,
        device: DeviceInfo,
    ) -> Sequence[str]:
        from isotune_runner.workloads.kernel.configuration import Configuration
        from isotune_runner.workloads.kernel.validation import cuda_kernels

        configuration = Configuration.of(definition, candidate.values)
        return cuda_kernels.check(program, configuration, definition.files, folder, device)

    def export(self, request: ExportRequest) -> ExportResult:
        from isotune_runner.workloads.kernel.export import export_winner

        return export_winner(request.definition, request.winner, Path(request.folder))
