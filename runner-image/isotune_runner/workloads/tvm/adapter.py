"""The way into the `tvm` workload. Only `scheduling` imports TVM itself."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition, Registration
from isotune.protocol.subcommands import ExportRequest, ExportResult
from isotune.schema.trial import Candidate
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.measure.executor import Executor, ExecutorContext
from isotune_runner.search.base import Strategy
from isotune_runner.workloads.adapter import WorkloadAdapter


class TvmAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> Executor:
        from isotune_runner.workloads.tvm import executor

        return await executor.start(context)

    def load(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        with _needing_tvm("a tvm workload"):
            from isotune_runner.workloads.tvm import scheduling
        spec, problems = definition.workload.of(TvmWorkload), definition.problems
        if problems:
            return scheduling.ScheduledProblems(spec, problems.problems, folder, device)
        return scheduling.load(spec, folder, device)

    def default(self, workload: Any, definition: Definition) -> tuple[Candidate, Sequence[str]]:
        return workload.default(), []

    def make_strategy(
        self, workload: Any, registration: Registration, seed: int, threads: int
    ) -> Strategy:
        from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary

        goal = registration.definition.objective.goal
        if registration.definition.problems:
            from isotune_runner.workloads.tvm.scheduling.transfer import search_of_problems

            return search_of_problems(workload, seed, threads, goal)
        return Evolutionary(workload, seed, threads, goal)

    def batch(self, definition: Definition) -> int:
        return 2

    def export(self, request: ExportRequest) -> ExportResult:
        with _needing_tvm("exporting a tvm run"):
            from isotune_runner.workloads.tvm.scheduling.export import export_winner
        return export_winner(request, Path(request.folder))


@contextlib.contextmanager
def _needing_tvm(what: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = "in isotune's folder, run: pip install '.[tvm]'"
        raise Unavailable(f"{what} needs {error.name}; {advice}") from None
