"""Decides when a candidate is so clearly worse than the best that timing it can stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from isotune.protocol.messages import Definition, Observation
from isotune.schema.objective import TIME
from isotune.schema.trial import Candidate
from isotune_runner.measure.statistics import estimate

# Each holds the ratio to the best that prunes after 1, 2, and 3 or more samples.
_ON_A_GPU = (1.05, 1.02, 1.01)
_BEYOND_ANY_DRIFT = (3.0, 2.0, 2.0)
_BESIDE_THE_BEST = (3.0, 1.25, 1.1)
_FIRST_ON_A_GPU = 1.1
# In seconds. The check evicts the caches, and a short kernel needs several launches to refill them.
_COLD_START_ON_THE_HOST = 2e-3
_MOST_RETIMINGS = 3


@dataclass(frozen=True)
class Timed:
    seconds: float
    speed: float = 1.0
    """Of the device meanwhile, as `Findings.speed` has it."""
    assumed: bool = False
    """Whether that speed is only the highest that it can have been."""

    def at(self, speed: float) -> float:
        """The longest that the same work can take on the device at that speed."""
        return self.seconds * max(self.speed / speed, 1.0)


class BestTime:
    """The run's best time so far, as the runner's main process knows it."""

    def __init__(self, definition: Definition) -> None:
        objective = definition.objective
        # A derived metric may rank candidates otherwise than their times do.
        wants_speed = objective.metric == TIME and objective.goal == "minimize"
        self.prunes = definition.sampling.prune and wants_speed
        self._timed: dict[str, Timed] = {}
        self._values: dict[str, float] = {}
        self._own: Timed | None = None
        self._told: float | None = None
        self._top_speed = 1.0

    def tell(self, observations: Sequence[Observation]) -> None:
        """A trial that is told of again with no value has been disqualified."""
        for each in observations:
            key = each.candidate.key
            # The baseline can't win, so a candidate that is slower than it still may.
            if each.value is not None and not each.candidate.baseline:
                self._values[key] = each.value
                self._told = min(each.value, self._told or each.value)
            elif key in self._values or key in self._timed:
                self._values.pop(key, None)
                self._timed.pop(key, None)
                self._told = min(self._values.values(), default=None)
                self._own = min(self._timed.values(), key=lambda t: t.seconds, default=None)

    def note(self, candidate: Candidate, timed: Timed) -> None:
        """Of this runner's own trials."""
        self._top_speed = max(self._top_speed, timed.speed)
        if not candidate.baseline:
            self._timed[candidate.key] = timed
            if not (self._own and self._own.seconds <= timed.seconds):
                self._own = timed

    def to_beat(self, candidate: Candidate) -> tuple[Timed, ...]:
        """Empty if this candidate must be timed in full."""
        if candidate.default or candidate.baseline or not self.prunes:
            return ()
        # Another runner's may have been timed at any speed.
        told = Timed(self._told, self._top_speed, assumed=True) if self._told else None
        return tuple(filter(None, (self._own, told)))


@dataclass
class PruneThreshold:
    """What one candidate is held against. The least that its median may be speaks for it."""

    to_beat: Sequence[Timed]
    on_host: bool
    precision: float
    retime: Callable[[], float] | None = None
    """Takes a sample of the best now. A CPU drifts too much for an old time to settle a close
    call. It needs no guard, since a disturbed best only spares the candidate."""
    speed: float = math.inf
    """The device's while this candidate is timed, once the guard has told it."""
    _retimed: list[float] = field(default_factory=list)

    @property
    def best(self) -> float:
        """What the best might take now."""
        return min(each.at(self.speed) for each in self.to_beat)

    def may_be_beaten_by(self, seconds: float) -> bool:
        """Whether it lost by no more than the device has slowed down since the best was timed."""
        best = min(self.to_beat, key=lambda each: (each.seconds, each.assumed))
        return not best.assumed and best.seconds < seconds < best.at(self.speed) / _ON_A_GPU[1]

    def rules_out_first_run(self, seconds: float, allowance: float) -> bool:
        """`allowance` is for what a first run pays once."""
        ratio = _BEYOND_ANY_DRIFT[0] if self.on_host else _FIRST_ON_A_GPU
        return seconds > ratio * self.best + allowance

    def rules_out(self, samples: Sequence[float], margin: float = 0.0) -> bool:
        """`margin` is what the timer may have added to a sample."""
        fastest, _ = estimate(samples).interval or (min(samples), None)
        fastest -= margin
        step = min(len(samples), 3) - 1
        is_warming = bool(step) and samples[-1] < min(samples[:-1]) * (1 - self.precision)
        if self.on_host and (is_warming or not step):
            fastest -= _COLD_START_ON_THE_HOST
        if fastest > _BEYOND_ANY_DRIFT[step] * self.best:
            return True
        if is_warming:
            return False
        if not self.on_host:
            return fastest > max(_ON_A_GPU[step], 1 + self.precision) * self.best
        ratio = _BESIDE_THE_BEST[step]
        if not self.retime or fastest <= ratio * self.best or len(self._retimed) >= _MOST_RETIMINGS:
            return False
        self._retimed.append(self.retime())
        return fastest > ratio * max(self._retimed[-2:])
