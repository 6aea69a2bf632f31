"""Repeats what the same search chose last time, whose binaries are all in the build cache.

A search follows its timings, so their noise alone would lead a second run to other candidates.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence

from isotune.protocol.messages import Observation
from isotune.schema.trial import Candidate
from isotune_runner.build.cache import BuildCache

_Choices = list[tuple[Candidate, float | None]]

# The earlier search saw another device if over this share of results differ by over this share.
# Both are high, since a pruned trial's value may be that of one cold launch.
_MOST_DIFFERENT, _NOISE = 2 / 3, 1 / 2
_FEWEST_TO_JUDGE = 12
# In seconds. A build that was given up is not in the cache, and would hold up the next run too.
_SLOW_FAILURE = 5.0


class EarlierChoices:
    def __init__(self, cache: BuildCache, search: object) -> None:
        """The `repr` of `search` has all that decides its choices, but for the results."""
        self._cache, self._inputs = cache, ("choices", search)
        found = cache.find(_Choices, self._inputs) or []
        self._ahead = deque(candidate for candidate, _ in found)
        self._earlier = {candidate.key: value for candidate, value in found}
        self._chosen: dict[str, Candidate] = {}
        self._values: dict[str, float | None] = {}
        self._compared = self._different = 0

    def tell(self, observations: Sequence[Observation]) -> None:
        for each in observations:
            self._values[key := each.candidate.key] = each.value
            if each.value is None and (each.candidate.cost or 0) >= _SLOW_FAILURE:
                self._chosen.pop(key, None)
            if key in self._earlier:
                self._compared += 1
                self._different += _differ(each.value, self._earlier[key])
                if self._earlier[key] is None and each.value is not None:
                    self._ahead.clear()  # The earlier search kept away from what works now.
        if self._different > _MOST_DIFFERENT * max(self._compared, _FEWEST_TO_JUDGE):
            self._ahead.clear()

    def take(self, count: int, pending: Collection[str]) -> list[Candidate]:
        """Empty once the search must choose for itself."""
        found: list[Candidate] = []
        while self._ahead and len(found) < count:
            candidate = self._ahead.popleft()
            if candidate.key not in self._values and candidate.key not in pending:
                found.append(candidate)
        return found

    def note(self, chosen: Sequence[Candidate]) -> None:
        self._chosen |= {each.key: each for each in chosen}

    def keep(self) -> None:
        """For the next run. Nothing is told of a baseline's trial."""
        tried = (e for e in self._chosen.values() if e.key in self._values or e.baseline)
        self._cache.keep(_Choices, self._inputs, [(e, self._values.get(e.key)) for e in tried])


def _differ(value: float | None, earlier: float | None) -> bool:
    if value is None or earlier is None:
        return value is not earlier
    return not math.isclose(value, earlier, rel_tol=_NOISE)
