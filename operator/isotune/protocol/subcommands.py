"""What passes between isotune and `python -m isotune_runner SUBCOMMAND`."""

import os
from typing import Literal

from pydantic import JsonValue

from isotune.protocol.messages import Definition, Limits
from isotune.schema.model import Model
from isotune.schema.reasons import Cause, Reason
from isotune.schema.registry import DeviceKind
from isotune.schema.table import ModelStatus
from isotune.schema.trial import Candidate, CheckedAgainst, Device, Parameters

EXIT_UNAVAILABLE = os.EX_UNAVAILABLE

CheckResult = Literal["Passed", "Failed", "Skipped"]
WinnerFormat = Literal["best", "metaschedule"]
FolderFormat = Literal[WinnerFormat, "table", "triton", "vllm", "sglang"]


class DeviceQuery(Model):
    """The input of `survey`."""

    kind: DeviceKind | Literal["auto", "all"]
    model: str | None = None
    whole: bool = False
    """Whether to leave out MIG slices, vGPUs and GPUs under MPS."""
    mps: bool = True
    """Whether a GPU under MPS may be used at all."""
    cores: int | None = None
    """How many the caller has, if it started this process on fewer."""


class DiscoveredDevice(Model):
    """A device. What NVML does not tell of it is null."""

    id: str
    kind: DeviceKind
    model: str
    on_host: bool = False
    """If so, it stands for any of the host's cores."""
    shared: str | None = None
    """What it is, if it is not a whole GPU."""
    mps: bool = False
    utilization: int | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    processes: int | None = None
    details: str = ""
    """The runner's own account of it."""


class Discovery(Model):
    """The output of `survey`, best first. With no device, the notes say why."""

    devices: list[DiscoveredDevice]
    notes: list[str]
    quota: float = 1
    """The CPU time to be had, in cores."""


class DeviceAllocation(Model):
    """A device whose lock the caller holds, and the cores on which to do everything else."""

    device: DiscoveredDevice
    cores: list[int]
    """Those that make up a device on the host."""
    spare: list[int]
    refuge: list[int]
    """For when other runs have taken all of `spare`."""
    quota: float
    gate: int | None = None
    """An inherited eventfd, if the ledger shares `cores`. The ledger waits while it is zero."""


class EarlyStart(Model):
    """The first line that a runner reads, if it was started before its manifest had been read."""

    query: DeviceQuery
    """For it to answer as `survey` does, which saves that subcommand's imports."""
    preload: str | None
    """A module for its builders to import meanwhile."""


class RunnerConfig(Model):
    """What a local runner reads from its standard input, as one line."""

    allocation: DeviceAllocation
    variables: dict[str, str]
    """For its environment."""


class Refusal(Model):
    """What any subcommand but `run` may print in place of its answer."""

    refusal: str
    bad_input: bool = False


class Check(Model):
    device: str
    name: str
    result: CheckResult
    detail: str
    remedy: str = ""


class Checks(Model):
    """The output of `versions`, and of `examine`, which is given an allocation."""

    checks: list[Check]


class Experiment(Model):
    """The input of `interference`."""

    definition: Definition
    limits: Limits
    allocation: DeviceAllocation
    candidates: int
    rounds: int


class TimingWindow(Model):
    """One timing of one candidate, in seconds, with no sample dropped."""

    mean: float
    median: float
    rate: float
    """Runs in a second, by the host's clock."""


class Pass(Model):
    round: int
    at_once: int
    laps: list[TimingWindow]
    """One for each candidate."""


class InterferenceResults(Model):
    """The output of `interference`. Each round has two passes alone."""

    candidates: list[Parameters]
    passes: list[Pass]
    unfit: dict[int, str] = {}
    """Why so many at once did not work, such as for lack of memory."""
    busy: str | None = None
    """Who else was seen on the device, before or after."""


class Winner(Model):
    """A run's best candidate, with all that it takes to build and check it."""

    definition: Definition
    limits: Limits
    candidate: Candidate
    variables: dict[str, str]
    """For its environment."""
    versions: dict[str, str]
    """The run's `status.versions`."""


class Retiming(Model):
    """The input of `retime`."""

    a: Winner
    b: Winner
    allocation: DeviceAllocation
    limit: float | None
    """It may stop once it knows on which side of this B's change lies."""
    more: list[tuple[Candidate, Candidate]] = []
    """Of two tables, A's and B's for each problem after the first."""


class RetimedWinner(Model):
    value: float
    low: float
    high: float
    disturbed: int
    """How many of its turns were."""
    seen: str
    versions: dict[str, str]
    """Of the tools and outside files with which it was timed now."""
    checked_against: CheckedAgainst
    warnings: list[str]


class Retimed(Model):
    """The output of `retime`."""

    a: RetimedWinner
    b: RetimedWinner
    rounds: int
    change: float
    """How much worse B is, by the median of its ratios to A within each round."""
    low: float
    high: float
    more: list["Retimed"] = []


class ProvenanceQuery(Model):
    """The input of `provenance`, whose output is a `Provenance`."""

    definition: Definition
    device: DiscoveredDevice


class BuildQuery(Model):
    """The input of `build`."""

    definition: Definition
    architecture: str | None = None
    timeout: float = 900
    """The seconds that each build may take."""


class BuildReport(Model):
    """The output of `build`, if it found no fault."""

    device: Device
    parameters: Parameters
    notes: list[str] = []


class TimedCandidate(Model):
    candidate: Candidate
    seconds: float


class ExportJob(Model):
    winner: Candidate
    default: Candidate | None = None
    """For TVM, whose default's recipe holds the unscheduled module and the target."""
    timings: list[TimedCandidate] = []
    """For a MetaSchedule database, the winner first."""
    folder: str
    """For the files. It is empty, unless several winners share one database."""


class ExportRequest(ExportJob):
    """For one winner. `ship` takes this too, and then gives an `ExportResult`."""

    format: WinnerFormat
    definition: Definition


class ExportRequests(Model):
    """The input of `ship`."""

    format: WinnerFormat
    definition: Definition
    jobs: list[ExportJob]

    def each(self) -> list[ExportRequest]:
        shared = {"format": self.format, "definition": self.definition}
        return [ExportRequest.model_validate(dict(job) | shared) for job in self.jobs]


class ModelExport(Model):
    """`ship` takes this for a whole model, and then gives an `ExportResult`."""

    format: WinnerFormat
    definition: Definition
    model: ModelStatus
    file: str | None
    """Where the model is on this machine, if not where the run had it."""
    device: Device
    default: Candidate
    """Any subgraph's, whose recipe holds the target."""
    winners: list[TimedCandidate]
    folder: str


class ExportResult(Model):
    details: dict[str, JsonValue]
    """How to use the files."""
    notes: list[str] = []


class ExportResults(Model):
    """The output of `ship`."""

    results: list[ExportResult]


def last_words(exit_code: int, output: str) -> Cause:
    """Why a runner ended, from how it exited and the end of what it printed."""
    line = output.strip().rpartition("\n")[2]
    if exit_code == EXIT_UNAVAILABLE:
        return Reason.Unavailable(line)
    return Reason.RunnersFailed(f"exit code {exit_code}: {line or 'it printed nothing'}")
