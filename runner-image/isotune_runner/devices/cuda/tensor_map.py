"""Has the driver encode a tensor map, the descriptor that a TMA instruction takes."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isotune_runner.build.program import TENSOR_MAP_SIZE, TensorMap
from isotune_runner.devices.cuda.driver import checked

# TMA copies bits, so where the driver lacks a type, an unsigned one of its size serves.
_STORED_AS = {"bool": "uint8", "int8": "uint8", "int16": "uint16", "complex64": "uint64"}
_ALIGNMENT = 128


def encode(driver: Any, described: TensorMap, address: int) -> NDArray[np.uint8]:
    """Raises `DriverError`."""

    def constant(enum: str, name: str) -> int:
        return int(getattr(getattr(driver, f"CUtensorMap{enum}"), f"CU_TENSOR_MAP_{name}"))

    def innermost_first(kind: Any, values: tuple[int, ...]) -> Any:
        # With one to spare, since the driver wants an array of strides even where there are none.
        return (kind * (len(values) + 1))(*reversed(values))

    dtype = "uint8" if described.dtype.startswith("float8") else described.dtype
    dtype, rank = _STORED_AS.get(dtype, dtype).upper(), len(described.shape)
    swizzle = f"{described.swizzle}B" if described.swizzle else "NONE"
    promotion = f"L2_{described.l2_promotion}B" if described.l2_promotion else "NONE"
    fill = "NAN_REQUEST_ZERO_FMA" if described.fills_with_nan else "NONE"
    room = np.zeros(TENSOR_MAP_SIZE + _ALIGNMENT, np.uint8)
    encoded = room[-room.ctypes.data % _ALIGNMENT :][:TENSOR_MAP_SIZE]
    # Not through the bindings, some releases of which put the result where it is not aligned.
    status = ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled(
        ctypes.c_void_p(encoded.ctypes.data),
        constant("DataType", f"DATA_TYPE_{dtype}"),
        rank,
        ctypes.c_void_p(address),
        innermost_first(ctypes.c_uint64, described.shape),
        innermost_first(ctypes.c_uint64, described.strides),
        innermost_first(ctypes.c_uint32, described.box),
        innermost_first(ctypes.c_uint32, (1,) * rank),
        constant("Interleave", "INTERLEAVE_NONE"),
        constant("Swizzle", f"SWIZZLE_{swizzle}"),
        constant("L2promotion", f"L2_PROMOTION_{promotion}"),
        constant("FloatOOBfill", f"FLOAT_OOB_FILL_{fill}"),
    )
    checked((driver.CUresult(status),))
    return encoded
