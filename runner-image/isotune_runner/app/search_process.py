"""The process that runs the search. If it dies, another is told all that it knew."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from typing import Any

from isotune.protocol.messages import Observation, Registration
from isotune.schema.trial import Candidate
from isotune_runner.processes.channel import ProcessLost
from isotune_runner.processes.fork_server import Child, CpuPlacement, ForkServer
from isotune_runner.search.base import MayGiveUp, Strategy
from isotune_runner.search.earlier_choices import EarlierChoices
from isotune_runner.workloads.adapter import WorkloadAdapter

_log = logging.getLogger(__name__)

_LONGEST_ASK = 900
_ATTEMPTS = 3
# Choices that no result can change are taken so many at a time, which halves the ledger's claims.
_AHEAD = 8


class SearchFailed(Exception):
    pass


class Searcher:
    def __init__(
        self,
        fork_server: ForkServer[Any],
        placement: CpuPlacement,
        adapter: WorkloadAdapter,
        registration: Registration,
        threads: int,
        earlier: EarlierChoices | None = None,
    ) -> None:
        self.batch, self._earlier = adapter.batch(registration.definition), earlier
        self._fork_server, self._placement, self._threads = fork_server, placement, threads
        self._adapter, self._registration, self._starts = adapter, registration, 0
        self._child: Child[Strategy] | None = None
        self._observations: list[Observation] = []
        self._told, self._misled = 0, False
        self.gave_up = False
        """Once `ask` has given nothing: whether the space may hold more all the same."""

    def tell(self, observations: Sequence[Observation]) -> None:
        self._observations += observations
        if self._earlier:
            self._earlier.tell(observations)

    def retract(self, keys: Collection[str]) -> None:
        """Makes failures of these trials. No strategy can unlearn, so a new one is told."""
        for place, each in enumerate(self._observations):
            if each.candidate.key in keys and each.value is not None:
                self._observations[place] = each.model_copy(update={"value": None})
                self._misled = True

    async def ask(self, count: int, pending: Sequence[Candidate]) -> list[Candidate]:
        if not self._earlier:
            return await self._search(count, pending)
        if found := self._earlier.take(count, {each.key for each in pending}):
            self.batch = _AHEAD
        self._earlier.note(found := found or await self._search(count, pending))
        return found

    def keep_choices(self) -> None:
        if self._earlier:
            self._earlier.keep()

    async def _search(self, count: int, pending: Sequence[Candidate]) -> list[Candidate]:
        for _ in range(_ATTEMPTS):
            try:
                child = await self._started()
                news, self._told = self._observations[self._told :], len(self._observations)
                found, self.gave_up, learns = await child.call(
                    _LONGEST_ASK, _tell_and_ask, news, count, pending
                )
                self.batch = (
                    self._adapter.batch(self._registration.definition) if learns else _AHEAD
                )
                return found
            except ProcessLost as error:
                trouble = f"the search {error}"
                _log.warning("%s", trouble)
        raise SearchFailed(trouble)

    async def _started(self) -> Child[Strategy]:
        misled, self._misled = self._misled, False
        if misled and self._child and self._child.alive:
            await self._child.stop()
        if not (self._child and self._child.alive):
            # Equal seeds would have runners, or a restarted search, propose the same candidates.
            given, ordinal = self._registration.definition.seed, self._registration.ordinal
            digest = hashlib.sha256(f"{given} {ordinal} {self._starts}".encode())
            seed = int.from_bytes(digest.digest()[:8])
            self._starts, self._told = self._starts + 1, 0
            child = await self._fork_server.fork(self._placement)
            self._child = await child.become(
                _LONGEST_ASK, self._adapter.make_strategy, self._registration, seed, self._threads
            )
        return self._child


def _tell_and_ask(
    strategy: Strategy, news: Sequence[Observation], count: int, pending: Sequence[Candidate]
) -> tuple[list[Candidate], bool, bool]:
    """Also whether it has given up, and whether it learns from results."""
    strategy.tell([(observation.candidate, observation.value) for observation in news])
    found = strategy.ask(count, pending)
    gave_up = not found and isinstance(strategy, MayGiveUp) and strategy.gave_up
    return found, gave_up, getattr(strategy, "learns", True)
