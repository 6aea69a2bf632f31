"""How far a run has come and how long its search may take, judged from its statuses."""

import math
from collections import deque
from dataclasses import dataclass

from isotune.schema.duration import seconds
from isotune.schema.spec import Spec
from isotune.schema.status import Status

# Recent ones only: pruning speeds a search up as its best improves, and runners come and go.
_MARKS = 64
_FEWEST_MARKS = 3


@dataclass(frozen=True)
class Forecast:
    budget: int
    done: float
    """From 0 to 1, by trials or by `maxDuration`, whichever is nearer its end."""
    seconds: float | None
    """Until the search ends. None until the pace is known."""
    is_limit: bool
    """Whether `patience`, `target` or the budget may well end it sooner."""


class Pace:
    def __init__(self, space_size: int | None) -> None:
        """`space_size` is None unless it is known exactly."""
        self._space_size = space_size
        self._total: int | None = None
        self._marks: deque[tuple[float, int]] = deque(maxlen=_MARKS)

    def note(self, status: Status, now: float) -> None:
        # Only a change is a mark, so that start-up, a queue and an earlier sitting don't count.
        if status.phase != "Running":
            self._marks.clear()
        elif self._total is not None and status.trials.total > self._total:
            self._marks.append((now, status.trials.total))
        self._total = status.trials.total

    def forecast(self, spec: Spec, status: Status, now: float) -> Forecast:
        search, total = spec.search, status.trials.total
        budget = min(most := spec.budget(status.problem_count), self._space_size or most)
        done, by_trials, by_clock = total / budget, math.inf, math.inf
        if len(self._marks) >= _FEWEST_MARKS:
            (began, first), (latest, last) = self._marks[0], self._marks[-1]
            each = (latest - began) / (last - first)
            by_trials = max(budget - total, 0) * each - min(now - latest, each)
        if search.max_duration:
            allowed, used = seconds(search.max_duration), _active_seconds(spec, status)
            done, by_clock = max(done, used / allowed), allowed - used
        left = min(by_trials, by_clock)
        may_stop = search.patience is not None or search.target is not None
        return Forecast(
            budget=max(budget, total),
            done=min(done, 1),
            seconds=max(left, 0) if left < math.inf and status.phase == "Running" else None,
            is_limit=may_stop or by_trials == math.inf,
        )


def _active_seconds(spec: Spec, status: Status) -> float:
    """Close to what the ledger holds against `maxDuration`, which status leaves out."""
    if not (spent := status.time_spent):
        return 0
    side_by_side = max(1, min(spec.device.count, len(status.devices)))
    return max(spent.total - spent.starting, 0) / side_by_side
