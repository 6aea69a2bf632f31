"""Configurations drawn at random, none twice."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from isotune.schema.trial import Candidate
from isotune.space.axis import Array
from isotune.space.configurations import Configurations
from isotune.space.points import Points
from isotune_runner.search.base import SearchSetting
from isotune_runner.search.seen import Seen

_BATCH = 256
# Batches in a row with nothing new, after which drawing is given up.
_PATIENCE = 16
# How far the walk for what drawing missed may go in a space that can't be listed.
_BLOCKS = 2**12


class Random:
    learns = False

    def __init__(self, configurations: Configurations, seed: int) -> None:
        self._seen = Seen(configurations)
        self._ahead = Shuffled(configurations.points, self._seen, np.random.default_rng(seed))

    @property
    def gave_up(self) -> bool:
        return not self._ahead.met_all

    def ask(self, count: int, pending: Sequence[Candidate] = ()) -> list[Candidate]:
        for candidate in pending:
            self._seen.add(candidate)
        return [self._seen.propose(point) for point in islice(self._ahead, count)]

    def tell(self, results: Sequence[tuple[Candidate, float | None]]) -> None:
        for candidate, _ in results:
            self._seen.add(candidate)


class Shuffled(Iterator[Array]):
    """Points not yet seen, until it finds none. The caller adds each to `seen`."""

    def __init__(self, points: Points, seen: Seen, rng: np.random.Generator) -> None:
        self.met_all = False
        self._ahead = self._each(points, seen, rng)

    def __next__(self) -> Array:
        return next(self._ahead)

    def _each(self, points: Points, seen: Seen, rng: np.random.Generator) -> Iterator[Array]:
        in_vain = 0
        while in_vain < _PATIENCE:
            in_vain += 1
            for point in seen.each_new(points.draw(rng, _BATCH)):
                in_vain = 0
                yield point
        # The last few points of a space are quicker found by looking at them all.
        if all(axis.count for axis in points.axes):
            (_, is_listed), blocks = points.size(), points.walk()
            for block in islice(blocks, None if is_listed else _BLOCKS):
                yield from seen.each_new(rng.permutation(block))
            self.met_all = next(blocks, None) is None


def make(search: SearchSetting) -> Random:
    return Random(search.configurations, search.seed)
