"""Ranks finalists by their ratios within each round, in which a device's drift cancels."""

import math
import random
import statistics
from collections.abc import Sequence

from isotune.schema.trial import Candidate
from isotune_runner.measure.round_batch import Round
from isotune_runner.measure.statistics import FEWEST_FOR_AN_INTERVAL, MedianEstimate, estimate

_TIE = math.log(1.025)
# One that has lost by less plays on. If it left, drift could make its median look like a winner's.
_OUT_OF_REACH = math.log(1.1)
# An interval this narrow that still holds the edge of a tie would hold it for many more rounds.
_SHARP = math.log(1.01)
# The first look only sends off those that are out of reach.
_FIRST_VERDICT, _MOST_ROUNDS = 10, 60
_LOOKS = (FEWEST_FOR_AN_INTERVAL, *range(_FIRST_VERDICT, _MOST_ROUNDS + 1, 5))
_BETWEEN_VISITS, _FAR_BEHIND = 10, 20


class Ranking:
    """Says which rounds are still needed, and then who won. It times nothing itself."""

    def __init__(self, candidates: Sequence[Candidate], seed: int | None = None) -> None:
        self.keys = [each.key for each in candidates]
        self._to_beat = {each.key for each in candidates if each.default or each.baseline}
        self._barred = {each.key for each in candidates if each.baseline}
        self._playing = set(self.keys)
        self._rounds: list[Round] = []
        self._random = random.Random(seed)
        self._over = False

    def orders(self) -> list[list[str]]:
        """The rounds up to the next look at the results, each shuffled. None once it is decided."""
        played = len(self._rounds)
        if self._over or not self.keys:
            return []
        look = next(each for each in _LOOKS if each > played)
        orders = []
        for number in range(played + 1, look + 1):
            # The one to beat keeps coming back. Once it has lost, a slow one need not set the pace.
            due = self._playing | (set() if number % _BETWEEN_VISITS else self._visitors())
            keys = [key for key in self.keys if key in due]
            orders.append(self._random.sample(keys, len(keys)))
        return orders

    def record(self, taken: Round) -> None:
        self._rounds.append(taken)
        if len(self._rounds) in _LOOKS:
            self._look()

    def hurry(self, rounds: int = FEWEST_FOR_AN_INTERVAL) -> None:
        """Time is up: ends once there are so many, by default as soon as there are intervals."""
        self._over |= len(self._rounds) >= rounds

    def remove(self, key: str) -> None:
        """Those that had lost to it are back in."""
        self.keys.remove(key)
        self._playing = set(self.keys)
        self._over &= len(self._rounds) >= _MOST_ROUNDS

    def samples(self, key: str) -> list[float]:
        return [each[key] for each in self._rounds if key in each]

    def tied(self) -> set[str]:
        """The winner, and each that can't be told from it."""
        if (leader := self._leader()) is None:
            return set()
        return {key for key in self.keys if not _differs(self._against(key, leader))}

    def _visitors(self) -> set[str]:
        """Drift is little beside the lead over one that is this slow."""
        first = self._rounds[0] if self._rounds else {}
        most = _FAR_BEHIND * min(first.values(), default=0)
        return {key for key in self._to_beat if first.get(key, 0) <= most}

    def _look(self) -> None:
        leader, undecided = self._leader(), False
        if leader is not None:
            self._playing = set()
            for key in self.keys:
                low, high = self._against(key, leader).interval or (-math.inf, math.inf)
                if low <= _OUT_OF_REACH and not (key in self._barred and high < -_OUT_OF_REACH):
                    self._playing.add(key)
                is_decided = key in self._barred or low > _TIE or -_TIE <= low <= high <= _TIE
                undecided |= not (is_decided or high - low <= _SHARP)
        played = len(self._rounds)
        self._over = played >= (_MOST_ROUNDS if undecided else _FIRST_VERDICT)

    def _leader(self) -> str | None:
        """By the median that is reported. One that leads only for having left early is back in."""
        able = [key for key in self.keys if key not in self._barred]
        return min(able, key=lambda key: statistics.median(self.samples(key)), default=None)

    def _against(self, key: str, leader: str) -> MedianEstimate:
        shared = [each for each in self._rounds if key in each and leader in each]
        return estimate([math.log(each[key] / each[leader]) for each in shared])


def _differs(ratio: MedianEstimate) -> bool:
    low, high = ratio.interval or (0.0, 0.0)
    return abs(ratio.median) > _TIE and (low > 0 or high < 0)
