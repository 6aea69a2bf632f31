"""A sound schedule for any subgraph, chosen by rule from MetaSchedule's sketches."""

import math
import random
from typing import Any

from isotune_runner.workloads.tvm.scheduling.plans import Plans, divisors
from isotune_runner.workloads.tvm.scheduling.space import ScheduleSpace
from isotune_runner.workloads.tvm.scheduling.tiling_rules import PackedCpuRules

_ROOT = -1
_UNROLLED, _DEPTH = 64, 4
_DRAWN, _TRIED = 64, 8


def default_schedule(space: ScheduleSpace, panel: int) -> Any:
    """None if only the untuned schedule is to be had."""
    if panel:
        traces = sorted(space.traces, key=_unfitness)
        schedules = (space.decided(each, _decisions(each, panel)) for each in traces)
    elif plans := Plans.of(space):
        rng = random.Random(0)
        drawn = sorted(dict.fromkeys(plans.draw(rng) for _ in range(_DRAWN)), key=plans.faults)
        schedules = (plans.schedule(each) for each in drawn[:_TRIED])
    else:
        return None
    return next((each for each in schedules if each is not None), None)


def _unfitness(trace: Any) -> tuple[bool, int]:
    """Best is a sketch that splits no sum, and keeps the smallest tile of sums until it is used."""
    instructions, _ = trace
    levels = {
        loop: level
        for kind, _, _, loops in instructions
        if kind == "Split"
        for level, loop in enumerate(loops)
    }
    fused_at = [levels.get(each[1][1], 0) for each in instructions if each[0] == "ReverseComputeAt"]
    return any(each[0] == "RFactor" for each in instructions), -max(fused_at, default=-1)


def _decisions(trace: Any, panel: int) -> list[object]:
    instructions, slots = trace
    made: list[Any] = []
    spatial: list[int] = []
    for place, sampled in slots:
        kind, _, attributes, _ = instructions[place]
        is_tile = kind == "SamplePerfectTile" and min(sampled) > 0
        if is_tile and len(sampled) == PackedCpuRules.levels:
            spatial.append(len(made))
            made.append([1, math.prod(sampled), 1, 1])
            continue
        _tile_registers([made[each] for each in spatial], panel)
        spatial = []
        if is_tile and len(sampled) == 2:
            depth = _largest_divisor(extent := math.prod(sampled), _DEPTH)
            made.append([extent // depth, depth])
        elif kind == "SampleCategorical":
            made.append(max((n for n, e in enumerate(attributes[0]) if e <= _UNROLLED), default=0))
        else:
            made.append(_ROOT if kind == "SampleComputeLocation" else sampled)
    return made


def _tile_registers(tiles: list[list[int]], panel: int) -> None:
    """Each panel of weights meets all rows in turn, a few of them at a time."""
    if not tiles:
        return
    *others, columns = tiles
    rows = next((each for each in reversed(others) if each[1] > 1), [1, 1, 1, 1])
    most, lanes = PackedCpuRules.SUMS.stop - 2, panel // 2

    def shape(widest: int) -> tuple[int, int]:
        width = _largest_divisor(columns[1], widest)
        return width, _largest_divisor(rows[1], most // math.ceil(width / lanes))

    width, height = max(shape(panel), shape(lanes), key=math.prod)
    columns[:] = columns[1] // width, 1, 1, width
    rows[:] = 1, rows[1] // height, 1, height


def _largest_divisor(extent: int, most: int) -> int:
    return max(each for each in divisors(extent) if each <= most)
