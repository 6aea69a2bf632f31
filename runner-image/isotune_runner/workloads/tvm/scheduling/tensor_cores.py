"""MetaSchedule's rule for NVIDIA's tensor cores, through the WMMA interface."""

import re
from typing import Any

from tvm.s_tir import meta_schedule as ms

from isotune_runner.workloads.tvm.scheduling import intrinsics
from isotune_runner.workloads.tvm.scheduling.computation import Computation, blocks

_ACCUMULATORS = {"float16": {"float16", "float32"}, "int8": {"int32"}}
_FIRST_ARCHITECTURE = {"float16": 70, "int8": 72}


def register(function: Any, target: Any) -> list[dict[str, str]]:
    """The groups of intrinsics that an unscheduled function's schedules may name."""
    if target.kind.name != "cuda":
        return []
    architecture = int(re.sub(r"\D", "", str(target.attrs["arch"])))
    return [
        intrinsics.register_wmma(factors, sums, transposed)
        for factors, sums in sorted(_products(function))
        if architecture >= _FIRST_ARCHITECTURE[factors]
        for transposed in (False, True)
    ]


def rules(computation: Computation, target: Any) -> list[Any]:
    """No rule where the device has no tensor cores, or the computation no sum that they can do."""
    if not (groups := register(computation.function, target)):
        return []
    reuse = ms.schedule_rule.ReuseType
    return [
        ms.schedule_rule.MultiLevelTilingTensorCore(
            groups,
            structure="SSSRRSRS",
            tile_binds=["blockIdx.y", "blockIdx.x", "threadIdx.y"],
            max_innermost_factor=4,
            vector_load_lens=[1, 2, 4, 8],
            reuse_read=reuse("must", [4], "shared.dyn"),
            reuse_write=reuse("must", [2], "shared.dyn"),
        )
    ]


def lowering_config(function: Any) -> dict[str, bool]:
    """Works round "tvm_access_ptr element type must match the source buffer".

    The float32 sums leave their fragments through a tile of dynamic shared memory. By then the
    float16 tiles of the factors are dead, so StorageRewrite moves the sums into one of them, and
    points the store's `tvm_access_ptr` at that float16 buffer. LowerIntrin refuses the mismatch.
    Without StorageRewrite the tiles keep their types, and MergeSharedMemoryAllocations, which
    works in bytes, overlaps them all the same.
    """
    return {"tirx.disable_storage_rewrite": True} if len(tile_dtypes(function)) > 1 else {}


def tile_dtypes(function: Any) -> set[str]:
    """The types of what a scheduled function keeps in dynamic shared memory."""
    buffers = (each for block in blocks(function) for each in block.alloc_buffers)
    return {str(each.dtype) for each in buffers if each.scope() == "shared.dyn"}


def _products(function: Any) -> set[tuple[str, str]]:
    """The types of the factors and of the sums, for each stage that may be a matrix product."""
    found = set()
    for block in blocks(function):
        reads = [str(each.source.dtype) for each in block.reads]
        if block.init is not None and len(reads) >= 2 and len(block.writes) == 1:
            sums = str(block.writes[0].source.dtype)
            found |= {(each, sums) for each in reads if sums in _ACCUMULATORS.get(each, ())}
    return found
