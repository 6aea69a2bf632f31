"""The way into the `command` workload."""

from pathlib import Path

from isotune.protocol.subcommands import ExportRequest, ExportResult
from isotune.schema.workloads.command import CommandWorkload
from isotune_runner.measure.executor import Executor, ExecutorContext
from isotune_runner.workloads.adapter import WorkloadAdapter
from isotune_runner.workloads.command.invocation import Template

# A program may empty the folder that it is given, so only the user can choose one.
_OWN_FOLDER = "{dir}"


class CommandAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> Executor:
        from isotune_runner.workloads.command import executor

        return await executor.start(context)

    def export(self, request: ExportRequest) -> ExportResult:
        """The winner's arguments and variables, as its first repeat had them."""
        definition = request.definition
        template = Template(definition.workload.of(CommandWorkload), {}, Path(), definition.seed)
        call = template.fill(request.winner, 0, Path(_OWN_FOLDER))
        needs_folder = any(_OWN_FOLDER in each for each in call.arguments)
        return ExportResult(
            details={"args": [*call.arguments], "env": {**call.environment}},
            notes=[f"replace {_OWN_FOLDER} in the arguments with an empty folder"] * needs_folder,
        )
