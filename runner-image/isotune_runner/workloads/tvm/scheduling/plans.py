"""A tiled schedule as its decisions alone, which are far cheaper to handle."""

import functools
import itertools
import json
import math
import random
from collections import deque
from dataclasses import dataclass
from typing import Any, Self

from isotune.schema.trial import Candidate, Parameters
from isotune_runner.workloads.tvm.scheduling.space import ScheduleSpace
from isotune_runner.workloads.tvm.scheduling.tiling_rules import Stage, TilingRules

Decision = int | tuple[int, ...]
Plan = tuple[Decision, ...]
"""The sketch's index, then a decision for each of its sampling instructions."""

_ROOT, _INLINE = -1, -2
_NESTED = 0.3
_WALKERS, _FIRST_STEPS, _STEPS = 16, 100, 2


@dataclass(frozen=True)
class _Slot:
    kind: str
    options: tuple[Decision, ...]
    values: tuple[int, ...] = ()
    """What each option of a categorical choice stands for."""
    widest: int = 0
    """The limit on a tile's innermost level."""


class Plans:
    def __init__(
        self, space: ScheduleSpace, rules: TilingRules, sketches: list[Any], slots: list[_Slot]
    ) -> None:
        self._space, self._rules, self._sketches = space, rules, sketches
        self._slots = [_Slot("sketch", tuple(range(len(sketches)))), *slots]
        self._free = [place for place, slot in enumerate(self._slots) if len(slot.options) > 1]
        self._stages: list[tuple[list[int], list[int]]] = []
        for kind, run in itertools.groupby(enumerate(self._slots), lambda each: each[1].kind):
            if kind == "spatial":
                self._stages.append(([place for place, _ in run], []))
            elif kind == "sum" and self._stages:
                self._stages[-1][1].extend(place for place, _ in run)
        self._walkers: deque[Plan] = deque()

    @classmethod
    def of(cls, space: ScheduleSpace) -> Self | None:
        """None unless all sketches tile their loops, and have the same decisions to make."""
        if not ((rules := space.rules) and space.sketches):
            return None
        sketches = space.traces
        slots, *others = (_slots(each, rules.levels) for each in sketches)
        kinds = {each.kind for each in slots}
        fits = "spatial" in kinds and "unknown" not in kinds and all(e == slots for e in others)
        return cls(space, rules, sketches, slots) if fits else None

    def draw(self, rng: random.Random) -> Plan:
        if not self._rules.walks:
            return tuple(rng.choice(slot.options) for slot in self._slots)
        if len(self._walkers) < _WALKERS:
            plan, steps = tuple(rng.choice(slot.options) for slot in self._slots), _FIRST_STEPS
        else:
            plan, steps = self._walkers.popleft(), _STEPS
        faults = self.faults(plan)
        for _ in range(steps):
            # A Metropolis walk, which stays mostly where there are few faults.
            more = self.faults(varied := self.vary(plan, rng))
            if more <= faults or rng.random() < math.exp(2 * (faults - more)):
                plan, faults = varied, more
        self._walkers.append(plan)
        return plan

    def vary(self, plan: Plan, rng: random.Random) -> Plan:
        varied, free = list(plan), self._free
        for place in rng.sample(free, min(len(free), rng.randint(1, 3))):
            varied[place] = rng.choice(self._slots[place].options)
        return tuple(varied)

    def nudge(self, plan: Plan, rng: random.Random) -> Plan:
        """Like `vary`, but a tile only passes one factor to another level."""
        varied = list(plan)
        for place in rng.choices(self._free, k=rng.randint(1, 3)) if self._free else ():
            slot, decision = self._slots[place], varied[place]
            if not isinstance(decision, tuple):
                varied[place] = rng.choice(slot.options)
                continue
            tile, source = list(decision), rng.choice([n for n, e in enumerate(decision) if e > 1])
            factor = rng.choice(divisors(tile[source])[1:])
            tile[source] //= factor
            tile[rng.randrange(len(tile))] *= factor
            varied[place] = tuple(tile) if tile[-1] <= slot.widest else decision
        return tuple(varied)

    def like(self, other: Self, theirs: Plan, ours: Plan) -> Plan:
        """`ours`, with all that fits of another computation's plan, from the last loop back."""
        made = list(ours)
        for kind in ("sketch", "spatial", "sum", "choice"):
            places = ([n for n, e in enumerate(s._slots) if e.kind == kind] for s in (self, other))
            for place, source in zip(*map(reversed, places), strict=False):
                options, wanted = self._slots[place].options, theirs[source]
                if isinstance(wanted, tuple):
                    made[place] = min(options, key=functools.partial(_apart, wanted))
                elif wanted in options:
                    made[place] = wanted
        return tuple(made)

    def faults(self, plan: Plan) -> int:
        found = sum(map(self._rules.faults, self._tiled(plan)))
        for slot, decision in zip(self._slots, plan, strict=True):
            if isinstance(decision, int) and slot.kind == "choice":
                found += self._rules.of_choice(slot.values[decision])
            # An inlined stage, such as padding, is computed again in the innermost loop.
            found += 2 * (slot.kind == "location" and decision == _INLINE)
        return found

    def code_size(self, plan: Plan) -> float:
        """A stage that is computed inside another's loops is unrolled with them."""
        placed = zip(self._slots, plan, strict=True)
        nested = sum(slot.kind == "location" and each != _ROOT for slot, each in placed)
        return _NESTED * nested + sum(map(self._rules.code_size, self._tiled(plan)))

    def features(self, plan: Plan) -> list[float]:
        """Each is scaled by how much it usually matters: the innermost tiles most."""
        found: list[float] = []
        rules = self._rules
        for place in self._free:
            slot, decision = self._slots[place], plan[place]
            if isinstance(decision, tuple):
                scales = rules.spatial_scales if slot.kind == "spatial" else rules.summed_scales
                found += [math.log2(decision[-1 - n]) / by for n, by in enumerate(scales)]
            elif slot.kind == "location":
                found += [decision / 6, decision == _ROOT]
            else:
                found += [0.4 * (decision == each) for each in slot.options]
        return found + [each for stage in self._tiled(plan) for each in rules.features(stage)]

    def _tiled(self, plan: Any) -> list[Stage]:
        return [Stage([plan[n] for n in a], [plan[n] for n in b]) for a, b in self._stages]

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
        return self._space.decided(self._sketches[index], decisions)


def _slots(sketch: Any, spatial_levels: int) -> list[_Slot]:
    instructions, decisions = sketch
    loops = sum(len(each) for _, each in decisions if isinstance(each, list))
    slots = []
    for place, decision in decisions:
        kind, _, attributes, _ = instructions[place]
        if kind == "SamplePerfectTile" and min(decision) > 0:
            levels, most = attributes
            tiles = (each for each in _factorings(math.prod(decision), levels) if each[-1] <= most)
            slots.append(
                _Slot("spatial" if levels == spatial_levels else "sum", tuple(tiles), widest=most)
            )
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
    return [(n, *rest) for n in divisors(extent) for rest in _factorings(extent // n, levels - 1)]


@functools.cache
def divisors(extent: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(extent) + 1) if not extent % each]
    return sorted({*small, *(extent // each for each in small)})


def _apart(one: tuple[int, ...], other: Any) -> float:
    """Inner levels count most, since the outer ones take up what is left of an extent."""
    pairs = enumerate(zip(one, other, strict=False))
    return sum(3.0**level * abs(math.log(a / b)) for level, (a, b) in pairs)
