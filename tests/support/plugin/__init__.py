"""A workload, a device and a strategy from outside isotune, for `ISOTUNE_PLUGINS`."""

from isotune.schema import registry

registry.WORKLOADS["doubling"] = registry.WorkloadEntry(
    f"{__name__}.schema:Doubling", f"{__name__}.workload:DoublingAdapter", "Doubles a vector."
)
registry.DEVICES["adder"] = registry.DeviceEntry(f"{__name__}.device")
registry.STRATEGIES["backwards"] = registry.StrategyEntry(f"{__name__}.strategy")
