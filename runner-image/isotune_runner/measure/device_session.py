"""What a worker process holds: the open device, its guard, and the programs that are loaded."""

import ctypes
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from isotune.protocol.messages import Sampling
from isotune_runner.build.program import Argument, Problem, Program
from isotune_runner.check.device_buffers import DeviceBuffers
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.guards import guard_for
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure import round_batch, warm_up
from isotune_runner.measure.current_program import CurrentProgram
from isotune_runner.measure.energy import in_joules
from isotune_runner.measure.first_runs import FirstRuns
from isotune_runner.measure.loaded_program import LoadedProgram
from isotune_runner.measure.pruning import PruneThreshold, Timed
from isotune_runner.measure.sampling import ENOUGH_SECONDS, sample_until_precise
from isotune_runner.measure.timing import GuardReport, Timing
from isotune_runner.processes.leak_detector import LeakDetector

CANDIDATE, BEST = "<candidate>", "<best>"
"""Names of loaded programs. A finalist's is its key."""
# A run that takes this many seconds has woken the device by itself.
_WAKING_RUN = 0.5
# Seconds of sampling for a trial that only has to show whether it belongs in the finals. The host's
# drift outweighs what more would tell.
_ENOUGH_TO_QUALIFY = {False: 0.1, True: 0.03}


@dataclass(frozen=True)
class Setting:
    device: DeviceInfo
    sampling: Sampling
    current_program_file: Path
    problem_file: Path | None = None
    """A problem that every candidate has, to be put on the device at once."""


class DeviceSession:
    """A trial is `load`, `check`, `time` and `finish`."""

    def __init__(
        self,
        backend: Backend,
        setting: Setting,
        guard: Callable[[DeviceInfo], Guard] = guard_for,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._info = info = setting.device
        self._clock = clock
        self._sampling, self._turn = setting.sampling, CurrentProgram(setting.current_program_file)
        self._guard = guard(info)
        self._device = backend.open_device(info)
        self._guard.attach()
        self._leak_detector = LeakDetector(info.kind == "cpu", len(info.cores))
        self._first_runs = FirstRuns(info.on_host)
        self._first_run: float | None = None
        """The candidate's, if it might have been pruned for it."""
        self._problem_buffers: dict[Path, DeviceBuffers] = {}
        self._programs: dict[str, LoadedProgram] = {}
        try:
            if setting.problem_file:
                self._buffers_for(setting.problem_file)
        except CandidateError as error:
            raise Unavailable(f"{info.model} can't hold the inputs and outputs: {error}") from None

    def load(self, name: str, program: Program, problem_file: Path) -> None:
        self.unload(name)
        self._turn.give(name)
        buffers_of_problem, on_host = self._buffers_for(problem_file), self._info.on_host
        self._programs[name] = LoadedProgram(
            self._device, on_host, self._sampling, buffers_of_problem, program
        )

    def unload(self, name: str) -> None:
        if loaded := self._programs.pop(name, None):
            self._turn.give(name)
            loaded.close()

    def check(self, name: str, best: Sequence[Timed] = ()) -> Timing | None:
        """Runs once, and judges the result. Gives a timing if that one run has ruled it out."""
        loaded, guard = self._on_device(name), self._guard
        arguments = loaded.buffers_of_problem.problem.arguments
        loaded.set_up(arguments)
        self._first_run = None
        if not best:
            loaded.launch()
            loaded.judge(arguments)
            return None
        guard.begin()
        guard.before()
        seconds, threshold, allowance = (
            loaded.launch(),
            self._threshold(best),
            self._first_runs.allowance(),
        )
        # A first launch can't be held, so only the time that was surely the device's counts.
        self._first_run = surely = loaded.last_launch
        if is_out := threshold.rules_out_first_run(surely, allowance) and not guard.after():
            threshold.speed = guard.findings().speed
            is_out = threshold.rules_out_first_run(surely, allowance)
        loaded.judge(arguments)
        return Timing([seconds], GuardReport(guard.findings()), pruned=True) if is_out else None

    def wake(self, name: str, allowance: float) -> None:
        loaded = self._on_device(name)
        if loaded.last_launch < _WAKING_RUN:
            warm_up.wake(loaded.timed_call, self._info.on_host, allowance, self._clock)

    def time(self, allowance: float, best: Sequence[Timed]) -> Timing:
        timed_call, threshold = (
            self._on_device(CANDIDATE).timed_call,
            self._threshold(best) if best else None,
        )
        sampling = self._sampling
        qualifies = sampling.prune and sampling.finalists
        enough = _ENOUGH_TO_QUALIFY[self._info.on_host] if qualifies else ENOUGH_SECONDS
        timing = sample_until_precise(
            timed_call, self._guard, sampling, allowance, threshold, self._clock, enough
        )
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
        loaded = self._on_device(CANDIDATE)
        if pruned:
            loaded.check_zones()  # It can't win, so a second check is not worth its run.
        else:
            loaded.check_again()
        if self._leak_detector.exist():
            return False
        if keep:
            self.unload(BEST)
            self._programs[BEST] = self._programs.pop(CANDIDATE)
        self.unload(CANDIDATE)
        ctypes.CDLL(None).fflush(None)  # Or its printing would appear as the next one's.
        return True

    def is_tidy(self) -> bool:
        return not self._leak_detector.exist()

    def look(self) -> str | None:
        return self._guard.look()

    def play(self, orders: Sequence[Sequence[str]]) -> round_batch.RoundBatch:
        timed_calls = {name: each.timed_call for name, each in self._programs.items()}
        policy = self._sampling.policy
        return round_batch.play(
            orders, timed_calls, self._guard, policy, self._turn.give, self._clock
        )

    def confirm(self, name: str) -> None:
        self._on_device(name).check_again(alone=False)

    @property
    def problem(self) -> Problem:
        """The candidate's, as are `run_on` and `contents`."""
        return self._programs[CANDIDATE].buffers_of_problem.problem

    @problem.setter
    def problem(self, problem: Problem) -> None:
        self._programs[CANDIDATE].buffers_of_problem.problem = problem

    def run_on(self, arguments: Sequence[Argument]) -> None:
        self._on_device(CANDIDATE).run_on(arguments)

    def contents(self, argument: Argument) -> NDArray[Any]:
        return self._programs[CANDIDATE].contents(argument)

    def _on_device(self, name: str) -> LoadedProgram:
        self._turn.give(name)
        return self._programs[name]

    def _threshold(self, best: Sequence[Timed]) -> PruneThreshold:
        threshold = PruneThreshold(best, self._info.on_host, self._sampling.precision)
        return replace(threshold, retime=self._retime) if BEST in self._programs else threshold

    def _retime(self) -> float:
        timed_call = self._on_device(BEST).timed_call
        timed_call.get_ready()
        seconds = timed_call.sample()
        self._turn.give(CANDIDATE)
        return seconds

    def _buffers_for(self, file: Path) -> DeviceBuffers:
        if file not in self._problem_buffers:
            # Those that are not in use go first, to make room.
            for unused in set(self._problem_buffers) - {
                each.buffers_of_problem.file for each in self._programs.values()
            }:
                self._problem_buffers.pop(unused).close()
            self._problem_buffers[file] = DeviceBuffers(self._device, file)
        return self._problem_buffers[file]
