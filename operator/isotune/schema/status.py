"""`status`: how a run is going, and what it found."""

from typing import Literal

from pydantic import AwareDatetime

from isotune.schema.model import Model
from isotune.schema.table import ModelStatus, TableStatus
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import CheckedAgainst, Device, Parameters

Phase = Literal["Pending", "Running", "Suspended", "Succeeded", "Failed"]
ConditionType = Literal[
    "Scheduled", "Isolated", "Complete", "Failed", "Stored", "Reconciling", "Stalled"
]
Truth = Literal["True", "False", "Unknown"]


class Condition(Model):
    """One aspect of the run's state."""

    type: str
    """Scheduled, Isolated, Complete or Failed; or, for kstatus, Reconciling or Stalled."""
    status: Truth
    """Whether it holds."""
    reason: str
    """Why, in one word for programs."""
    message: str
    """Why, and what to do."""
    last_transition_time: AwareDatetime
    """When `status` last changed."""
    observed_generation: int
    """The generation of the spec that this describes."""


class TrialCounts(Model):
    """How many candidates have been tried."""

    total: int = 0
    """All trials, whatever their outcome."""
    by_outcome: dict[str, int] = {}
    """Trials for each outcome that has occurred."""
    by_verdict: dict[str, int] = {}
    """Trials that were timed, for each verdict of isolation that has occurred."""


class Estimate(Model):
    """A trial's value, with its interval."""

    trial: int
    """The trial's number."""
    value: float
    """The objective. For `time`, the median of its samples."""
    low: float | None = None
    """The lower end of the median's 95% interval."""
    high: float | None = None
    """The upper end of the median's 95% interval."""


class Best(Estimate):
    """The best candidate whose output was right."""

    parameters: Parameters = {}
    """Its choices."""
    metric: str
    """The objective's name."""
    unit: str
    """The unit of `value`, `low` and `high`: `s` for `time`, `J` for `energy`, else empty."""
    display: str
    """`value`, rounded for people."""
    speedup: float | None = None
    """The baseline's time over this one's, where the objective is a timing."""


class Finalist(Best):
    """One of the best candidates, with its numbers from the finals."""

    tied_with_best: bool
    """True of the winner, and of each that the finals could not tell from it."""


class Baseline(Estimate):
    """What speedups are given against."""

    source: Literal["Default", "Given"] = "Default"
    """Default: the default configuration, or TVM's untuned schedule. Given: the workload's
    `baseline`, which is trial 0 and outside the budget."""
    stand_in: bool = False
    """True if the default failed, so that the first candidate that worked stands in."""


class Packing(Model):
    """Whether sharing a device paid."""

    trials: int
    """Measured trials that shared their device."""
    throughput_gain: float | None = None
    """Their rate over that of measured trials that ran alone. Above 1, packing helped."""


class DeviceUse(Device):
    """A device that has worked for this run."""

    node: str | None = None
    """The machine that has it."""
    pod: str | None = None
    """The last pod that held it."""
    trials: int
    """How many trials it made."""
    by_verdict: dict[str, int] = {}
    """Those that were timed, for each verdict of isolation that has occurred."""
    busy: float | None = None
    """The share, from 0 to 1, of the time that this run held it with a candidate on it."""
    waiting_for_quiet: bool | None = None
    """Present and true while its runner waits for other users to leave it."""


class ResultsAccess(Model):
    """Where `isotune trials` reads this run's trials."""

    namespace: str
    """The operator's namespace."""
    service: str
    """The operator's Service."""
    key: str
    """Whoever has this may read the trials."""


class Status(Model):
    """How the run is going, and what it found."""

    phase: Phase = "Pending"
    """Pending, Running, Suspended, Succeeded or Failed."""
    observed_generation: int = 0
    """The generation of the spec that this describes."""
    conditions: list[Condition] = []
    """Scheduled, Isolated, Complete, Failed, Reconciling and Stalled, each with its reason."""
    trials: TrialCounts = TrialCounts()
    """How many candidates have been tried."""
    best: Best | None = None
    """The winner of the finals. Before them, the best so far whose output was right."""
    baseline: Baseline | None = None
    """What speedups are given against."""
    finalists: list[Finalist] = []
    """The best candidates, timed again in turn at the end; the winner first."""
    table: TableStatus | None = None
    """In a run with `problems`, this takes the place of `best`, `baseline` and `finalists`."""
    model: ModelStatus | None = None
    """The whole model's latency, once a run of `workload.tvm.model` has succeeded."""
    checked_against: CheckedAgainst | None = None
    """What every candidate's output is compared with."""
    warnings: list[str] = []
    """What may make the result mean less than it seems to."""
    advice: list[str] = []
    """How the run could go faster. It casts no doubt on the result."""
    builders: int | None = None
    """How many builder pods are running. Present if the run asks for any."""
    time_spent: TimeSpent | None = None
    """Where the time went, in seconds, summed over all runners. The stages overlap."""
    device_busy: float | None = None
    """`timeSpent.timing` over `timeSpent.total`: from 0 to 1."""
    packing: Packing | None = None
    """Whether sharing a device paid. Present if any trial did."""
    devices: list[DeviceUse] = []
    """The devices that have worked for this run; the latest 32 if there were more."""
    versions: dict[str, str] = {}
    """What made the numbers: the versions of isotune, compilers and libraries, the compilers'
    variables, and by its path a digest of each header, program or module from outside the run."""
    start_time: AwareDatetime | None = None
    """When the first runner started."""
    completion_time: AwareDatetime | None = None
    """When the run ended."""
    results: ResultsAccess | None = None
    """Where `isotune trials` reads this run's trials."""

    @property
    def problem_count(self) -> int:
        return self.table.problems if self.table else 1

    def condition(self, type: ConditionType) -> Condition | None:
        return next((each for each in self.conditions if each.type == type), None)
