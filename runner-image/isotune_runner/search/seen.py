"""The configurations that a strategy must not propose."""

from collections.abc import Iterator

import numpy as np

from isotune.schema.trial import Candidate
from isotune.space.axis import Array, fingerprints
from isotune.space.configurations import Configurations


class Seen:
    """The default, and whatever has been proposed, claimed or told of."""

    def __init__(self, configurations: Configurations, prints: set[int] | None = None) -> None:
        """`prints` are the fingerprints of those seen so far. It adds to that very set."""
        self._configurations, self._points = configurations, configurations.points
        self._prints = set() if prints is None else prints
        self.add(configurations.default())

    def add(self, candidate: Candidate) -> Array | None:
        """Gives its point, if it has one in this space."""
        point = self._points.encode(candidate.parameters)
        if point is not None:
            self._prints.add(int(fingerprints(point[None])[0]))
        return point

    def propose(self, point: Array) -> Candidate:
        self._prints.add(int(fingerprints(point[None])[0]))
        return self._configurations.candidate(self._points.decode(point))

    def without(self, points: Array) -> Array:
        """Those of `points` that are new, each once."""
        prints, firsts = np.unique(fingerprints(points), return_index=True)
        seen = np.fromiter(map(self._prints.__contains__, prints.tolist()), bool, len(prints))
        new: Array = points[np.sort(firsts[~seen])]
        return new

    def each_new(self, points: Array) -> Iterator[Array]:
        """Those of `points` that are still new when their turn comes."""
        for point, fingerprint in zip(points, fingerprints(points).tolist(), strict=True):
            if fingerprint not in self._prints:
                yield point
