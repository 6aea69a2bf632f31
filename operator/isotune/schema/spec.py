"""`spec`: what to tune, on what, and for how long."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from isotune.schema import device_values
from isotune.schema.duration import Duration
from isotune.schema.expressions import Expression, ExpressionError
from isotune.schema.files import FileSource, check_names
from isotune.schema.model import FieldError, Input, cel, fixed, with_rules
from isotune.schema.objective import ENERGY, TIME, Metric, Objective
from isotune.schema.problems import MOST_PROBLEMS, TRIALS_FOR_EACH, Dimension, Problems, too_many
from isotune.schema.registry import DEVICES, STRATEGIES, is_host
from isotune.schema.runner import Builders, Name, RunnerSettings
from isotune.schema.space import Space
from isotune.schema.workloads.union import MODELS, Workload, sampled_kinds

if TYPE_CHECKING:
    StrategyName = str
    RequestedKind = str
else:
    _OWN = (each.own_strategy for each in MODELS.values() if each.own_strategy)
    StrategyName, RequestedKind = Literal["auto", *STRATEGIES, *_OWN], Literal["auto", *DEVICES]
IsolationPolicy = Literal["Strict", "Report"]

_IS_HOST = " || ".join(f"self.kind == '{kind}'" for kind in DEVICES if is_host(kind))
_USUAL_BUDGET = 100
_CORES = "applies to cpu devices only; set kind: cpu, or remove it"
_MPS = "Strict never uses a shared GPU; set policy: Report too, or remove it"


class DeviceRequest(Input):
    """The devices to run on."""

    model_config = with_rules(
        fixed("kind"),
        fixed("cores"),
        fixed("model"),
        # The server also tries this on the default, {}, before it fills that in.
        cel(f"!has(self.cores) || self.cores == 1 || {_IS_HOST}", _CORES, "cores"),
    )

    kind: RequestedKind = "auto"
    """`auto` is the kind that the workload needs, if it needs one. Otherwise it is `cuda` in a
    cluster, and the best device present under `isotune run`."""
    count: Annotated[int, Field(ge=1, le=1024)] = 1
    """How many runners share the work, each with one whole device."""
    cores: Annotated[int, Field(ge=1, le=1024)] = 1
    """How many cores make up one `cpu` device."""
    model: Annotated[str, Field(min_length=1, max_length=63)] | None = None
    """Only GPUs of this product, as the node's label spells it. Case, spaces and hyphens don't
    matter."""

    @model_validator(mode="after")
    def _has_cores_only_if_cpu(self) -> Self:
        if self.cores != 1 and not is_host(self.kind):
            raise FieldError("cores", _CORES)
        return self


class Search(Input):
    """How candidates are chosen, and how many."""

    model_config = with_rules(fixed("strategy"), fixed("seed"), fixed("warmStart"))

    strategy: StrategyName = "auto"
    """`auto` is `evolutionary` for a TVM workload, which takes no other. Otherwise it is `grid` if
    the budget covers the space, and `model` if not."""
    max_trials: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """The budget: distinct candidates to try, the untuned one included. If absent, 100, or 20 for
    each of the `problems`. Raising it continues a finished run."""
    max_duration: Duration | None = None
    """End after this long. Only time with a live runner counts."""
    patience: Annotated[int, Field(ge=1, le=10_000_000)] | None = None
    """End after this many trials without a gain."""
    target: float | None = None
    """End once the objective is as good as this; in seconds for `time`."""
    warm_start: Annotated[list[Name], Field(max_length=8)] = []
    """Earlier runs in this namespace, from whose trials the `model` strategy learns."""
    seed: Annotated[int, Field(ge=0, le=2**63 - 1)] = 0
    """Seeds the search and the inputs."""


class Measurement(Input):
    """How each candidate is checked and timed."""

    model_config = with_rules(
        *map(fixed, ("precision", "maxSamples", "prune", "pruneAfter", "rtol", "atol")),
        *map(fixed, ("cache", "clock", "warmup", "finalists", "requireDevice")),
    )

    timeout: Duration = "60s"
    """The longest that one candidate may spend on the device."""
    build_timeout: Duration = "120s"
    """The longest that one candidate may take to build."""
    precision: Annotated[float, Field(gt=0, le=1)] = 0.02
    """Sampling stops when the median's 95% interval lies within this fraction of it."""
    max_samples: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The most samples to take of one candidate."""
    cache: Literal["cold", "warm"] | None = None
    """Whether the device's cache is flushed before each sample. If absent, it is `cold` on a GPU,
    and `warm` on a CPU and for a Python function with no `triton`."""
    clock: Literal["device", "wall"] | None = None
    """`device` leaves out the cost of launching. `wall` is the time until the host has the end. If
    absent, it is `wall` for a command, and for a Python function with no `triton`."""
    warmup: Duration | None = None
    """Run each candidate for this long before its first sample. If absent, until it is steady."""
    finalists: Annotated[int, Field(ge=0, le=16)] = 5
    """How many of the best candidates are timed again at the end, in turn. 0 skips that."""
    require_device: bool = True
    """Whether a candidate that never touched its GPU is `DeviceUnused`."""
    prune: bool = True
    """Stop timing a candidate once it is clearly worse than the best, and stop a command that is
    doing worse than the median of earlier trials."""
    prune_after: Annotated[int, Field(ge=0, le=2**31 - 1)] = 5
    """How many steps a command may take before it can be pruned."""
    rtol: Annotated[float, Field(ge=0)] | None = None
    """Error allowed in each output, as a fraction of the right value. If absent, it suits the
    type and the length of the sums."""
    atol: Annotated[float, Field(ge=0)] | None = None
    """Error allowed in each output, added to `rtol`'s. If absent, chosen likewise."""


class IsolationRequest(Input):
    """What to do about other users of the device."""

    model_config = with_rules(
        fixed("policy"),
        cel("!has(self.allowMps) || !self.allowMps || self.policy == 'Report'", _MPS, "allowMps"),
    )

    policy: IsolationPolicy = "Strict"
    """Under `Strict` a disturbed timing never counts. Under `Report` it counts, labelled."""
    timeout: Duration = "60s"
    """How long `Strict` waits for a quiet device."""
    allow_mps: bool | None = None
    """Whether `Report` may use a GPU that is shared through MPS, where a candidate that faults or
    hangs can end other clients' jobs. If absent, false."""

    @model_validator(mode="after")
    def _allows_mps_only_under_report(self) -> Self:
        if self.allow_mps and self.policy != "Report":
            raise FieldError("allowMps", _MPS)
        return self


class Spec(Input):
    """What to tune, on what, and for how long."""

    model_config = with_rules(
        *map(fixed, ("workload", "space", "problems", "objective", "metrics")),
        *map(fixed, ("files", "filesFrom")),
    )

    workload: Workload
    """What to tune."""
    space: Space = Space()
    """The configurations to choose from. TVM and a replay make their own."""
    problems: Problems | None = None
    """The sizes to tune for, if there are several."""
    objective: Objective = Objective()
    """What makes one trial better than another."""
    metrics: Annotated[list[Metric], Field(max_length=32)] = []
    """Values to derive for each trial."""
    device: DeviceRequest = DeviceRequest()
    """The devices to run on."""
    search: Search = Search()
    """How candidates are chosen, and how many."""
    measurement: Measurement = Measurement()
    """How each candidate is checked and timed."""
    isolation: IsolationRequest = IsolationRequest()
    """What to do about other users of the device."""
    files: Annotated[dict[str, str], Field(max_length=256), AfterValidator(check_names)] = {}
    """Files for the workload: the text of each, by its relative path."""
    files_from: Annotated[list[FileSource], Field(max_length=32)] = []
    """Further sources of files. They are read once, when the run starts."""
    runner: RunnerSettings = RunnerSettings()
    """Settings for runner pods, over the chart's defaults. `isotune run` uses only `env`."""
    builders: Builders | None = None
    """Pods with no GPU that compile for the run's runners. `isotune run` starts none."""
    suspend: bool = False
    """While true, the run holds no device, and keeps its trials. `isotune run` refuses it."""
    active_deadline_seconds: Annotated[int, Field(ge=1, le=2**31 - 1)] | None = None
    """Fail if not finished this long after being created, resumed or continued. Queueing counts."""
    ttl_seconds_after_finished: Annotated[int, Field(ge=0, le=2**31 - 1)] | None = None
    """Delete the TuningRun this long after it succeeds or fails. Local runs are always kept."""

    @property
    def device_kind(self) -> RequestedKind:
        kinds = self.workload.chosen.kinds()
        return kinds[0] if kinds and self.device.kind not in kinds else self.device.kind

    @property
    def space_is_found(self) -> bool:
        """Whether only a runner can tell what it is."""
        return self.workload.chosen.finds_space() and not self.space.parameters

    @property
    def has_problems(self) -> bool:
        return bool(self.problems) or self.workload.chosen.finds_problems()

    def budget(self, problems: int = 1) -> int:
        return self.search.max_trials or TRIALS_FOR_EACH * problems

    def named_files(self) -> dict[str, str]:
        """The files that it refers to, by the path of the field that names each."""
        return self.workload.named_files() | (self.problems.named_files() if self.problems else {})

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        self._check_workload()
        if self.workload.chosen.finds_problems():
            self._check_model()
        elif not self.problems:
            self.check_names(())
            # Programs read it from the JSON. The CRD can't have a default that depends on a field.
            budget = {"max_trials": self.search.max_trials or _USUAL_BUDGET}
            vars(self)["search"] = self.search.model_copy(update=budget)
        else:
            self._check_problems(self.problems)
        self._check_measurement()
        self._check_search()
        self._check_objective()
        return self

    def _check_workload(self) -> None:
        workload = self.workload
        if workload.chosen.has_own_space and self.space != Space():
            raise FieldError("space", f"a {workload.kind} workload makes its own; remove it")
        if self.builders and self.builders.count and not workload.chosen.compiles():
            raise FieldError("builders", "this workload has nothing to compile in them; remove it")
        if self.device.kind not in ("auto", self.device_kind):
            needed = " or ".join(workload.chosen.kinds())
            raise FieldError("device.kind", f"this workload needs {needed}, or auto")

    def _check_model(self) -> None:
        given = {
            "problems": self.problems,
            "metrics": self.metrics,
            "objective": self.objective != Objective(),
            "search.target": self.search.target is not None,
        }
        for field in (name for name, value in given.items() if value):
            why = "a model is tuned for its latency, with its subgraphs as the problems"
            raise FieldError(field, f"{why}; remove it")

    def _check_problems(self, problems: Problems) -> None:
        workload = self.workload.chosen
        if self.search.target is not None:
            raise FieldError("search.target", "no one value suits all problems; remove it")
        given = {"current": problems.current, "maxConfigurations": problems.max_configurations}
        for field in (name for name, value in given.items() if value and workload.own_strategy):
            why = f"a {self.workload.kind} candidate serves only the size that it was made for"
            raise FieldError(f"problems.{field}", f"{why}; remove it")
        for at, each in enumerate(problems.dimensions):
            if not (each.values or problems.file or workload.is_recorded):
                advice = "is missing; list them, or name a file of problems in problems.file"
                raise FieldError(f"problems.dimensions[{at}].values", advice)
        if problems.is_product and not workload.is_recorded:
            count = math.prod(len(each.values or ()) for each in problems.dimensions)
            self.check_count("problems.dimensions", count)
            self.check_names(problems.dimensions)

    def check_count(self, field: str, problems: int) -> None:
        if problems > MOST_PROBLEMS:
            raise too_many(field, problems)
        if self.budget(problems) < problems:
            advice = f"each of the {problems} problems needs a trial; raise it, or remove it"
            raise FieldError("search.maxTrials", f"is for the whole run, and {advice}")

    def check_names(self, dimensions: Sequence[Dimension]) -> None:
        """Called once the dimensions and their values are known, which may take a file."""
        workload, space = self.workload, self.space.behind([e.parameter() for e in dimensions])
        if both := [each.name for each in dimensions if each.name in self.space.names()]:
            raise FieldError("problems", f"{both[0]} is in spec.space too; remove it from there")
        try:
            space.check_constraints()
        except FieldError as error:
            raise FieldError(f"space.{error.field}", str(error)) from None
        for index, text in enumerate(self.space.constraints):
            named = device_values.named_in(text, space.names())
            if named and not workload.chosen.knows_device():
                advice = f"only a CUDA kernel is given {named[0]}; make it a parameter"
                raise FieldError(f"space.constraints[{index}]", advice)
        try:
            workload.chosen.check_names(space.names())
            workload.chosen.check_values(space)
            if self.objective.metric in (TIME, *(each.name for each in self.metrics)):
                workload.chosen.check_timed(self.objective.metric)
        except FieldError as error:
            raise FieldError(f"workload.{workload.kind}.{error.field}", str(error)) from None
        self._check_metrics(space.names())

    def _check_measurement(self) -> None:
        for field, why in self.workload.chosen.refusals(self.measurement.to_json()).items():
            raise FieldError(f"measurement.{field}", f"{why}; remove it")

    def _check_search(self) -> None:
        strategy, own = self.search.strategy, self.workload.chosen.own_strategy
        choices = [own] if own else list(STRATEGIES)
        if strategy not in ("auto", *choices):
            raise FieldError("search.strategy", f"this workload takes {', '.join(choices)} or auto")
        learns = not own and (strategy == "auto" or STRATEGIES[strategy].learns)
        if self.search.warm_start and not learns:
            raise FieldError("search.warmStart", "only the model strategy can use it; remove it")

    def _check_metrics(self, names: Sequence[str]) -> None:
        known = {TIME, *names}
        of_device = set(device_values.NAMES if self.workload.chosen.knows_device() else ())
        for index, metric in enumerate(self.metrics):
            field = f"metrics[{index}]"
            if metric.name in known:
                raise FieldError(f"{field}.name", f"{metric.name} is taken; choose another")
            try:
                unknown = Expression(metric.expression).names - known - of_device
            except ExpressionError as error:
                raise FieldError(f"{field}.expression", str(error)) from None
            # A replay's parameters are in its file.
            if unknown and not self.workload.chosen.is_recorded:
                message = f"{min(unknown)} is not time, a parameter or an earlier metric"
                raise FieldError(f"{field}.expression", message)
            known.add(metric.name)

    def check_energy(self, kind: RequestedKind) -> None:
        """Called again once `auto` has become a kind."""
        if self.objective.metric != ENERGY or any(each.name == ENERGY for each in self.metrics):
            return
        if self.workload.chosen.why_not_sampled:
            raise FieldError(
                "objective.metric",
                f"energy is measured for {sampled_kinds('and')} workloads, not for a "
                f"{self.workload.kind}; choose another",
            )
        if kind != "auto" and not DEVICES[kind].counts_energy:
            raise FieldError(
                "objective.metric",
                f"energy is read from an NVIDIA GPU's counter, and the device is {kind}; use cuda, "
                "or choose another",
            )

    def _check_objective(self) -> None:
        timed = [TIME, *(each.name for each in self.metrics)]
        if self.objective.metric == ENERGY and ENERGY not in timed:
            self.check_energy(self.device_kind)
        elif self.objective.metric not in timed and not self.workload.chosen.prints_metrics:
            raise FieldError("objective.metric", f"must be one of {', '.join(timed)}")
