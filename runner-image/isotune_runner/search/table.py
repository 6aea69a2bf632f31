"""The search of a run with problems: what is in use, then a strategy, then the cross timings."""

from collections.abc import Iterator, Sequence

from isotune.schema.trial import Candidate
from isotune.space.problem_spaces import ProblemSpaces
from isotune_runner.search.base import MayGiveUp, Strategy
from isotune_runner.search.cross_timing import CrossTiming


def opening(spaces: ProblemSpaces, *, with_baseline: bool) -> Iterator[Candidate]:
    """What each row has to beat. Where `current` gives that, the default follows."""
    numbers = range(len(spaces.problems))
    for number in numbers:
        if with_baseline and (default := spaces.default(number)):
            baseline = Candidate(key="baseline", parameters=default.parameters, baseline=True)
            yield baseline.on(number, default.problem)
        if in_use := spaces.in_use(number):
            yield in_use
    yield from filter(None, map(spaces.default, numbers))


class TableSearch:
    def __init__(
        self, first: Iterator[Candidate], inner: Strategy, cross_timing: CrossTiming | None
    ) -> None:
        self._first, self._inner, self._cross_timing = first, inner, cross_timing
        self._taken: set[str] = set()
        self._awaited: dict[str, Candidate] = {}
        """Ours that the strategy has not heard of."""

    @property
    def gave_up(self) -> bool:
        return isinstance(self._inner, MayGiveUp) and self._inner.gave_up

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        self._taken.update(each.key for each in pending)
        awaited, found = {each.key: each for each in pending}, list[Candidate]()
        while len(found) < count and (candidate := self._next(awaited)):
            found.append(candidate)
            if not candidate.baseline:
                self._taken.add(candidate.key)
                awaited[candidate.key] = candidate
        return found

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, value in results:
            self._taken.add(candidate.key)
            self._awaited.pop(candidate.key, None)
            if self._cross_timing:
                self._cross_timing.tell(candidate, value)
        self._inner.tell(results)

    def _next(self, awaited: dict[str, Candidate]) -> Candidate | None:
        ours = next((each for each in self._first if each.key not in self._taken), None)
        if not ours and self._cross_timing:
            ours = self._cross_timing.next(self._taken)
        if ours:
            self._awaited |= {} if ours.baseline else {ours.key: ours}
            return ours
        known, self._awaited = [*(self._awaited | awaited).values()], {}
        return next(iter(self._inner.ask(1, known)), None)
