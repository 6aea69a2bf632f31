"""The verb `ship`. Each workload's code is imported only if it is needed."""

from pathlib import Path

from isotune.protocol.subcommands import Shipment, Shipped
from isotune_runner.errors import Unavailable


def ship(shipment: Shipment) -> Shipped:
    definition, folder = shipment.definition, Path(shipment.folder)
    if definition.workload.kernel:
        from isotune_runner.workloads.kernel import export as kernel

        return kernel.ship(definition, shipment.winner, folder)
    if definition.workload.command:
        from isotune_runner.workloads.command import export as command

        return command.ship(definition, shipment.winner)
    try:
        # Ahead of any import of TVM itself, which would bring PyTorch in.
        import isotune_runner.workloads.tvm.scheduling  # noqa: F401
        from isotune_runner.workloads.tvm.scheduling import export as schedules
    except ModuleNotFoundError as error:
        raise Unavailable(
            f"exporting a tvm run needs {error.name}; in isotune's folder, run: "
            "pip install '.[tvm]'"
        ) from None
    return schedules.ship(shipment, folder)
