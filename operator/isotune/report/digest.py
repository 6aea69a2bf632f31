"""What the page needs of a run's trials, gathered in one pass at about 40 bytes a trial."""

import random
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from isotune.report.causes import Causes
from isotune.report.redaction import Redactor
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.trial import Outcome, Parameters, Result, Trial

MOST_SAMPLED = 10_000


class Mark(IntEnum):
    """What a stretch of a device's time was."""

    TRIAL = 0
    FINALS = 1
    FAILED = 2
    DROPPED = 3
    DISTURBED = 4


class Sampled(NamedTuple):
    number: int
    value: float
    parameters: Parameters


class Digest:
    def __init__(self, run: TuningRun, trials: Iterable[Trial], censor: Redactor) -> None:
        status = run.status or Status()
        named = {each.trial for each in (status.best, status.baseline, *status.finalists) if each}
        self._censor, self._chance = censor, random.Random(0)
        self._first: Parameters | None = None

        self.outcomes: Counter[Outcome] = Counter()
        self.replayed = run.spec.workload.chosen.is_recorded
        self.named: dict[int, Trial] = {}
        """The trials that the status names."""
        self.varied: set[str] = set()
        self.failures, self.disturbances = Causes(), Causes()
        self.sample: list[Sampled] = []
        """Random, since every nth trial of a grid would keep some parameter fixed."""
        # One entry in each for every trial with a value.
        self.numbers, self.values = array("q"), array("d")
        self.pruned, self.disturbed, self.could_win = array("b"), array("b"), array("b")
        self.spans: defaultdict[tuple[str, Mark], array[float]] = defaultdict(lambda: array("d"))
        """By device and mark: start, end and trial number, in threes."""

        for trial in trials:
            if trial.number in named:
                self.named[trial.number] = trial
            self._add(trial)

    def _add(self, trial: Trial) -> None:
        parameters = self._censor.within(trial.problem | trial.parameters)
        if self._first is None:
            self._first = parameters
        self.varied.update(k for k, v in parameters.items() if self._first.get(k) != v)
        self.outcomes[trial.outcome] += 1
        self.replayed |= trial.replayed
        self._add_result(trial, trial.number, parameters, trial.device, Mark.TRIAL)
        if final := trial.finals:
            self._add_result(final, trial.number, parameters, final.device, Mark.FINALS)
        if trial.value is None:
            return
        pruned = trial.outcome is Outcome.PRUNED
        self.numbers.append(trial.number)
        self.values.append(trial.value)
        self.pruned.append(pruned)
        self.disturbed.append(trial.isolation.verdict == "Disturbed")
        self.could_win.append(final.value is not None if final else not pruned)
        if len(self.sample) < MOST_SAMPLED:
            self.sample.append(Sampled(trial.number, trial.value, parameters))
        elif (place := self._chance.randrange(len(self.values))) < MOST_SAMPLED:
            self.sample[place] = Sampled(trial.number, trial.value, parameters)

    def _add_result(
        self, result: Result, number: int, parameters: Parameters, device: str, stage: Mark
    ) -> None:
        marks, isolation = [stage], result.isolation
        where = " in the finals" * (stage is Mark.FINALS)
        if result.value is None:
            marks.append(Mark.FAILED)
            message = self._censor(result.message or isolation.reason)
            self.failures.add(f"{result.outcome}{where}", message, number, parameters)
        if isolation.verdict == "Disturbed" or result.outcome is Outcome.DISTURBED:
            marks.append(Mark.DISTURBED)
            self.disturbances.add(f"Disturbed{where}", self._censor(isolation.reason), number, {})
        elif isolation.dropped:
            marks.append(Mark.DROPPED)
            seen = self._censor(isolation.seen)
            self.disturbances.add(f"Had samples dropped{where}", seen, number, {})
        if result.started_at:
            start = result.started_at.timestamp()
            end = max(start, (result.finished_at or result.started_at).timestamp())
            for mark in marks:
                self.spans[device, mark].extend((start, end, number))
