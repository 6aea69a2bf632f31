"""Candidates, devices, and what happened when one met the other."""

import operator
from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AwareDatetime, Field, JsonValue, PlainSerializer, model_validator

from isotune.schema.model import Model
from isotune.schema.registry import DEVICES

if TYPE_CHECKING:
    RecordedKind = str
else:
    RecordedKind = Literal[*DEVICES, "replay"]
CheckedAgainst = Literal[
    "NumPy", "Unscheduled", "Expect", "Check", "Reference", "Baseline", "Default", "Nothing"
]
Curve = list[tuple[float, float]]
Parameters = dict[str, JsonValue]

MOST_SAMPLES = 20_000
# In the message of a command that failed, the lines that introduce its last words. Reports split
# stored messages at them, so they are a format and must not change.
STDOUT_HEADING = "\nThe end of its standard output:\n"
STDERR_HEADING = "\nThe end of its standard error:\n"
NO_ANSWERS = "no right answers could be made for this subgraph, so it keeps its default schedule"
"""Begins the message of such a subgraph's trials. The ledger goes by it, so it is a format too."""


def _is_none(value: object) -> bool:
    return value is None


def _rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


Moment = Annotated[AwareDatetime, PlainSerializer(_rfc3339, when_used="json")]


class Outcome(StrEnum):
    MEASURED = "Measured"
    PRUNED = "Pruned"
    BUILD_FAILED = "BuildFailed"
    LAUNCH_FAILED = "LaunchFailed"
    OUT_OF_MEMORY = "OutOfMemory"
    CRASHED = "Crashed"
    TIMED_OUT = "TimedOut"
    WRONG_RESULT = "WrongResult"
    DEVICE_UNUSED = "DeviceUnused"
    DISTURBED = "Disturbed"


def joined_key(configuration: str, problem: int) -> str:
    return f"{configuration}@{problem}"


def split_key(key: str) -> tuple[str, int]:
    """A candidate's configuration, and its problem's number, which is 0 in a run with only one."""
    configuration, at, number = key.rpartition("@")
    return (configuration, int(number)) if at and number.isdecimal() else (key, 0)


class Candidate(Model):
    """One version of the workload, with all that any runner needs to build it."""

    key: Annotated[str, Field(min_length=1, max_length=128)]
    """Equal for equal candidates, in every process."""
    parameters: Parameters = {}
    """The choices that it stands for, as shown to people. Small."""
    recipe: str = ""
    """Whatever else its workload needs, such as a MetaSchedule trace."""
    default: bool = False
    """Whether this is the untuned version, against which speedups are given."""
    baseline: bool = False
    """Whether this is the workload's `baseline`, which has the default's parameters."""
    number: int = 0
    """Its trial's number, which the ledger gives it with its claim. A baseline's is not over 0."""
    suspect: bool = False
    """Whether a runner has died with it on the device. The ledger sets this."""
    problem: Parameters = {}
    """The size that it is tried on, in a run with problems."""
    cost: Annotated[float | None, Field(exclude_if=_is_none)] = None
    """The seconds that its trial took, if a search can learn from them. The ledger sets this."""

    @property
    def values(self) -> Parameters:
        """All that a workload's names can stand for."""
        return self.problem | self.parameters

    @property
    def problem_number(self) -> int:
        return split_key(self.key)[1]

    def on(self, number: int, problem: Parameters) -> Self:
        """The same configuration, on that problem."""
        key = joined_key(split_key(self.key)[0], number)
        return self.model_copy(update={"key": key, "problem": problem})


class Device(Model):
    """A device that a runner holds."""

    id: str
    """A GPU's UUID, or the host and cores that make up a CPU device."""
    kind: RecordedKind
    """How the device is driven. `replay` is a recording of one."""
    model: str
    """The product name, as its driver gives it."""
    driver: str | None = None
    """The driver's version."""
    architecture: str | None = None
    """What CUDA source is compiled for, such as `sm_90a`."""
    sm_count: int | None = None
    """A CUDA device's multiprocessors: `SM_COUNT` in expressions."""
    max_shared_memory: int | None = None
    """The bytes of shared memory that one of its blocks may have: `MAX_SHARED_MEMORY`."""

    @property
    def is_recorded(self) -> bool:
        return self.kind not in DEVICES


class Isolation(Model):
    """What was seen of other users of the device while a candidate was timed."""

    verdict: Literal["Clean", "Disturbed", "Unverified"]
    reason: str = ""
    """What was seen, or which checks could not run."""
    evidence: dict[str, JsonValue] = {}
    """What the guard recorded."""

    @property
    def seen(self) -> str:
        """What disturbed those samples, even if enough others were clean."""
        return str(self.evidence.get("seen") or "")

    @property
    def dropped(self) -> int:
        """How many samples were disturbed, and left out."""
        count = self.evidence.get("droppedSamples")
        return count if isinstance(count, int) and 0 <= count < 2**31 else 0


class KernelLaunch(Model):
    """What a Triton kernel was given, by which an export knows a problem again."""

    kernel: str
    key: Parameters = {}
    """The arguments that its `@triton.autotune` names as `key`, and its first tensor's `dtype`."""
    sizes: dict[str, int] = {}
    """Its other integer arguments."""
    shared: list[str] = []
    """The parameters that the run's functions take too, which no launch alone could apply."""


class Result(Model):
    """What a runner reports of a candidate."""

    outcome: Outcome
    value: float | None = None
    """The objective. For `time`, the median of `samples`, in seconds."""
    low: float | None = None
    high: float | None = None
    samples: Annotated[list[float], Field(max_length=MOST_SAMPLES)] = []
    metrics: dict[str, float] = {}
    message: str = ""
    started_at: Moment | None = None
    """Start of its time on the device; null if it never got there."""
    finished_at: Moment | None = None
    isolation: Isolation
    curve: Annotated[Curve, Field(max_length=256)] = []
    """A command's steps, each with the objective as it stood there."""
    concurrency: float = 1.0
    """How many trials were on its device, on average over its time there. Above 1 if packed."""
    replayed: bool = False
    """Whether it comes from a recording, and not from a device."""
    launches: Annotated[list[KernelLaunch], Field(max_length=8, exclude_if=operator.not_)] = []
    """Those of a tuned Triton kernel that differ, in one call."""
    build_seconds: Annotated[float | None, Field(ge=0, exclude_if=_is_none)] = None
    """How long it took to compile. Absent if it needed no compiler, or came from the cache."""
    same_as: Annotated[int | None, Field(exclude_if=_is_none)] = None
    """The trial whose timing this is, since both have one binary and the same launches."""

    @property
    def cost(self) -> float | None:
        """Its seconds in a builder and on the device. None if the cache has hidden the first."""
        start, end = self.started_at, self.finished_at
        on_device = max((end - start).total_seconds(), 0) if start and end else 0
        return None if self.build_seconds is None else self.build_seconds + on_device

    def overlaps(self, other: "Result") -> bool:
        """Whether their intervals do. A value with no interval is a point."""
        ours, theirs = (
            [end for end in (each.low, each.value, each.high) if end is not None]
            for each in (self, other)
        )
        return bool(ours and theirs) and min(ours) <= max(theirs) and min(theirs) <= max(ours)

    @model_validator(mode="after")
    def _has_a_value_if_measured(self) -> Self:
        if (self.outcome in (Outcome.MEASURED, Outcome.PRUNED)) != (self.value is not None):
            raise ValueError("a result has a value exactly when it is Measured or Pruned")
        return self


class Standing(Model):
    """How a candidate did in the finals."""

    key: str
    result: Result
    """From the finals' own samples. Any outcome but Measured drops the finalist."""
    tied_with_best: bool = False
    """True of the winner, and of each that the finals could not tell from it."""


class Final(Result):
    """A trial's result in the finals, as the ledger keeps it."""

    device: str
    tied_with_best: bool = False

    @property
    def failed(self) -> bool:
        """If so, its trial is disqualified for good. A disturbance is the device's fault."""
        return self.value is None and self.outcome is not Outcome.DISTURBED


class _Heading(Model):
    """A base of its own, so that these fields come first in JSON."""

    number: int
    key: str
    parameters: Parameters
    problem: Parameters = {}


class Trial(Result, _Heading):
    """A result as the ledger keeps it. Numbers count from 1, in the order of the claims."""

    device: str
    """The `id` of the device."""
    finals: Final | None = None
    """Set if it was timed again in the finals."""

    @property
    def conclusion(self) -> Result:
        """Its own result, unless the finals disqualified it, or gave it its only full timing."""
        final = self.finals
        if final and (final.failed or (self.outcome is Outcome.PRUNED and final.value is not None)):
            return final
        return self
