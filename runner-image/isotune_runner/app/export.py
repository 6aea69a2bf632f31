"""The subcommand `ship`. Each workload's code is imported only if it is needed."""

from pathlib import Path

from isotune.protocol.subcommands import ExportRequest, ExportResult
from isotune_runner.errors import Unavailable


def export_winner(request: ExportRequest) -> ExportResult:
    definition, folder = request.definition, Path(request.folder)
    if definition.workload.kernel:
        from isotune_runner.workloads.kernel import export as kernel

        return kernel.export_winner(definition, request.winner, folder)
    if definition.workload.command:
        from isotune_runner.workloads.command import export as command

        return command.export_winner(definition, request.winner)
    try:
        # Ahead of any import of TVM itself, which would bring PyTorch in.
        import isotune_runner.workloads.tvm.scheduling  # noqa: F401
        from isotune_runner.workloads.tvm.scheduling import export as schedules
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"exporting a tvm run needs {error.name}; in isotune's folder, run: "
            "pip install '.[tvm]'"
        ) from None
    return schedules.export_winner(request, folder)
