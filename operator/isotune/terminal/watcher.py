"""Follows a run on standard error: a live view on a terminal, and plain lines elsewhere."""

import os
import sys
import time
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live

from isotune.results import live_view, screens
from isotune.results.eta import Forecast, Pace
from isotune.results.live_view import LiveView
from isotune.schema.objective import is_better
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.trial import Outcome, Trial, split_key
from isotune.terminal import printing

_DIGEST_SECONDS = 30


class TerminalProgress:
    def say(self, line: str) -> None:
        printing.say(line)

    def watch(self, run: TuningRun, space_size: int | None, *, is_local: bool) -> "Watcher":
        return Watcher(run, space_size, is_local=is_local)


class Watcher:
    def __init__(self, run: TuningRun, space_size: int | None, *, is_local: bool) -> None:
        """A local run tells of each trial, and has no refresh thread: that would pass the gate."""
        self._run, self._is_local, self._pace = run, is_local, Pace(space_size)
        self._began = self._digested = time.monotonic()
        status = run.status or Status()
        self._pace.note(status, self._began)
        self._done = status.trials.total
        self._best = {0: status.best.value} if status.best else {}
        """By problem. A table that is resumed has bests that are not known here."""
        self._knows_best = not (status.table and status.table.tuned)
        self._forecast: Forecast = self._pace.forecast(run.spec, status, self._began)
        self._latest: Trial | None = None
        self._said: list[str] = []
        self._state: object = None
        self._live: Live | None = None

    def __enter__(self) -> Self:
        console = Console(stderr=True)
        if console.is_interactive and _owns_a_terminal():
            self._live = Live(
                console=console,
                get_renderable=self._view,
                auto_refresh=not self._is_local,
                refresh_per_second=2,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)
            # Otherwise Ctrl-Z or a kill would leave the shell without one.
            console.show_cursor()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def on_status(self, run: TuningRun) -> None:
        assert run.status
        now = time.monotonic()
        self._pace.note(run.status, now)
        self._run, self._forecast = run, self._pace.forecast(run.spec, run.status, now)
        if not self._live:
            self._print_changes(run.status, now)
        elif self._is_local:
            self._live.refresh()

    def on_trial(self, trial: Trial) -> None:
        self._latest = trial
        if self._live:
            return
        objective = self._run.spec.objective
        value = trial.value if trial.outcome is Outcome.MEASURED else None
        problem, is_best, self._done = split_key(trial.key)[1], False, self._done + 1
        if value is not None and is_better(value, self._best.get(problem), objective.goal):
            self._best[problem], is_best = value, self._knows_best
        budget = self._forecast.budget
        printing.say(screens.progress_line(trial, self._done, budget, objective.metric, is_best))

    def on_news(self, line: str) -> None:
        """For what may be over before the next status. The live view shows only what lasts."""
        if not self._live:
            printing.say(line)

    def _print_changes(self, status: Status, now: float) -> None:
        state = status.phase, status.trials.total, status.best, status.table
        is_due = not self._is_local or now - self._digested >= _DIGEST_SECONDS
        if is_due and state != self._state:
            self._state, self._digested = state, now
            printing.say(live_view.digest(self._run, self._forecast))
        # A local run's come as news, in their order among its trials.
        lines = [] if self._is_local else live_view.waits(status)
        for line in lines:
            if line not in self._said:
                printing.say(line)
        self._said = lines

    def _view(self) -> RenderableType:
        elapsed = time.monotonic() - self._began
        return LiveView(self._run, self._forecast, elapsed, self._latest)


def _owns_a_terminal() -> bool:
    """A job in the background would draw over the shell's prompt."""
    if not sys.stderr.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        # It is not this session's controlling terminal, so no shell shares it with us.
        return True
