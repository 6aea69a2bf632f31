"""Finals for candidates that can't be held ready side by side, so that each sample is a turn.

Whatever a turn needs is set up for it and cleared away after it, as for a trial. No finalist then
meets another's memory, threads or child processes.
"""

import statistics
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from isotune.schema.spec import IsolationPolicy
from isotune.schema.trial import Candidate, Isolation, Outcome, Standing
from isotune_runner.errors import CandidateError
from isotune_runner.measure.finals import FinalistFailed, hold_finals
from isotune_runner.measure.idle_waiter import IdleWaiter
from isotune_runner.measure.round_batch import Round, RoundBatch
from isotune_runner.measure.timing import Timing


async def hold_sequential_finals(
    candidates: Sequence[Candidate],
    turn: Callable[[Candidate, int], Awaitable[Timing]],
    policy: IsolationPolicy,
    idle_waiter: Callable[[], IdleWaiter],
    enough: float,
    confirm: Callable[[Candidate], Awaitable[None]] | None = None,
) -> list[Standing]:
    """`turn` gets the number of its round, and waits for quiet itself. After `enough` seconds, the
    finals end as soon as there are intervals. `turn` and `confirm` may raise `CandidateError`."""
    by_key, played = {each.key: each for each in candidates}, 0
    spoiled: dict[str, Isolation] = {}

    async def play(orders: list[list[str]]) -> RoundBatch:
        nonlocal played
        batch, taken = RoundBatch(), Round()
        for key in orders[0]:
            try:
                timing = await turn(by_key[key], played)
            except CandidateError as error:
                raise FinalistFailed(key, error) from None
            watch = timing.watch
            if watch.spoiled and policy == "Strict":
                spoiled[key] = watch.isolation()
                message = f"every attempt was disturbed: {watch.seen}"
                raise FinalistFailed(key, CandidateError(Outcome.DISTURBED, message))
            taken[key] = statistics.median(timing.samples)
            unverified = watch.findings.unverified or batch.findings.unverified
            batch.findings = replace(watch.findings, unverified=unverified)
            batch.dropped[key], batch.seen = watch.dropped, watch.seen or batch.seen
            if watch.spoiled:
                batch.disturbed.add(key)
        batch.rounds, played = [taken], played + 1
        return batch

    async def confirm_each(keys: list[str]) -> None:
        for key in keys:
            try:
                if confirm:
                    await confirm(by_key[key])
            except CandidateError as error:
                raise FinalistFailed(key, error) from None

    standings = await hold_finals(
        candidates, play, policy, idle_waiter, confirm_each, enough=enough
    )
    return [_with(each, spoiled[each.key]) if each.key in spoiled else each for each in standings]


def _with(standing: Standing, isolation: Isolation) -> Standing:
    result = standing.result.model_copy(update={"isolation": isolation})
    return standing.model_copy(update={"result": result})
