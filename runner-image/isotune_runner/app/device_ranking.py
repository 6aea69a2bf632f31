"""Orders GPUs by how little others use them."""

from collections.abc import Sequence

from isotune.protocol.subcommands import DiscoveredDevice

# Idle GPUs differ by some tens of MiB, and one more CUDA context takes more than this.
SIGNIFICANT_MEMORY = 256 * 2**20


def ranked(gpus: Sequence[DiscoveredDevice]) -> list[DiscoveredDevice]:
    """Best first. Equals keep the driver's order, which by default has the fastest first."""
    rest, order = list(gpus), []
    # "About equal" is not transitive, so this can't be a sort.
    while rest:
        order.append(best := _best(rest))
        rest.remove(best)
    return order


def _best(gpus: Sequence[DiscoveredDevice]) -> DiscoveredDevice:
    gpus = [each for each in gpus if not each.shared] or gpus
    idlest = min(each.utilization or 0 for each in gpus)
    gpus = [each for each in gpus if (each.utilization or 0) == idlest]
    emptiest = min(each.memory_used or 0 for each in gpus)
    gpus = [each for each in gpus if (each.memory_used or 0) - emptiest < SIGNIFICANT_MEMORY]
    return min(gpus, key=lambda each: each.processes or 0)
