"""Checks that all back ends make alike, so that one fault reads the same on every device."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from isotune.schema.trial import Outcome
from isotune_runner.build.program import Launch, Symbol
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError


def check_transfer(array: NDArray[Any], size: int, *, into_array: bool = False) -> None:
    """A copy is as long as the array. `size` is what the buffer has from where the copy starts."""
    if array.nbytes > size:
        raise ValueError(f"an array of {array.nbytes} bytes is larger than its buffer of {size}")
    if into_array and not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError("a buffer can only be read into a writable, contiguous array")


def check_geometry(launch: Launch, info: DeviceInfo) -> None:
    """Names the limit that a launch breaks, where a driver would say "invalid value"."""
    if not all(1 <= extent < 2**31 for extent in (*launch.grid, *launch.block)):
        raise launch_failure(launch, f"grid {launch.grid} or block {launch.block} is out of range")
    threads = math.prod(launch.block)
    if threads > info.max_threads_per_block:
        raise launch_failure(
            launch,
            f"a block of {threads} threads exceeds the device's {info.max_threads_per_block}",
        )
    check_shared_memory(launch, launch.shared_memory, info)


def check_shared_memory(launch: Launch, size: int, info: DeviceInfo) -> None:
    if not 0 <= size <= info.max_shared_memory_per_block:
        raise launch_failure(
            launch,
            f"it asks for {size} bytes of shared memory, and the device has "
            f"{info.max_shared_memory_per_block}",
        )


def check_argument_count(launch: Launch, parameters: int) -> None:
    if parameters != len(launch.arguments):
        raise launch_failure(
            launch, f"it takes {parameters} arguments, and was given {len(launch.arguments)}"
        )


def check_argument_sizes(launch: Launch, taken: Sequence[int], given: Mapping[str, int]) -> None:
    check_argument_count(launch, len(taken))
    for name, size in zip(launch.arguments, taken, strict=True):
        if given[name] != size:
            reason = f"it takes {size} bytes where {name} gives {given[name]}"
            raise launch_failure(launch, f"{reason}; check its type and place")


def check_symbol(symbol: Symbol, room: int) -> None:
    if symbol.size > room:
        raise CandidateError(
            Outcome.LAUNCH_FAILED,
            f"{symbol.source} has {symbol.size} bytes; its symbol {symbol.name} holds {room}",
        )


def missing_kernel(launch: Launch) -> CandidateError:
    return launch_failure(launch, "the program has no kernel of that name")


def launch_failure(launch: Launch, reason: str) -> CandidateError:
    return CandidateError(Outcome.LAUNCH_FAILED, f"can't launch {launch.kernel}: {reason}")
