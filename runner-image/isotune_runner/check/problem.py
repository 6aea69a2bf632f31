"""Inputs and right answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from isotune.schema.trial import CheckedAgainst

GUARD_ZONE = 16 * 1024
"""What the largest block writes if each thread stores a vector of four floats."""
Read = Callable[[str, NDArray[Any]], None]
"""Copies the buffer of that name into the array."""
BufferCheck = Callable[[Read], str | None]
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
    atol: NDArray[Any] | float = 0.0
    """For each element, or for all."""
    tf32: bool = False
    """Whether it is a float32 sum that tensor cores may have made."""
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
    """How many bytes on either side of each buffer are watched for stray writes."""
