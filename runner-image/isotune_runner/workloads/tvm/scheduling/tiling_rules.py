"""What is known of good tilings before any trial. A fault makes one slow to run or to compile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

# A sketch with a pipeline keeps this many copies of its tiles in shared memory.
_STAGES = 4

Tile = tuple[int, ...]
"""The extents into which one loop is split, the outermost first."""


@dataclass(frozen=True)
class Stage:
    spatial: Sequence[Tile]
    summed: Sequence[Tile]

    def across(self, *levels: int) -> int:
        return math.prod(tile[level] for tile in self.spatial for level in levels)


class TilingRules(Protocol):
    levels: int
    """Of a spatial loop, in MetaSchedule's sketches."""
    spatial_scales: Sequence[float]
    summed_scales: Sequence[float]
    """What each level's logarithm is divided by as a feature, the innermost first."""
    walks: bool
    """Whether so few tilings are free of faults that drawing at random would miss them."""

    def faults(self, stage: Stage) -> int: ...

    def of_choice(self, value: int) -> int:
        """The faults of a limit on unrolling, or of the width of a fetch."""

    def features(self, stage: Stage) -> list[float]: ...

    def code_size(self, stage: Stage) -> float:
        """About the logarithm of its time to compile, but for a constant."""


class CpuRules:
    levels, walks = 4, False
    spatial_scales: Sequence[float] = (1.5, 4, 8)
    summed_scales: Sequence[float] = (5,)
    _NARROWEST, _MOST_UNUSED = 4, 1 / 8
    _IN_REGISTERS, _MOST_ROWS = range(8, 257), 16
    # LLVM unrolls a loop of up to so many steps by itself.
    _SHORT, _PER_LOOP = 8, 0.06
    # The next step, 512, triples the time to compile.
    _MOST_UNROLLED = 64

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes

    def faults(self, stage: Stage) -> int:
        # The last loop is the one that is vectorized.
        width = stage.spatial[-1][-1]
        unused = -width % self._lanes
        found = 2 if width < self._NARROWEST else unused > self._MOST_UNUSED * (width + unused)
        sums = stage.across(-1)
        return found + 2 * (sums not in self._IN_REGISTERS or sums > self._MOST_ROWS * width)

    def of_choice(self, value: int) -> int:
        return 2 * (value > self._MOST_UNROLLED)

    def features(self, stage: Stage) -> list[float]:
        return [math.log2(stage.across(-1)) / 2]

    def code_size(self, stage: Stage) -> float:
        outer = [each for tile in (*stage.spatial, *stage.summed) for each in tile[:-1] if each > 1]
        return self._PER_LOOP * sum(1 + (each <= self._SHORT) for each in outer)


class PackedCpuRules(CpuRules):
    """For a model, whose weights lie in panels that are two vectors wide."""

    # Enough to hide an FMA's latency, with registers left for the operands.
    SUMS = range(7, 15)

    def __init__(self, panel: int) -> None:
        super().__init__(panel // 2)

    def faults(self, stage: Stage) -> int:
        width, lanes = stage.spatial[-1][-1], self._lanes
        return 4 * (width not in (lanes, 2 * lanes)) + 3 * (
            stage.across(-1) // lanes not in self.SUMS
        )


class GpuRules:
    """A spatial loop is split among blocks, virtual threads, threads, and two loops in a thread."""

    levels, walks = 5, True
    spatial_scales: Sequence[float] = (5, 8, 4, 6)
    summed_scales: Sequence[float] = (8, 8)
    _WARP, _THREADS = 32, range(64, 513)
    # A thread has 255 registers, for its sums and their operands.
    _MOST_SUMS, _FEWEST_SUMS, _MOST_VIRTUAL = 64, 4, 8
    _DEPTHS = range(4, 65)
    _MOST_STATEMENTS, _MOST_UNROLLED = 2048, 256
    _CANNOT_LAUNCH = 12

    def __init__(self, most_threads: int, shared_memory: int, multiprocessors: int) -> None:
        self._most_threads, self._shared_memory = most_threads, shared_memory
        self._multiprocessors = multiprocessors

    def faults(self, stage: Stage) -> int:
        blocks, threads, sums, depth = _shape(stage)
        outputs, length = blocks * threads * sums, math.prod(map(math.prod, stage.summed))
        # One float32 operand spans an axis of the block's tile, and the other spans the rest.
        spans = [math.prod(tile[1:]) for tile in stage.spatial if math.prod(tile) > 1]
        shared = 4 * depth * min((each + threads * sums / each for each in spans), default=2)
        is_large = outputs >= self._THREADS.start * max(self._multiprocessors, 1)
        cannot = threads > self._most_threads or shared > self._shared_memory
        cannot |= threads < self._WARP <= outputs // 2
        return (
            self._CANNOT_LAUNCH * cannot
            + 2 * max(math.ceil(math.log2(sums / self._MOST_SUMS)), 0)
            + (_STAGES * shared > self._shared_memory)
            + 2 * (sums * depth > self._MOST_STATEMENTS)
            + 2 * (stage.across(1) > self._MOST_VIRTUAL)
            + (depth not in self._DEPTHS and length >= self._DEPTHS.start)
            + bool(threads % self._WARP)
            + is_large * (threads not in self._THREADS)
            + is_large * 2 * (blocks < self._multiprocessors / 2)
            + 2 * (sums < self._FEWEST_SUMS and is_large and blocks > self._multiprocessors)
        )

    def of_choice(self, value: int) -> int:
        return int(value > self._MOST_UNROLLED or value == 3)

    def features(self, stage: Stage) -> list[float]:
        _, threads, sums, depth = map(math.log2, _shape(stage))
        return [threads / 2, sums / 2, depth / 3, math.log2(stage.across(1)) / 3]

    def code_size(self, stage: Stage) -> float:
        """Its faults already keep a kernel's statements few."""
        return 0.0


def _shape(stage: Stage) -> tuple[int, int, int, int]:
    """Blocks, threads in each, sums in each thread, and terms that are fetched at once."""
    depth = math.prod(math.prod(tile[1:]) for tile in stage.summed)
    return stage.across(0), stage.across(2), stage.across(1, 3, 4), depth
