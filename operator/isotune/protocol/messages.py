"""What runners and the ledger say to each other."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from isotune.protocol.provenance import Provenance
from isotune.protocol.warning_codes import MOST_WARNINGS, CodedWarning, code_from_old_text
from isotune.schema.device_values import device_values, substitute
from isotune.schema.duration import seconds
from isotune.schema.model import FieldError, Model
from isotune.schema.objective import TIME, Metric, Objective
from isotune.schema.problems import ProblemSet
from isotune.schema.reasons import Cause
from isotune.schema.registry import DeviceKind
from isotune.schema.space import Space
from isotune.schema.spec import IsolationPolicy, Spec, StrategyName
from isotune.schema.table import ModelStatus
from isotune.schema.time_spent import TimeSpent
from isotune.schema.trial import (
    Candidate,
    CheckedAgainst,
    Curve,
    Device,
    Parameters,
    Result,
    Standing,
    Trial,
)
from isotune.schema.workloads.union import Workload
from isotune.space.problem_set import problem_set
from isotune.space.problem_spaces import ProblemSpaces


class Sampling(Model):
    precision: float
    max_samples: int
    rtol: float | None = None
    atol: float | None = None
    prune: bool = True
    prune_after: int = 5
    cache: Literal["cold", "warm"] | None = None
    clock: Literal["device", "wall"] = "device"
    warmup: float | None = None
    finalists: int = 5
    require_device: bool = True
    policy: IsolationPolicy = "Strict"


class Definition(Model):
    """What defines a run's measurement. The ledger keeps the first copy that it is given."""

    workload: Workload
    files: dict[str, str]
    kind: DeviceKind
    cores: int
    strategy: StrategyName
    seed: int
    sampling: Sampling
    model: str | None = None
    space: Space = Space()
    problems: ProblemSet | None = None
    warm_start: list[str] = []
    objective: Objective = Objective()
    metrics: list[Metric] = []
    device_values: dict[str, int] = {}
    """Only in a copy from `on`, which is never stored."""

    def on(self, device: Device) -> Self:
        """With that device's numbers in its expressions."""
        taken = {*self.named_space().names(), *(each.name for each in self.metrics)}
        values = {name: n for name, n in device_values(device).items() if name not in taken}
        if not (values and self.workload.chosen.knows_device()):
            return self
        constraints = [substitute(each, values) for each in self.space.constraints]
        metrics = [
            each.model_copy(update={"expression": substitute(each.expression, values)})
            for each in self.metrics
        ]
        space = self.space.model_copy(update={"constraints": constraints})
        return self.model_copy(update={"space": space, "metrics": metrics, "device_values": values})

    def named_space(self) -> Space:
        """With each dimension as a parameter, which is how a workload sees it."""
        dimensions = self.problems.dimensions if self.problems else []
        return self.space.behind([each.parameter() for each in dimensions])

    def problem_spaces(self) -> ProblemSpaces:
        assert self.problems
        return ProblemSpaces(self.problems, self.workload, self.space, self.files)

    @property
    def space_is_found(self) -> bool:
        return self.workload.chosen.finds_space() and not self.space.parameters

    @property
    def problem_count(self) -> int:
        return len(self.problems.problems) if self.problems else 1

    @property
    def is_timed(self) -> bool:
        """Whether the objective is time, or derived from it."""
        return self.objective.metric in (TIME, *(each.name for each in self.metrics))

    @property
    def waits_for_quiet(self) -> bool:
        """Company slows a command, but does not change what it prints."""
        workload = self.workload.chosen
        exempt = workload.is_recorded or (workload.prints_metrics and not self.is_timed)
        return self.sampling.policy == "Strict" and not exempt

    @property
    def finalists(self) -> int:
        """How many of the best are timed again at the end."""
        is_recorded = self.workload.chosen.is_recorded
        return self.sampling.finalists if self.is_timed and not is_recorded else 0

    @classmethod
    def of(cls, spec: Spec, files: dict[str, str], kind: DeviceKind) -> Self:
        for field, name in spec.named_files().items():
            if name not in files:
                advice = f"{name} is not among the run's files; add it to spec.files"
                raise FieldError(field, advice)
        spec.check_energy(kind)
        measurement, problems = spec.measurement, problem_set(spec, files)
        # A cover needs losers too, and only the finals can give a pruned one its other checks.
        needs_all = problems and problems.max_configurations and not measurement.finalists
        timing = spec.workload.chosen.timing(kind)
        return cls(
            workload=spec.workload,
            files=files,
            kind=kind,
            cores=spec.device.cores,
            model=spec.device.model,
            strategy=spec.search.strategy,
            seed=spec.search.seed,
            space=spec.space,
            problems=problems,
            warm_start=spec.search.warm_start,
            objective=spec.objective,
            metrics=spec.metrics,
            sampling=Sampling(
                precision=measurement.precision,
                max_samples=measurement.max_samples if timing.matters else 1,
                rtol=measurement.rtol,
                atol=measurement.atol,
                prune=measurement.prune and timing.matters and not needs_all,
                prune_after=measurement.prune_after,
                # A function takes None for warm, and stored runs have that.
                cache=measurement.cache or (timing.cache if timing.cache == "cold" else None),
                clock=measurement.clock or timing.clock,
                warmup=seconds(measurement.warmup) if measurement.warmup else None,
                finalists=measurement.finalists if timing.matters else 0,
                require_device=measurement.require_device,
                policy=spec.isolation.policy if timing.matters else "Report",
            ),
        )


class Limits(Model):
    """What may change while a run goes on. Times are in seconds."""

    max_trials: int
    runners: int
    timeout: float
    build_timeout: float
    isolation_timeout: float = 60
    allow_mps: bool = False
    max_duration: float | None = None
    patience: int | None = None
    target: float | None = None
    builders: int = 0
    """How many builder pods the run asks for."""

    @classmethod
    def of(cls, spec: Spec, problems: int = 1) -> Self:
        return cls(
            max_trials=spec.budget(problems),
            runners=spec.device.count,
            timeout=seconds(spec.measurement.timeout),
            build_timeout=seconds(spec.measurement.build_timeout),
            isolation_timeout=seconds(spec.isolation.timeout),
            allow_mps=bool(spec.isolation.allow_mps),
            max_duration=seconds(spec.search.max_duration) if spec.search.max_duration else None,
            patience=spec.search.patience,
            target=spec.search.target,
            builders=spec.builders.count if spec.builders else 0,
        )


class Stage(StrEnum):
    SEARCHING = "Searching"
    DRAINING = "Draining"
    """No new claim will be granted, but some are still open."""
    FINALS = "Finals"
    """The search has ended, and one runner is to time the best again."""
    FINISHED = "Finished"


class Empty(Model):
    pass


class Registration(Model):
    run: str
    """The run's UID."""
    ordinal: int
    """Counts from 0, over all runners that the run has had."""
    place: int = 0
    """The lowest number that no other live runner has."""
    definition: Definition
    limits: Limits
    stage: Stage
    earlier: list[list[tuple[Parameters, float | None]]] = []
    """The trials of each run that `warmStart` names."""
    build_key: str = ""
    """With this the run's runners and builder pods sign what they send each other."""


class Enlistment(Model):
    """What a builder pod is told."""

    definition: Definition
    build_key: str


class BuilderList(Model):
    addresses: list[str] = []
    """Of the run's builder pods that are running, each as HOST:PORT."""


class Announcement(Model):
    """A runner is ready for work. It says so again when it has new warnings."""

    device: Device
    node: str
    checked_against: CheckedAgainst
    versions: Annotated[dict[str, str], Field(max_length=16)] = {}
    warnings: Annotated[list[str], Field(max_length=MOST_WARNINGS)] = []
    warning_codes: list[Annotated[str, Field(max_length=64)] | None] | None = None
    """One for each warning. A runner of release a43e74e sends no list."""
    provenance: Provenance | None = None
    """Nor does it send this."""
    problems: ProblemSet | None = None
    """A model's subgraphs, which only a runner can find."""

    @model_validator(mode="after")
    def _one_code_for_each_warning(self) -> Self:
        if self.warning_codes is not None and len(self.warning_codes) != len(self.warnings):
            raise ValueError("give one item of warningCodes for each warning")
        return self

    def coded_warnings(self) -> list[CodedWarning]:
        codes = self.warning_codes or map(code_from_old_text, self.warnings)
        return list(map(CodedWarning, self.warnings, codes))


class Admission(Model):
    refusal: str | None = None
    """How the runner differs from those before it. If so, it gets no work."""


class ClaimRequest(Model):
    """Renews the runner's lease, and asks for work and for news. Repeating it is harmless."""

    offers: Annotated[list[Candidate], Field(max_length=1024)] = []
    window: Annotated[int, Field(ge=0)]
    """The most claims that the runner wants to hold."""
    cursor: Annotated[int, Field(ge=0)]
    """The `arrival` of the last observation that it has had."""
    exhausted: bool = False
    """Whether its search has no candidate left that is not claimed or tried."""
    gave_up: bool = False
    """If so, whether it only failed to find one, in a space that it can't list."""
    wants_pending: bool = True
    """False from a runner that won't search on this reply."""
    spent: TimeSpent | None = None
    """The runner's totals since it started."""


MOST_OBSERVATIONS = 500
"""In one reply."""


class Observation(Model):
    """A trial, as much of it as a search needs."""

    arrival: int
    """Counts from 1, in the order of the reports."""
    candidate: Candidate
    value: float | None = None
    curve: Curve = []


class Lineup(Model):
    """The claim on the finals. Another follows if this one gives no winner."""

    number: int
    """No two of a run are the same."""
    candidates: list[Candidate]
    """The finalists, best first, then the one to beat unless it is among them."""
    of_model: bool = False
    """If so, this is the last claim of a model's run. The candidates are its table's, of which the
    runner is to build, check and time the whole model."""
    failed: list[int] = []
    """Then, the problems on which everything that was tried has failed."""


class ClaimReply(Model):
    stage: Stage
    limits: Limits
    held: list[Candidate]
    """All of the runner's open claims, those taken over from dead runners included."""
    pending: list[Candidate] = []
    """Every runner's open claims, without their recipes."""
    duplicates: list[str]
    """Keys of offers that are tried, or claimed by another. Other offers may be made again."""
    unclaimed: int
    """How much of the budget is neither spent nor reserved."""
    observations: Annotated[list[Observation], Field(alias="lessons")]
    disqualified: list[str] = []
    """The keys of all trials that failed in the finals. An earlier reply may have had a value."""
    lineup: Lineup | None = None
    """Set for the one runner that holds the finals."""
    stand_by: bool = False
    """Another runner's device is busy, or not yet known to be quiet. It may give up its work."""


class Marks(Model):
    """What a runner has on its device from now on, and is to blame if the runner dies."""

    keys: Annotated[list[Annotated[str, Field(max_length=128)]], Field(max_length=1024)]


class Report(Model):
    key: str
    result: Result


class Receipt(Model):
    number: int
    superseded: bool = False
    """Whether the result that stands is another runner's."""


class FinalsReport(Model):
    number: int
    standings: Annotated[list[Standing], Field(max_length=32)]
    model: ModelStatus | None = None
    failure: Annotated[str, Field(max_length=4000)] | None = None
    """In answer to a lineup `of_model`, this or `model` is set, and there are no standings."""


class Wait(Model):
    """A runner starts or stops waiting for a quiet device."""

    seen: str | None = None
    """Who else uses the device. None once the wait is over."""


class Departure(Model):
    """A runner gives up its claims."""

    failure: Cause | None = None
    """Set if no runner could do better, which ends the run."""
    busy: str | None = None
    """What it saw, if its device stayed busy. That ends the run if no other runner is left."""


class TrialPage(Model):
    """Trials after a cursor, in order. An empty page is the last."""

    trials: list[Trial]


class CandidatePage(Model):
    """Tried candidates after a cursor, in order, with their recipes. An empty page is the last."""

    candidates: list[Candidate]
