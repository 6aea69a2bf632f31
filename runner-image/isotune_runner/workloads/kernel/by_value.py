"""Works out a CUDA kernel's tensor maps and structs, which a worker completes with addresses."""

import math

from isotune.schema.workloads.kernel import KernelArgument, KernelTensorMap
from isotune_runner.build.program import TENSOR_MAP_ALIGNMENT, TENSOR_MAP_SIZE, Struct, TensorMap
from isotune_runner.workloads.kernel import dtypes
from isotune_runner.workloads.kernel.configuration import Configuration

POINTER_SIZE = 8
# TMA's own limits.
_LARGEST_BOX, _GRAIN = 256, 16
_SWIZZLES, _PROMOTIONS = (0, 32, 64, 128), (0, 64, 128, 256)


def tensor_maps(configuration: Configuration) -> dict[str, TensorMap]:
    return {
        each.name: _tensor_map(configuration, each, each.tensor_map)
        for each in configuration.spec.arguments
        if each.tensor_map
    }


def structs(configuration: Configuration) -> dict[str, Struct]:
    """Laid out as a C++ compiler would: each member at the next multiple of its alignment."""
    found: dict[str, Struct] = {}
    for argument in configuration.spec.arguments:
        if argument.struct is None:
            continue
        members, end, alignment = [], 0, argument.align or 1
        for name in argument.struct:
            size, needs = size_and_alignment(configuration.spec.argument(name), found)
            members.append((name, offset := _rounded_up(end, needs)))
            end, alignment = offset + size, max(alignment, needs)
        found[argument.name] = Struct(tuple(members), _rounded_up(end, alignment), alignment)
    return found


def size_and_alignment(argument: KernelArgument, known: dict[str, Struct]) -> tuple[int, int]:
    """Of what a kernel is passed for it."""
    if argument.struct:
        return known[argument.name].size, known[argument.name].alignment
    if argument.tensor_map:
        return TENSOR_MAP_SIZE, TENSOR_MAP_ALIGNMENT
    size = POINTER_SIZE if argument.shape else dtypes.stored(argument.dtype).itemsize
    return size, size


def _tensor_map(
    configuration: Configuration, argument: KernelArgument, given: KernelTensorMap
) -> TensorMap:
    field, array = configuration.field(argument, "tensorMap"), configuration.spec.argument(given.of)
    width, whole = dtypes.stored(array.dtype).itemsize, configuration.shape(array)
    shape = configuration.wholes(f"{field}.shape", given.shape) if given.shape else whole
    strides = tuple(math.prod(shape[axis:]) for axis in range(1, len(shape)))
    strides = configuration.wholes(f"{field}.strides", given.strides or strides)
    box = configuration.wholes(f"{field}.box", given.box)
    swizzle = configuration.whole(f"{field}.swizzle", given.swizzle or 0)
    promotion = configuration.whole(f"{field}.l2Promotion", given.l2_promotion or 0)
    reach = sum((extent - 1) * step for extent, step in zip(shape, (*strides, 1), strict=True)) + 1
    row = box[-1] * width

    def require(holds: bool, name: str, value: object, rule: str) -> None:
        if not holds:
            raise configuration.unfit(f"{field}.{name}", value, rule)

    require(min(shape) >= 1, "shape", [*shape], "no extent may be less than 1")
    rule = f"TMA needs each to be a multiple of {_GRAIN} bytes, and an element has {width}"
    require(all(n >= 0 and n * width % _GRAIN == 0 for n in strides), "strides", [*strides], rule)
    rule = f"that reaches {reach} elements, and {array.name} has {math.prod(whole)}"
    require(reach <= math.prod(whole), "shape", [*shape], rule)
    rule = f"each extent must be from 1 to {_LARGEST_BOX}"
    require(min(box) >= 1 and max(box) <= _LARGEST_BOX, "box", [*box], rule)
    rule = f"its rows have {row} bytes, and TMA needs a multiple of {_GRAIN}"
    require(row % _GRAIN == 0, "box", [*box], rule)
    require(swizzle in _SWIZZLES, "swizzle", swizzle, f"it must be one of {[*_SWIZZLES]}")
    rule = f"its rows have {row} bytes, which is more than the swizzle's {swizzle}"
    require(not swizzle or row <= swizzle, "box", [*box], rule)
    require(
        promotion in _PROMOTIONS, "l2Promotion", promotion, f"it must be one of {[*_PROMOTIONS]}"
    )
    in_bytes, nan = tuple(each * width for each in strides), given.out_of_bounds == "nan"
    return TensorMap(array.name, array.dtype, shape, in_bytes, box, swizzle, promotion, nan)


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
