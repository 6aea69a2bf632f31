"""What a builder hands to a device: a binary and its launches, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from isotune_runner.build.macro_clashes import Macros

Extents = tuple[int, int, int]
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
class ArgumentType:
    """What is held against a kernel's signature."""

    dtype: str | None
    """None for a struct or a tensor map."""
    is_array: bool = False
    is_scratch: bool = False
    """Scratch is only room, for values of any type."""
    value: complex = 0
    """A scalar's."""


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
    filled: Mapping[str, bytes] = field(default_factory=dict)
    """What some of the scratch buffers must hold before every run."""
    macros: Macros | None = None
    types: Mapping[str, ArgumentType] = field(default_factory=dict)
    """With `macros`, for checking a source that is yet to be compiled."""
