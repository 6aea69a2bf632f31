"""What passes from a workload to a device: a program, and the problem that it must solve."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from isotune.schema.trial import CheckedAgainst

Extents = tuple[int, int, int]
Read = Callable[[str, NDArray[Any]], None]
"""Copies the buffer of that name into the array."""
GUARD_ZONE = 16 * 1024
"""What the largest block writes if each thread stores a vector of four floats."""
TENSOR_MAP_SIZE, TENSOR_MAP_ALIGNMENT = 128, 64


@dataclass(frozen=True)
class Launch:
    """One call of a kernel. On a CPU, of a `void` function, and the geometry is unused."""

    kernel: str
    arguments: tuple[str, ...]
    """In the kernel's order, each the name of a buffer, scalar, tensor map or struct."""
    grid: Extents = (1, 1, 1)
    """In blocks, for OpenCL too."""
    block: Extents = (1, 1, 1)
    shared_memory: int = 0
    """Dynamic shared memory, in bytes."""
    cluster: Extents | None = None
    """In blocks."""
    cooperative: bool = False


@dataclass(frozen=True)
class TensorMap:
    """Describes a buffer to TMA. Axes are in row-major order."""

    source: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes, of every axis but the last."""
    box: tuple[int, ...]
    swizzle: int = 0
    l2_promotion: int = 0
    fills_with_nan: bool = False


@dataclass(frozen=True)
class Struct:
    members: tuple[tuple[str, int], ...]
    """Each is a name, as a launch's argument is, and its offset."""
    size: int
    alignment: int


@dataclass(frozen=True)
class Symbol:
    """A variable in a cubin that holds a copy of a buffer or scalar whenever a launch starts."""

    name: str
    source: str
    size: int


@dataclass(frozen=True)
class Program:
    """A built candidate. Its launches run in order and are timed together."""

    binary: bytes
    """A cubin, OpenCL source (only a context can compile that), or a shared library."""
    launches: tuple[Launch, ...]
    scratch: Mapping[str, int] = field(default_factory=dict)
    """Sizes in bytes of the buffers that only this program needs."""
    options: tuple[str, ...] = ()
    """For the OpenCL compiler."""
    scalars: Mapping[str, bytes] = field(default_factory=dict)
    """Arguments that are passed by value. A function on a CPU gets the address of each."""
    symbols: tuple[Symbol, ...] = ()
    tensor_maps: Mapping[str, TensorMap] = field(default_factory=dict)
    structs: Mapping[str, Struct] = field(default_factory=dict)
    """Each comes after those that are its members."""
    mangled: Mapping[str, str] = field(default_factory=dict)
    """What a cubin calls a kernel or symbol, where that may not be its name in the source."""
    filled: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """What some of the scratch buffers must hold before every run."""
    check: Callable[[Read], str | None] | None = None
    """Says what is wrong with the buffers after a run, if anything. Only a worker calls it."""


@dataclass(frozen=True)
class Argument:
    """A contiguous array that every candidate with this problem receives."""

    name: str
    initial: NDArray[Any]
    """Its contents before a launch. For a pure output, values that no right answer holds."""
    expected: NDArray[Any] | None = None
    """Its right contents afterwards, perhaps in a wider type. None for a pure input."""
    rtol: float = 0.0
    atol: float = 0.0
    constant: bool = False
    """Whether changing it is a wrong result."""
    restored: bool = False
    """Whether every run, timed ones too, must start from `initial`."""


@dataclass(frozen=True)
class Problem:
    """Inputs and right answers, made once for all candidates that share them."""

    arguments: tuple[Argument, ...]
    reference: CheckedAgainst
    """What gave the right answers. Unscheduled: the user's function as written, on the host."""
    fresh: tuple[Argument, ...] = ()
    """The same arguments with other contents, for a second check after timing."""
    guard_zone: int = 0
    """How many bytes after each buffer are watched for stray writes."""
