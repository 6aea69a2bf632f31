"""What is timed, and how one sample of it is taken."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from isotune.schema.trial import Outcome
from isotune_runner.errors import CandidateError
from isotune_runner.measure.timer_error import Ticks

_MOST_REPEATS = 10_000


@dataclass
class TimedCall:
    run: Callable[[int], float]
    """Runs the candidate that many times, and gives the seconds for them all."""
    prepare: Callable[[], None] | None = None
    """Must precede every sample, as a cache's flush does."""
    shortest: float = 1e-3
    """A shorter kernel is repeated within each sample, so that the timer's own error is small."""
    ticks: Ticks = field(default_factory=lambda: Ticks(0.0))
    """Told of its readings by `run`."""
    repeats: int = 1
    fastest: float = math.inf
    """Of its samples."""
    _sized: bool = False

    def get_ready(self) -> None:
        if self.prepare:
            self.prepare()

    def sample(self) -> float:
        """Seconds for one run. Call `get_ready` first."""
        elapsed = self.run(self.repeats)
        while not self._sized and self._is_too_short(elapsed):
            growth = math.ceil(1.2 * self.shortest / max(elapsed, self.shortest / 100))
            self.repeats = min(self.repeats * growth, _MOST_REPEATS)
            self.get_ready()
            elapsed = self.run(self.repeats)
        # A first run that was slow for being cold or disturbed must not fix the size for good.
        self._sized = self.repeats > 1
        if not 0 < elapsed < math.inf:
            raise CandidateError(Outcome.LAUNCH_FAILED, "the device's timer saw no work")
        self.fastest = min(self.fastest, elapsed / self.repeats)
        return elapsed / self.repeats

    def _is_too_short(self, elapsed: float) -> bool:
        return elapsed < self.shortest and self.repeats < _MOST_REPEATS
