"""A device and its guard as arithmetic, on a clock that moves only when something runs."""

from isotune_runner.devices.guard import Findings
from isotune_runner.measure.timed_call import TimedCall

STRANGER = "a stranger"


class PaperDevice:
    """While `is_shared(now)`, a run takes twice as long, and the guard sees it."""

    def __init__(self, is_shared=lambda now: False, stretch=0.0, findings=None):
        self.now, self.stretch, self.batches, self.polls = 0.0, stretch, [], 0
        self._is_shared, self._findings, self._seen = is_shared, findings or Findings(), False

    def clock(self):
        return self.now

    async def sleep(self, seconds):
        self.now += seconds

    def timed_call(self, times, **more):
        """`times` yields what one run takes in each batch."""

        def run(repeats):
            shared = self._is_shared(self.now)
            seconds = repeats * next(times) * (2 if shared else 1)
            self.batches.append(repeats)
            self.now, self._seen = self.now + seconds, self._seen or shared
            return seconds

        return TimedCall(run, **more)

    def begin(self):
        pass

    def before(self):
        self._seen = False

    def after(self):
        self.polls += 1
        return STRANGER if self._seen else None

    async def look(self):
        return STRANGER if self._is_shared(self.now) else None

    def findings(self):
        return self._findings
