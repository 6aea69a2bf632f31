"""What a first run pays once on this device, for loading code and touching new memory."""

import resource
from collections import deque

# In seconds. The most holds until enough has been seen. The least is for a GPU, then for a CPU.
_MOST, _LEAST = 0.02, {False: 1e-4, True: 1e-3}
# The most that a page fault takes, which is to clear a huge page.
_PAGE_FAULT = 2.5e-4
_FEWEST, _REMEMBERED = 5, 16


class FirstRuns:
    """Learns it from each candidate that is sampled after its first run."""

    def __init__(self, on_host: bool) -> None:
        self._on_host, self._least = on_host, _LEAST[on_host]
        self._costs = deque[float](maxlen=_REMEMBERED)

    def note(self, first: float, fastest: float) -> None:
        self._costs.append(first - fastest)

    def allowance(self) -> float:
        if len(self._costs) < _FEWEST:
            return _MOST
        return min(max(2 * max(self._costs), self._least), _MOST)

    def paging_seconds(self) -> float:
        """The most that page faults have cost so far. One candidate's say nothing of another's."""
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return _PAGE_FAULT * (usage.ru_minflt + usage.ru_majflt) * self._on_host
