"""Many runners' searches on a virtual clock, for more seeds than real processes have time for.

Each runner has its own real strategy and goes round as the real loop does with a window of one: it
reports, hears of all finished trials and open claims, chooses, and claims. A choice takes time, in
which another runner may claim the same candidate, and then it chooses again.
"""

import heapq
import math
import random
from collections.abc import Iterator

from benchmarks.regret import MARKS, Recorded
from isotune.schema.trial import Candidate
from isotune_runner.search.choice import make

# In trials' lengths. Runners start within one trial of each other, and so stay nearly in step.
_STAGGER, _CHOOSING = 1.0, (0.01, 0.08)


def regrets(space: Recorded, count: int, seed: int) -> list[float]:
    """At each of MARKS, among the trials with the lowest numbers, as a budget would cut them."""
    rng = random.Random(seed)
    claimed: dict[str, float] = {}
    pending: dict[str, Candidate] = {}
    observations: list[tuple[Candidate, float | None]] = []

    def runner(ordinal: int) -> Iterator[float]:
        """Yields how long its next step takes."""
        given = {"goal": "minimize", "budget": MARKS[-1], "seed": seed + 1_000_003 * ordinal}
        search, told = make("model", space.configurations, **given), 0
        offers = [space.configurations.default()]
        while offers:
            if (offer := offers[0]).key not in claimed:
                seconds = space.seconds[offer.key]
                claimed[offer.key], pending[offer.key] = seconds or math.inf, offer
                yield 1.0
                observations.append((pending.pop(offer.key), seconds))
            search.tell(observations[told:])
            told, offers = len(observations), search.ask(1, list(pending.values()))
            yield rng.uniform(*_CHOOSING)

    due = sorted((rng.uniform(0, _STAGGER), n, runner(n)) for n in range(count))
    # Regret is 0 once the optimum is claimed.
    while due and len(claimed) < MARKS[-1] and space.optimum not in claimed.values():
        now, ordinal, steps = heapq.heappop(due)
        if (delay := next(steps, None)) is not None:
            heapq.heappush(due, (now + delay, ordinal, steps))
    times = list(claimed.values())
    return [1 - space.optimum / min(times[:mark]) for mark in MARKS]
