"""A tiled CPU schedule as its decisions alone, which are far cheaper to handle."""

import itertools
import json
import math
import random
from dataclasses import dataclass
from typing import Any, Self

from tvm import s_tir

from isotune.schema.trial import Candidate, Parameters
from isotune_runner.workloads.tvm.scheduling import recipes
from isotune_runner.workloads.tvm.scheduling.space import ScheduleSpace

Decision = int | tuple[int, ...]
Plan = tuple[Decision, ...]
"""The sketch's index, then a decision for each of its sampling instructions."""

# MetaSchedule splits each spatial loop into four, and each reduction into two.
_SPATIAL_LEVELS = 4
_ROOT, _INLINE = -1, -2
_NARROWEST, _VECTOR = 4, 8
_IN_REGISTERS = range(8, 257)
# The next step, 512, triples the time to compile.
_MOST_UNROLLED = 64


@dataclass(frozen=True)
class _Slot:
    kind: str
    options: tuple[Decision, ...]
    values: tuple[int, ...] = ()
    """What each option of a categorical choice stands for."""


class Plans:
    def __init__(self, space: ScheduleSpace, sketches: list[Any], slots: list[_Slot]) -> None:
        self._module, self._sketches = space.module, sketches
        self._slots = [_Slot("sketch", tuple(range(len(sketches)))), *slots]
        self._context = space.context()
        runs = itertools.groupby(enumerate(self._slots), lambda each: each[1].kind)
        self._stages = [[place for place, _ in run] for kind, run in runs if kind == "spatial"]

    @classmethod
    def of(cls, space: ScheduleSpace) -> Self | None:
        """None unless all sketches tile their loops, and have the same decisions to make."""
        if space.target.kind.name != "llvm":
            return None
        sketches = [json.loads(recipes.text_of(e.trace.simplified(True))) for e in space.sketches]
        slots, *others = map(_slots, sketches)
        kinds = {each.kind for each in slots}
        fits = "spatial" in kinds and "unknown" not in kinds and all(e == slots for e in others)
        return cls(space, sketches, slots) if fits else None

    def draw(self, rng: random.Random) -> Plan:
        return tuple(rng.choice(slot.options) for slot in self._slots)

    def vary(self, plan: Plan, rng: random.Random) -> Plan:
        varied = list(plan)
        free = [place for place, slot in enumerate(self._slots) if len(slot.options) > 1]
        for place in rng.sample(free, min(len(free), rng.randint(1, 3))):
            varied[place] = rng.choice(self._slots[place].options)
        return tuple(varied)

    def faults(self, plan: Plan) -> int:
        """Counts what tends to make a schedule slow to run or to compile. Most count double."""
        found = 0
        for slot, decision in zip(self._slots, plan, strict=True):
            if isinstance(decision, int) and slot.kind == "choice":
                found += 2 * (slot.values[decision] > _MOST_UNROLLED)
            # An inlined stage, such as padding, is computed again in the innermost loop.
            found += 2 * (slot.kind == "location" and decision == _INLINE)
        for places in self._stages:
            *_, width = tile = [_innermost(plan[each]) for each in places]
            # The last loop is the one that is vectorized.
            found += 2 if width < _NARROWEST else bool(width % _VECTOR)
            found += 2 * (math.prod(tile) not in _IN_REGISTERS)
        return found

    def features(self, plan: Plan) -> list[float]:
        """Each is scaled by how much it usually matters: the innermost tiles most."""
        found: list[float] = []
        for slot, decision in zip(self._slots, plan, strict=True):
            if len(slot.options) == 1:
                continue
            if isinstance(decision, tuple):
                scales = (1.5, 4, 8) if slot.kind == "spatial" else (5,)
                found += [math.log2(decision[-1 - n]) / by for n, by in enumerate(scales)]
            elif slot.kind == "location":
                found += [decision / 6, decision == _ROOT]
            else:
                found += [0.4 * (decision == each) for each in slot.options]
        tiles = ([_innermost(plan[each]) for each in places] for places in self._stages)
        return found + [math.log2(math.prod(each)) / 2 for each in tiles]

    def read(self, candidate: Candidate) -> Plan | None:
        """None for one that comes from none of the sketches, as the default does."""
        try:
            instructions, decisions, *_ = json.loads(candidate.recipe)
        except ValueError:
            return None
        for index, (opening, slots) in enumerate(self._sketches):
            if instructions[: len(opening)] == opening and len(decisions) == len(slots):
                return index, *(tuple(e) if isinstance(e, list) else e for _, e in decisions)
        return None

    def near(self, parameters: Parameters) -> Plan | None:
        """For an open claim, which comes without its recipe, and so without its sketch."""
        if len(parameters) != len(self._slots) - 1:
            return None
        plan: list[Decision] = [0]
        for slot, value in zip(self._slots[1:], parameters.values(), strict=True):
            if slot.kind == "choice" and value in slot.values:
                plan.append(slot.values.index(value))
            elif slot.kind == "location" and value in ("root", "inline"):
                plan.append(_ROOT if value == "root" else _INLINE)
            elif slot.kind == "location" and isinstance(value, int):
                plan.append(value)
            elif isinstance(value, list) and tuple(value) in slot.options:
                plan.append(slot.options[slot.options.index(tuple(value))])
            else:
                return None
        return tuple(plan)

    def schedule(self, plan: Plan) -> Any:
        """None if MetaSchedule rejects it."""
        index, *decisions = plan
        assert isinstance(index, int)
        instructions, slots = self._sketches[index]
        decided = [[place, each] for (place, _), each in zip(slots, decisions, strict=True)]
        schedule = s_tir.Schedule(self._module, seed=1)
        try:
            s_tir.Trace.apply_json_to_schedule([instructions, decided], schedule)
            schedule.enter_postproc()
            steps = self._context.space_generator.postprocs
            return schedule if all(each.apply(schedule) for each in steps) else None
        except Exception:  # TVM raises its errors as any of Python's built-in types.
            return None


def _slots(sketch: Any) -> list[_Slot]:
    instructions, decisions = sketch
    loops = sum(len(each) for _, each in decisions if isinstance(each, list))
    slots = []
    for place, decision in decisions:
        kind, _, attributes, _ = instructions[place]
        if kind == "SamplePerfectTile" and min(decision) > 0:
            levels, most = attributes
            tiles = (each for each in _factorings(math.prod(decision), levels) if each[-1] <= most)
            slots.append(_Slot("spatial" if levels == _SPATIAL_LEVELS else "sum", tuple(tiles)))
        elif kind == "SampleCategorical":
            slots.append(_Slot("choice", tuple(range(len(attributes[0]))), tuple(attributes[0])))
        elif kind == "SampleComputeLocation":
            # TVM takes the nearest loop that will do. In the inner half, most work is repeated.
            slots.append(_Slot("location", (_INLINE, _ROOT, _ROOT, *range(loops // 2))))
        else:
            slots.append(_Slot("unknown", ()))
    return slots


def _factorings(extent: int, levels: int) -> list[tuple[int, ...]]:
    if levels == 1:
        return [(extent,)]
    small = [each for each in range(1, math.isqrt(extent) + 1) if not extent % each]
    divisors = sorted({*small, *(extent // each for each in small)})
    return [(n, *rest) for n in divisors for rest in _factorings(extent // n, levels - 1)]


def _innermost(decision: Decision) -> int:
    return decision[-1] if isinstance(decision, tuple) else decision
