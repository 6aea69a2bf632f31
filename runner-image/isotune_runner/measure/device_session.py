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
from isotune_runner.check.device_buffers import Table
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.devices.guard import Guard
from isotune_runner.devices.guards import guard_for
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.measure import round_batch, warm_up
from isotune_runner.measure.current_program import Turn
from isotune_runner.measure.energy import in_joules
from isotune_runner.measure.first_runs import FirstRuns
from isotune_runner.measure.loaded_program import Entrant
from isotune_runner.measure.pruning import Bar, Timed
from isotune_runner.measure.sampling import ENOUGH_SECONDS, time_subject
from isotune_runner.measure.timing import Timing, Watch
from isotune_runner.processes.leak_detector import Leftovers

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
    turn_file: Path
    problem_file: Path | None = None
    """A problem that every candidate has, to be put on the device at once."""


class Bench:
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
        self._sampling, self._turn = setting.sampling, Turn(setting.turn_file)
        self._guard = guard(info)
        self._device = backend.open_device(info)
        self._guard.attach()
        self._leftovers = Leftovers(info.kind == "cpu", len(info.cores))
        self._first_runs = FirstRuns(info.on_host)
        self._first_run: float | None = None
        """The candidate's, if it might have been pruned for it."""
        self._tables: dict[Path, Table] = {}
        self._entrants: dict[str, Entrant] = {}
        try:
            if setting.problem_file:
                self._table(setting.problem_file)
        except CandidateError as error:
            raise Unavailable(f"{info.model} can't hold the inputs and outputs: {error}") from None

    def load(self, name: str, program: Program, problem_file: Path) -> None:
        self.unload(name)
        self._turn.give(name)
        table, on_host = self._table(problem_file), self._info.on_host
        self._entrants[name] = Entrant(self._device, on_host, self._sampling, table, program)

    def unload(self, name: str) -> None:
        if entrant := self._entrants.pop(name, None):
            self._turn.give(name)
            entrant.close()

    def check(self, name: str, best: Sequence[Timed] = ()) -> Timing | None:
        """Runs once, and judges the result. Gives a timing if that one run has ruled it out."""
        entrant, guard = self._on_device(name), self._guard
        arguments = entrant.table.problem.arguments
        entrant.set_up(arguments)
        self._first_run = None
        if not best:
            entrant.launch()
            entrant.judge(arguments)
            return None
        guard.begin()
        guard.before()
        seconds, bar, allowance = entrant.launch(), self._bar(best), self._first_runs.allowance()
        # A first launch can't be held, so only the time that was surely the device's counts.
        self._first_run = surely = entrant.last_launch
        if is_out := bar.rules_out_first_run(surely, allowance) and not guard.after():
            bar.speed = guard.findings().speed
            is_out = bar.rules_out_first_run(surely, allowance)
        entrant.judge(arguments)
        return Timing([seconds], Watch(guard.findings()), pruned=True) if is_out else None

    def wake(self, name: str, allowance: float) -> None:
        entrant = self._on_device(name)
        if entrant.last_launch < _WAKING_RUN:
            warm_up.wake(entrant.subject, self._info.on_host, allowance, self._clock)

    def time(self, allowance: float, best: Sequence[Timed]) -> Timing:
        subject, bar = self._on_device(CANDIDATE).subject, self._bar(best) if best else None
        sampling = self._sampling
        qualifies = sampling.prune and sampling.finalists
        enough = _ENOUGH_TO_QUALIFY[self._info.on_host] if qualifies else ENOUGH_SECONDS
        timing = time_subject(subject, self._guard, sampling, allowance, bar, self._clock, enough)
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
        entrant = self._on_device(CANDIDATE)
        if pruned:
            entrant.check_zones()  # It can't win, so a second check is not worth its run.
        else:
            entrant.check_again()
        if self._leftovers.exist():
            return False
        if keep:
            self.unload(BEST)
            self._entrants[BEST] = self._entrants.pop(CANDIDATE)
        self.unload(CANDIDATE)
        ctypes.CDLL(None).fflush(None)  # Or its printing would appear as the next one's.
        return True

    def is_tidy(self) -> bool:
        return not self._leftovers.exist()

    def look(self) -> str | None:
        return self._guard.look()

    def play(self, orders: Sequence[Sequence[str]]) -> round_batch.Heat:
        subjects = {name: each.subject for name, each in self._entrants.items()}
        policy = self._sampling.policy
        return round_batch.play(orders, subjects, self._guard, policy, self._turn.give, self._clock)

    def confirm(self, name: str) -> None:
        self._on_device(name).check_again(alone=False)

    @property
    def problem(self) -> Problem:
        """The candidate's, as are `run_on` and `contents`."""
        return self._entrants[CANDIDATE].table.problem

    @problem.setter
    def problem(self, problem: Problem) -> None:
        self._entrants[CANDIDATE].table.problem = problem

    def run_on(self, arguments: Sequence[Argument]) -> None:
        self._on_device(CANDIDATE).run_on(arguments)

    def contents(self, argument: Argument) -> NDArray[Any]:
        return self._entrants[CANDIDATE].contents(argument)

    def _on_device(self, name: str) -> Entrant:
        self._turn.give(name)
        return self._entrants[name]

    def _bar(self, best: Sequence[Timed]) -> Bar:
        bar = Bar(best, self._info.on_host, self._sampling.precision)
        return replace(bar, retime=self._retime) if BEST in self._entrants else bar

    def _retime(self) -> float:
        subject = self._on_device(BEST).subject
        subject.get_ready()
        seconds = subject.sample()
        self._turn.give(CANDIDATE)
        return seconds

    def _table(self, file: Path) -> Table:
        if file not in self._tables:
            # Those that are not in use go first, to make room.
            for unused in set(self._tables) - {each.table.file for each in self._entrants.values()}:
                self._tables.pop(unused).close()
            self._tables[file] = Table(self._device, file)
        return self._tables[file]
