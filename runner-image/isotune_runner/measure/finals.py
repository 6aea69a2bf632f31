"""Times the finalists again, interleaved, so that neither luck nor drift picks the winner."""

import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from isotune.schema.spec import IsolationPolicy
from isotune.schema.trial import Candidate, Standing
from isotune_runner.errors import CandidateError
from isotune_runner.measure.idle_waiter import IdleWaiter
from isotune_runner.measure.ranking import Ranking
from isotune_runner.measure.results import failed, timed
from isotune_runner.measure.round_batch import RoundBatch
from isotune_runner.measure.timing import GuardReport, Timing

# Slow finalists get fewer rounds than it might take to tell them apart.
_ENOUGH_SECONDS = 30.0
_FEWEST_IN_A_SHORT_RUN = 20


class FinalistFailed(Exception):
    """A finalist failed. The finals go on without it."""

    def __init__(self, key: str, error: CandidateError) -> None:
        super().__init__(key, error)
        self.key, self.error = key, error


async def hold_finals(
    candidates: Sequence[Candidate],
    play: Callable[[list[list[str]]], Awaitable[RoundBatch]],
    policy: IsolationPolicy,
    idle_waiter: Callable[[], IdleWaiter],
    confirm: Callable[[list[str]], Awaitable[None]] | None = None,
    clock: Callable[[], float] = time.monotonic,
    enough: float = _ENOUGH_SECONDS,
    share: float = math.inf,
) -> list[Standing]:
    """A standing for each candidate, in their order. May raise `NotExclusive`.

    `play` gets orders of keys, and plays one or more of them, as `batch.play` does. `confirm` gets
    the keys that are left at the end, to check them once more. Either may raise `FinalistFailed`.
    `share` is the seconds that are in proportion to the run's trials.
    """
    started, ranking = datetime.now(UTC), Ranking(candidates)
    standings: dict[str, Standing] = {}
    watch, tainted, spent, waiting = GuardReport(), set[str](), 0.0, idle_waiter()
    dropped, steps = Counter[str](), dict[str, float]()

    def standing(key: str, samples: list[float], spoiled: bool, tied: bool = False) -> Standing:
        own = replace(watch, dropped=dropped[key], spoiled=spoiled)
        timing = Timing(samples, own, step=steps.get(key, 0.0))
        return Standing(key=key, result=timed(timing, started, policy), tied_with_best=tied)

    while True:
        try:
            if not (orders := ranking.orders()):
                if confirm:
                    await confirm(list(ranking.keys))
                break
            start = clock()
            batch = await play(orders)
        except FinalistFailed as failure:
            ranking.remove(failure.key)
            result = failed(failure.error.outcome, str(failure.error), started)
            standings[failure.key] = Standing(key=failure.key, result=result)
            continue

        watch = _with_batch(watch, batch)
        dropped.update(batch.dropped)
        steps |= batch.steps
        for each in batch.rounds:
            ranking.record(each)
        if batch.rounds:
            spent, waiting = spent + clock() - start, idle_waiter()
        if spent > enough:
            ranking.hurry()
        elif spent > share:
            ranking.hurry(_FEWEST_IN_A_SHORT_RUN)
        if policy == "Report":
            tainted |= batch.disturbed
        elif batch.disturbed:
            start = clock()
            again = await waiting.wait()
            watch = replace(watch, waited=watch.waited + clock() - start)
            if not again:
                for key in batch.disturbed:
                    ranking.remove(key)
                    standings[key] = standing(key, [], spoiled=True)
                waiting = idle_waiter()

    tied = ranking.tied()
    for key in ranking.keys:
        standings[key] = standing(key, ranking.samples(key), key in tainted, key in tied)
    return [standings[each.key] for each in candidates]


def _with_batch(watch: GuardReport, batch: RoundBatch) -> GuardReport:
    """Keeps the last batch's evidence, and what any batch had to say against itself."""
    new, old = batch.findings, watch.findings
    findings = replace(
        new, unverified=new.unverified or old.unverified, caveat=new.caveat or old.caveat
    )
    return replace(watch, findings=findings, seen=batch.seen or watch.seen)
