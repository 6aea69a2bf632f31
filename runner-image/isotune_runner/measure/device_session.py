"""What a worker process holds: the device's guard, and the candidates that are loaded."""

import contextlib
import ctypes
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome
from isotune_runner.devices import guard_for
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.devices.guard import Guard
from isotune_runner.errors import CandidateError
from isotune_runner.measure import clock as worker_clock
from isotune_runner.measure import round_batch, warm_up
from isotune_runner.measure.current_program import CurrentProgram
from isotune_runner.measure.energy import in_joules
from isotune_runner.measure.first_runs import FirstRuns
from isotune_runner.measure.loaded_program import ProgramLoader
from isotune_runner.measure.loader import BuiltCandidate, LoadedCandidate, Loader
from isotune_runner.measure.new_inputs import NewInputs
from isotune_runner.measure.pruning import PruneThreshold, Timed
from isotune_runner.measure.sampling import ENOUGH_SECONDS, sample_until_precise
from isotune_runner.measure.timing import GuardReport, Timing

_Answer = TypeVar("_Answer")

CANDIDATE, BEST = "<candidate>", "<best>"
"""Names of loaded candidates. A finalist's is its key."""
# A run that takes this many seconds has woken a GPU by itself, or the host.
_WAKING_RUN = {False: 0.5, True: 0.05}
# Seconds of sampling for a trial that only has to show whether it belongs in the finals. The host's
# drift outweighs what more would tell.
_ENOUGH_TO_QUALIFY = {False: 0.1, True: 0.015}


@dataclass(frozen=True)
class Setting:
    device: DeviceInfo
    sampling: Sampling
    current_program_file: Path
    loader: Loader = field(default_factory=ProgramLoader)

    @property
    def drifts(self) -> bool:
        """Whether times drift with the host, as a wall clock's do on any device."""
        return self.device.on_host or self.sampling.clock == "wall"


class DeviceSession:
    """A trial is `load`, `check`, `time`, `check_again` and `finish`."""

    def __init__(
        self,
        backend: Backend | None,
        setting: Setting,
        guard: Callable[[DeviceInfo], Guard] = guard_for,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._info, self._drifts, self._clock = setting.device, setting.drifts, clock
        self._sampling, self._current = (
            setting.sampling,
            CurrentProgram(setting.current_program_file),
        )
        self._guard, self._is_attached = guard(self._info), False
        self._loader = setting.loader
        self._loader.open(backend, self._info, self._sampling)
        self._attach_guard()
        self._first_runs = FirstRuns(self._info.on_host)
        self._first_run: float | None = None
        """The candidate's, if it might have been pruned for it."""
        self._loaded: dict[str, LoadedCandidate] = {}

    def prepare(self, built: BuiltCandidate) -> bool:
        """Tells whether the worker is still fit for the trial."""
        return not self._loader.prepare(built) or self.is_tidy()

    def load(self, name: str, built: BuiltCandidate) -> None:
        self.unload(name)
        self._current.set(name)
        self._loaded[name] = self._loader.load(built)

    def unload(self, name: str) -> None:
        if loaded := self._loaded.pop(name, None):
            self._current.set(name)
            loaded.close()

    def launch(self, name: str) -> None:
        """Runs once, unjudged."""
        loaded = self._on_device(name)
        loaded.set_up()
        loaded.launch()
        self._attach_guard()

    def judge(self, name: str) -> None:
        self._on_device(name).judge()

    def check(self, name: str, best: Sequence[Timed] = ()) -> Timing | None:
        """Runs once, and judges the result. Gives a timing if that one run has ruled it out."""
        loaded, guard = self._on_device(name), self._guard
        self._first_run = None
        if not best:
            self.launch(name)
            loaded.judge()
            return None
        loaded.set_up()
        guard.begin()
        guard.before()
        paging = self._first_runs.paging_seconds()
        seconds = loaded.launch()
        allowance = self._first_runs.paging_seconds() - paging + self._first_runs.allowance()
        threshold = self._threshold(best)
        # A first launch can't be held, so only the time that was surely the device's counts.
        self._first_run = surely = loaded.last_launch
        if is_out := threshold.rules_out_first_run(surely, allowance) and not guard.after():
            threshold.speed = guard.findings().speed
            is_out = threshold.rules_out_first_run(surely, allowance)
        loaded.judge()
        return Timing([seconds], GuardReport(guard.findings()), pruned=True) if is_out else None

    def wake(self, name: str, allowance: float) -> None:
        loaded, on_host = self._on_device(name), self._info.on_host
        seconds, enough = loaded.last_launch, _WAKING_RUN[on_host]
        if self._loader.interpreted and enough <= seconds < allowance:
            seconds = loaded.timed_call.run(1)  # The first may have spent its time in a compiler.
        if seconds < min(enough, allowance):
            warm_up.wake(loaded.timed_call, on_host, allowance, self._clock)

    def time(
        self, allowance: float, best: Sequence[Timed], sampling: Sampling | None = None
    ) -> Timing:
        timed_call, sampling = self._on_device(CANDIDATE).timed_call, sampling or self._sampling
        threshold = self._threshold(best) if best else None
        qualifies = sampling.prune and sampling.finalists
        enough = _ENOUGH_TO_QUALIFY[self._info.on_host] if qualifies else ENOUGH_SECONDS
        timing = sample_until_precise(
            timed_call, self._guard, sampling, allowance, threshold, self._clock, enough
        )
        self._loaded[CANDIDATE].end_timing()
        if self._first_run is not None and not timing.watch.spoiled:
            self._first_runs.note(self._first_run, min(timing.samples))
        return timing

    def energy(self, timing: Timing) -> Timing:
        run = self._on_device(CANDIDATE).run_in_a_row
        return in_joules(timing, self._info, self._guard, run)

    def finish(self, pruned: bool, keep: bool) -> bool:
        """All that may still go wrong is done now, so that it is charged to this candidate.

        With `keep` it stays loaded, as the best. Tells whether the worker is fit for another.
        """
        if pruned:  # Any other has been checked again.
            self._on_device(CANDIDATE).check_bounds()
        if not self.is_tidy():
            return False
        if keep:
            self.unload(BEST)
            self._loaded[BEST] = self._loaded.pop(CANDIDATE)
        self.unload(CANDIDATE)
        ctypes.CDLL(None).fflush(None)  # Or its printing would appear as the next one's.
        return True

    def is_tidy(self, for_a_trial: bool = True) -> bool:
        return self._loader.is_tidy(for_a_trial)

    def look(self) -> str | None:
        return self._guard.look()

    def play(self, orders: Sequence[Sequence[str]]) -> round_batch.RoundBatch:
        timed_calls = {name: each.timed_call for name, each in self._loaded.items()}
        policy = self._sampling.policy
        return round_batch.play(
            orders, timed_calls, self._guard, policy, self._current.set, self._clock
        )

    def check_again(self, name: str, alone: bool) -> NewInputs:
        with _after_timing():
            return self._on_device(name).check_again(alone=alone)

    def time_new_inputs(self, name: str) -> NewInputs:
        with _after_timing():
            return self._on_device(name).time_new_inputs()

    def read_clock(self) -> float:
        return worker_clock.now()

    def ask_candidate(self, ask: Callable[[Any], _Answer]) -> _Answer:
        return ask(self._on_device(CANDIDATE))

    def ask_loader(self, ask: Callable[..., _Answer], *arguments: object) -> _Answer:
        return ask(self._loader, *arguments)

    def _attach_guard(self) -> None:
        if not self._is_attached and self._loader.has_device():
            self._guard.attach()
            self._is_attached = True

    def _on_device(self, name: str) -> LoadedCandidate:
        self._current.set(name)
        return self._loaded[name]

    def _threshold(self, best: Sequence[Timed]) -> PruneThreshold:
        threshold = PruneThreshold(best, self._drifts, self._sampling.precision)
        return replace(threshold, retime=self._retime) if BEST in self._loaded else threshold

    def _retime(self) -> float:
        timed_call = self._on_device(BEST).timed_call
        timed_call.get_ready()
        seconds = timed_call.sample()
        self._current.set(CANDIDATE)
        return seconds


@contextlib.contextmanager
def _after_timing() -> Iterator[None]:
    try:
        yield
    except CandidateError as error:
        if error.outcome is not Outcome.WRONG_RESULT:
            raise
        message = f"right at first, but not after timing: {error}"
        raise CandidateError(error.outcome, message, spoils_process=True) from None
