"""Takes the finalists through a worker: all loaded side by side, or each in its turn."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

from isotune.protocol.messages import Limits
from isotune.schema.trial import Candidate, Standing
from isotune_runner.errors import CandidateError
from isotune_runner.measure import round_batch
from isotune_runner.measure.device_session import CANDIDATE, DeviceSession
from isotune_runner.measure.finals import FinalistFailed, hold_finals
from isotune_runner.measure.loader import BuiltCandidate
from isotune_runner.measure.sequential_finals import hold_sequential_finals
from isotune_runner.measure.steps import Steps
from isotune_runner.measure.timing import Timing

# In seconds. Each sample of such finals pays for new inputs and an untimed call.
_ENOUGH_IN_SEQUENCE = 10.0


@dataclass(frozen=True)
class Builds:
    by_key: dict[str, BuiltCandidate | CandidateError]

    @classmethod
    async def of(
        cls,
        candidates: Sequence[Candidate],
        build: Callable[[Candidate], Awaitable[BuiltCandidate]],
    ) -> Self:
        async def attempt(candidate: Candidate) -> tuple[str, BuiltCandidate | CandidateError]:
            try:
                return candidate.key, await build(candidate)
            except CandidateError as error:
                return candidate.key, error

        return cls(dict(await asyncio.gather(*map(attempt, candidates))))

    def get(self, key: str) -> BuiltCandidate:
        """Raises what its build raised."""
        if isinstance(built := self.by_key[key], CandidateError):
            raise built
        return built


async def in_sequence(
    steps: Steps,
    candidates: Sequence[Candidate],
    limits: Limits,
    builds: Builds,
) -> list[Standing]:
    async def turn(candidate: Candidate, round: int) -> Timing:
        one = {"max_samples": 1, "warmup": None if round else steps.sampling.warmup}
        async with steps.loaded(builds.get(candidate.key), limits, for_a_trial=False, judged=False):
            await steps.first_run(limits, DeviceSession.launch, CANDIDATE)
            sampling = steps.sampling.model_copy(update=one)
            return await steps.time(limits, limits.timeout, (), sampling)

    async def confirm(candidate: Candidate) -> None:
        async with steps.loaded(builds.get(candidate.key), limits, for_a_trial=False):
            await steps.check(limits)
            await steps.confirm(CANDIDATE, limits, alone=True, may_win=True)

    policy, idle_waiter = steps.sampling.policy, partial(steps.idle_waiter, limits)
    return await hold_sequential_finals(
        candidates, turn, policy, idle_waiter, _ENOUGH_IN_SEQUENCE, confirm
    )


async def side_by_side(
    steps: Steps,
    candidates: Sequence[Candidate],
    limits: Limits,
    builds: Builds,
    share: float,
) -> list[Standing]:
    order = [each.key for each in candidates]
    first_runs: dict[str, float] = {}

    async def load_all(keys: Sequence[str]) -> None:
        """In a new worker too, after a finalist has ended the last."""
        await steps.worker.open()
        for key in sorted(set(keys) - steps.worker.loaded, key=order.index):
            try:
                await steps.load(key, builds.get(key), limits)
                start = steps.clock()
                await steps.run(limits, limits.timeout, DeviceSession.check, key)
                first_runs[key] = steps.clock() - start
            except CandidateError as error:
                raise FinalistFailed(key, error) from None

    async def play(orders: list[list[str]]) -> round_batch.RoundBatch:
        await load_all(keys := list({key for order in orders for key in order}))
        rounds = 2 * round_batch.TRIES * sum(first_runs[key] for key in keys)
        try:
            await steps.wake(min(keys, key=first_runs.__getitem__), limits, limits.timeout)
            seconds = limits.timeout + round_batch.LONGEST_BATCH + rounds
            played = await steps.run(limits, seconds, DeviceSession.play, orders)
            await steps.check_clock(limits)
        except CandidateError as error:
            culprit = steps.worker.at_fault()
            raise FinalistFailed(culprit if culprit in keys else keys[0], error) from None
        steps.note_use()
        return played

    async def confirm(keys: list[str]) -> None:
        await load_all(keys)
        for key in keys:
            try:
                await steps.confirm(key, limits, alone=False, may_win=True)
            except CandidateError as error:
                raise FinalistFailed(key, error) from None

    with steps.paused(True):
        await steps.unload(list(steps.worker.loaded), limits)
        policy, idle_waiter = steps.sampling.policy, partial(steps.idle_waiter, limits)
        return await hold_finals(
            candidates, play, policy, idle_waiter, confirm, steps.clock, share=share
        )
