"""Decides when a candidate is so clearly worse than the best that timing it can stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from isotune.api.objective import TIME
from isotune.api.protocol import Definition, Lesson
from isotune.api.trial import Candidate
from isotune_runner.measure.statistics import estimate

# Each holds the ratio to the best that prunes after 1, 2, and 3 or more samples.
_ON_A_GPU = (1.05, 1.02, 1.01)
_BEYOND_ANY_DRIFT = (3.0, 2.0, 2.0)
_BESIDE_THE_BEST = (3.0, 1.25, 1.1)
_FIRST_ON_A_GPU = 1.1
_MOST_RETIMINGS = 3


class Best:
    """The run's best time so far, as the runner's main process knows it."""

    def __init__(self, definition: Definition) -> None:
        objective = definition.objective
        # A derived metric may rank candidates otherwise than their times do.
        wants_speed = objective.metric == TIME and objective.goal == "minimize"
        self.prunes = definition.sampling.prune and wants_speed
        self._seconds: float | None = None

    def tell(self, lessons: Sequence[Lesson]) -> None:
        for each in lessons:
            self.note(each.candidate, each.value)

    def note(self, candidate: Candidate, seconds: float | None) -> None:
        # The baseline can't win, so a candidate that is slower than it still may.
        if seconds is not None and not candidate.baseline:
            self._seconds = min(seconds, self._seconds or seconds)

    def to_beat(self, candidate: Candidate) -> float | None:
        """None if this candidate must be timed in full."""
        spared = candidate.default or candidate.baseline or not self.prunes
        return None if spared else self._seconds


@dataclass
class Bar:
    """What one candidate is held against. The least that its median may be speaks for it."""

    best: float
    on_host: bool
    precision: float
    retime: Callable[[], float] | None = None
    """Takes a sample of the best now. A CPU drifts too much for an old time to settle a close
    call. It needs no guard, since a disturbed best only spares the candidate."""
    _retimed: list[float] = field(default_factory=list)

    def rules_out_first_run(self, seconds: float, allowance: float) -> bool:
        """`allowance` is for what a first run pays once."""
        ratio = _BEYOND_ANY_DRIFT[0] if self.on_host else _FIRST_ON_A_GPU
        return seconds > ratio * self.best + allowance

    def rules_out(self, samples: Sequence[float]) -> bool:
        fastest, _ = estimate(samples).interval or (min(samples), None)
        step = min(len(samples), 3) - 1
        if fastest > _BEYOND_ANY_DRIFT[step] * self.best:
            return True
        if step and samples[-1] < min(samples[:-1]) * (1 - self.precision):
            return False  # It is still warming up.
        if not self.on_host:
            return fastest > max(_ON_A_GPU[step], 1 + self.precision) * self.best
        ratio = _BESIDE_THE_BEST[step]
        if not self.retime or fastest <= ratio * self.best or len(self._retimed) >= _MOST_RETIMINGS:
            return False
        self._retimed.append(self.retime())
        return fastest > ratio * max(self._retimed[-2:])
