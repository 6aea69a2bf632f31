"""Some rounds of the finals, played where the candidates and the guard are."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from isotune.schema.spec import IsolationPolicy
from isotune_runner.devices.guard import Findings, Guard
from isotune_runner.measure.timed_call import TimedCall

Round = dict[str, float]
"""Seconds for one run of each finalist, by its key."""

LONGEST_BATCH = 1.0
"""No round starts after this many seconds."""
TRIES = 4
"""How often a disturbed sample is taken, at least, before the batch is given up."""
_SHORTEST_TRYING = 0.25


@dataclass
class RoundBatch:
    rounds: list[Round] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    dropped: Counter[str] = field(default_factory=Counter)
    """How many samples of each finalist were disturbed, and don't count."""
    steps: dict[str, float] = field(default_factory=dict)
    """Each finalist's samples differ only by multiples of this."""
    seen: str = ""
    disturbed: set[str] = field(default_factory=set)
    """Finalists of which no clean sample could be had. Under `Strict` that ended the batch, and
    under `Report` a disturbed sample is in the rounds."""


def play(
    orders: Sequence[Sequence[str]],
    timed_calls: Mapping[str, TimedCall],
    guard: Guard,
    policy: IsolationPolicy,
    announce: Callable[[str], None] = lambda key: None,
    clock: Callable[[], float] = time.monotonic,
) -> RoundBatch:
    """Plays the first of `orders`, and as many more as fit. `announce` hears whose turn it is."""
    batch, end, strict = RoundBatch(), clock() + LONGEST_BATCH, policy == "Strict"

    def get_ready(key: str) -> TimedCall:
        announce(key)
        timed_call = timed_calls[key]
        if timed_call.repeats > 1 and not timed_call.prepare:
            timed_call.run(1)  # The last finalist has left its own code and data in the caches.
        timed_call.get_ready()
        return timed_call

    def is_settled(trouble: str | None, keys: Sequence[str], tries: int, start: float) -> bool:
        if not trouble:
            return True
        batch.seen = trouble
        gives_up = tries >= TRIES and (not strict or clock() - start > _SHORTEST_TRYING)
        if gives_up:
            batch.disturbed.update(keys)
        if strict or not gives_up:
            batch.dropped.update(keys)
        return gives_up

    def guarding_each(order: Sequence[str]) -> list[Round]:
        taken: Round = {}
        for key in order:
            tries, start, settled = 0, clock(), strict and bool(batch.disturbed)
            while not settled:
                timed_call = get_ready(key)
                guard.before()
                taken[key] = timed_call.sample()
                settled = is_settled(guard.after(), [key], tries := tries + 1, start)
        return [taken]

    def guarding_many(left: Sequence[Sequence[str]]) -> list[Round]:
        tries, start = 0, clock()
        while True:
            guard.before()
            until, taken = clock() + guard.stretch, list[Round]()
            while len(taken) < len(left) and (not taken or clock() < until):
                taken.append({key: get_ready(key).sample() for key in left[len(taken)]})
            keys = [key for each in taken for key in each]
            if is_settled(guard.after(), keys, tries := tries + 1, start):
                return taken

    guard.begin()
    while (left := orders[len(batch.rounds) :]) and (not batch.rounds or clock() < end):
        rounds = guarding_many(left) if guard.stretch else guarding_each(left[0])
        if strict and batch.disturbed:
            break
        batch.rounds += rounds
    batch.findings = guard.findings()
    batch.steps = {key: timed_calls[key].ticks.error.step for each in batch.rounds for key in each}
    return batch
