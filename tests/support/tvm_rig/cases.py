"""Small workloads, and the devices that they are built for."""

from pathlib import Path

from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.workloads.tvm import scheduling as tvm
from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary


def _gpu(model, architecture, shared_memory):
    return DeviceInfo(
        "cuda",
        model,
        model,
        architecture=architecture,
        max_threads_per_block=1024,
        max_shared_memory_per_block=shared_memory,
        warp_size=32,
    )


# Descriptions only: building needs no device.
CPU = DeviceInfo("cpu", "cpu", "a processor", on_host=True)
SM_80 = _gpu("A100", "sm_80", 163 * 1024)
SM_90 = _gpu("H100", "sm_90", 227 * 1024)

# No two axes of a case have the same extent, so that swapping them can't go unseen.
OPERATORS = {
    "matmul": {"shapes": [[32, 48], [48, 64]]},
    "batch_matmul": {"shapes": [[2, 16, 32], [2, 32, 48]]},
    "dense": {"shapes": [[32, 64], [48, 64]]},
    "conv2d": {
        "shapes": [[1, 16, 9, 11], [32, 16, 3, 2]],
        "attributes": {"stride": 2, "padding": 1, "dilation": 2},
    },
    "depthwise_conv2d": {"shapes": [[2, 4, 7, 5], [4, 1, 3, 2]], "attributes": {"padding": 1}},
    "softmax": {"shapes": [[4, 96, 3]], "attributes": {"axis": 1}},
    "layer_norm": {"shapes": [[3, 4, 128]], "attributes": {"epsilon": 0.01}},
}


def load(device, folder=Path(), **fields):
    """An operator's case from the table unless `shapes` is given; or a user's function."""
    case = {} if "shapes" in fields else OPERATORS.get(fields.get("operator"), {})
    return tvm.load(TvmWorkload.model_validate(case | fields), folder, device)


def searched(workload, count, seed=0):
    candidates = Evolutionary(workload, seed, threads=1).ask(count)
    assert len(candidates) == count
    return candidates


def load_function(device, name):
    """One of those in functions.py."""
    return load(device, Path(__file__).parent, function=f"functions.py:{name}")
