"""The trials of all problems, and which of them the model needs for any one."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isotune.schema.objective import Goal, loss_of
from isotune.schema.trial import Parameters
from isotune.space.axis import Array, fingerprints
from isotune.space.points import Points
from isotune_runner.search.warm_start import History, nearest_point

MOST_USED = 224
"""A fit costs the cube of this."""

# Beyond this logarithm of the slowdown, it matters less and less how slow a trial was.
_SLOW = 0.35
# Two texts, or two runs, are as unlike as sizes that are so many doublings apart.
_UNLIKE = 4.0
_MOST_TEXTS = 16
_MOST_BORROWED = 2000


@dataclass(frozen=True)
class Trials:
    """Each has a row."""

    points: Array
    problems: Array
    scores: Array
    """0 for the best of its problem, less for the rest, and NaN for a failure."""


class JointEvidence:
    def __init__(
        self, problems: Sequence[Parameters], points: Points, goal: Goal, earlier: Sequence[History]
    ) -> None:
        """An earlier run's problems come after this run's, as if they had one more dimension."""
        self._goal, self._width = goal, len(points.axes)
        self._points: dict[int, list[Array]] = defaultdict(list)
        self._losses: dict[int, list[float]] = defaultdict(list)
        self._ranked: dict[int, Trials] = {}
        self.count = 0
        self.has_failures = False
        self.worked: set[int] = set()
        self._failed: dict[int, list[int]] = defaultdict(list)
        """By fingerprint, the problems on which each configuration has failed."""
        numbers: dict[tuple[Any, ...], int] = {(0, *p.values()): n for n, p in enumerate(problems)}
        borrowed = []
        for run, history in enumerate(earlier, 1):
            for values, value in history[:: 1 + len(history) // _MOST_BORROWED]:
                if (point := nearest_point(values, points)) is not None:
                    key = (run, *(_scalar(values.get(name)) for name in problems[0]))
                    borrowed.append((numbers.setdefault(key, len(numbers)), point, value))
        runs, *dimensions = zip(*numbers, strict=True)
        blocks = [*(_places(each) for each in dimensions), _places([*map(str, runs)])]
        self.places = np.hstack([np.zeros((len(numbers), 1)), *blocks])
        """For each problem, a row in which a distance of 1 is a doubling. It is never empty."""
        kinds = [not isinstance(each[0], str) for each in dimensions] + [False]
        self.are_sizes = np.repeat([False, *kinds], [1, *(each.shape[1] for each in blocks)])
        self._sizes = np.zeros(len(numbers), np.intp)
        for each in borrowed:
            self.add(*each)

    def add(self, problem: int, point: Array, value: float | None) -> None:
        self._points[problem].append(point)
        self._losses[problem].append(math.inf if value is None else loss_of(value, self._goal))
        self._ranked.pop(problem, None)
        self._sizes[problem] += 1
        self.count += 1
        fingerprint = int(fingerprints(point[None])[0])
        if value is None:
            self.has_failures = True
            self._failed[fingerprint].append(problem)
        else:
            self.worked.add(fingerprint)

    def has_worked(self, problem: int) -> bool:
        return min(self._losses[problem], default=math.inf) < math.inf

    def tried(self, problem: int) -> int:
        return len(self._losses[problem])

    def strikes(self, fingerprint: int) -> int:
        """How often one that has never worked has failed where another did not."""
        if fingerprint not in self._failed or fingerprint in self.worked:
            return 0
        return sum(map(self.has_worked, self._failed[fingerprint]))

    def around(self, likeness: Array) -> Trials:
        """All, if they are few. Else most of the likest problems', and the best of others'."""
        order = np.argsort(-likeness, kind="stable")
        order = order[self._sizes[order] > 0][: MOST_USED if self.count <= MOST_USED else 48]
        parts = [self._of(problem) for problem in order.tolist()]
        # In twos, since a problem's level takes up all that one trial says.
        ranks = [(2 + at) * (1 + np.arange(len(e.scores)) // 2) for at, e in enumerate(parts)]
        kept = np.argsort(np.concatenate([[], *ranks]), kind="stable")[:MOST_USED]
        return Trials(
            np.concatenate([np.zeros((0, self._width)), *(each.points for each in parts)])[kept],
            np.concatenate([np.zeros(0, np.intp), *(each.problems for each in parts)])[kept],
            np.concatenate([[], *(each.scores for each in parts)])[kept],
        )

    def _of(self, problem: int) -> Trials:
        """By turns the best and the newest."""
        if problem not in self._ranked:
            losses = np.array(self._losses[problem])
            pairs = np.column_stack(
                [np.argsort(losses, kind="stable"), np.arange(len(losses))[::-1]]
            )
            order = [*dict.fromkeys(pairs.reshape(-1).tolist())][:MOST_USED]
            worked = np.isfinite(losses)
            scores = np.full(len(losses), np.nan)
            if worked.any():
                behind = losses[worked] - losses[worked].min()
                scores[worked] = -_SLOW * np.log1p(np.minimum(behind, 5) / _SLOW)
            points = np.array(self._points[problem])[order]
            self._ranked[problem] = Trials(points, np.full(len(order), problem), scores[order])
        return self._ranked[problem]


def _scalar(value: object) -> object:
    return value if isinstance(value, int | float | str) else None


def _places(values: Sequence[Any]) -> Array:
    """Of one dimension. A value that an earlier run lacks lies in the middle."""
    if isinstance(values[0], str):
        texts = [text for text, _ in Counter(values).most_common(_MOST_TEXTS)]
        marks = np.array([[each == text for text in texts] for each in values], float)
        is_pair = len(texts) <= 2
        places: Array = _UNLIKE * (marks[:, 1:] if is_pair else marks / 2**0.5)
        return places
    numbers = np.array(
        [each if isinstance(each, int | float) else np.nan for each in values], float
    )
    if np.nanmin(numbers) > 0:
        places = np.log2(numbers)
    else:
        places = np.arcsinh(numbers / np.abs(numbers[np.abs(numbers) > 0]).min(initial=1e300)) * 1.5
    column: Array = np.nan_to_num(places, nan=float(np.nanmean(places)))[:, None]
    return column if np.ptp(column) else column[:, :0]
