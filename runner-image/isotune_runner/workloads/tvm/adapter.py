"""The way into the `tvm` workload. Only `scheduling` imports TVM itself."""

import contextlib
import importlib.util
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition, Registration
from isotune.protocol.subcommands import ExportRequest, ExportResult, ModelExport
from isotune.schema.problems import ProblemSet
from isotune.schema.trial import Candidate
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import Unavailable
from isotune_runner.measure.executor import Executor, ExecutorContext
from isotune_runner.search.base import Strategy
from isotune_runner.workloads.adapter import WorkloadAdapter


class TvmAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> Executor:
        if context.definition.workload.chosen.finds_problems():
            from isotune_runner.workloads.tvm.model.executor import start

            return await start(context)
        from isotune_runner.workloads.tvm import executor

        return await executor.start(context)

    def load(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        with _needing_tvm("a tvm workload"):
            from isotune_runner.workloads.tvm import scheduling
        spec, problems = definition.workload.of(TvmWorkload), definition.problems
        if spec.model:
            with _needing_onnx():
                from isotune_runner.workloads.tvm.model.workload import ScheduledModel
            return ScheduledModel(spec, device)
        if problems:
            return scheduling.ScheduledProblems(spec, problems.problems, folder, device)
        return scheduling.load(spec, folder, device)

    def problems(self, workload: Any) -> ProblemSet:
        found: ProblemSet = workload.problem_set()
        return found

    def default(self, workload: Any, definition: Definition) -> tuple[Candidate, Sequence[str]]:
        return workload.default(), []

    def make_strategy(
        self, workload: Any, registration: Registration, seed: int, threads: int
    ) -> Strategy:
        from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary

        goal = registration.definition.objective.goal
        if registration.definition.workload.chosen.finds_problems():
            from isotune_runner.workloads.tvm.model.search import search_of_model

            return search_of_model(workload, seed, threads)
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

    def export_model(self, request: ModelExport) -> ExportResult:
        with _needing_onnx():
            from isotune_runner.workloads.tvm.model.export import export_model
        return export_model(request)


@contextlib.contextmanager
def _needing_onnx() -> Iterator[None]:
    with _needing_tvm("a model", "tvm,onnx"):
        importlib.import_module("isotune_runner.workloads.tvm.scheduling")  # It imports TVM leanly.
        yield
        if not importlib.util.find_spec("onnxruntime"):
            raise ModuleNotFoundError(name="onnxruntime")


@contextlib.contextmanager
def _needing_tvm(what: str, extras: str = "tvm") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"in isotune's folder, run: pip install '.[{extras}]'"
        raise Unavailable(f"{what} needs {error.name}; {advice}") from None
