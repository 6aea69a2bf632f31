"""All that the runner asks of a kind of workload.

An adapter holds no state, and its module imports little: `start_executor` is called in the runner's
main process, and most of the rest in its fork servers or their children.
"""

import os
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition, Registration
from isotune.protocol.subcommands import ExportRequest, ExportResult, ModelExport
from isotune.protocol.warning_codes import CodedWarning, WarningCode
from isotune.schema.model import FieldError
from isotune.schema.problems import ProblemSet
from isotune.schema.registry import DEVICES, WORKLOADS
from isotune.schema.trial import Candidate
from isotune.space.configurations import Configurations, space_of
from isotune_runner.build import nvrtc
from isotune_runner.build.program import Program
from isotune_runner.devices import backend, confinement
from isotune_runner.devices.base import Backend, DeviceInfo
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.executor import Executor, ExecutorContext
from isotune_runner.search.base import Strategy


def adapter_for(definition: Definition) -> "WorkloadAdapter":
    adapter: WorkloadAdapter = pkgutil.resolve_name(WORKLOADS[definition.workload.kind].adapter)()
    return adapter


class WorkloadAdapter(ABC):
    """The defaults suit a workload that searches `spec.space` and builds nothing."""

    @abstractmethod
    async def start_executor(self, context: ExecutorContext) -> Executor:
        """Raises `WorkloadError` or `Unavailable` if no trial can be made."""

    def load(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        """What each builder and the search hold. `folder` has the run's files."""
        return None

    def problems(self, workload: Any) -> ProblemSet:
        """Of a workload that `finds_problems`."""
        raise NotImplementedError

    def default(self, workload: Any, definition: Definition) -> tuple[Candidate, Sequence[str]]:
        """The default candidate, and any warning about it."""
        if definition.problems:
            return _default_of_problems(definition)
        space = _space(definition)
        broken = "The default configuration breaks a constraint, so the first valid one stands in."
        warning = CodedWarning(broken, WarningCode.DEFAULT_UNUSABLE)
        return space.default(), [] if space.default_is_valid else [warning]

    def make_strategy(
        self, workload: Any, registration: Registration, seed: int, threads: int
    ) -> Strategy:
        from isotune_runner.search import choice

        definition = registration.definition
        if definition.problems:
            budget, earlier = registration.limits.max_trials, registration.earlier
            return choice.make_for_problems(definition, budget=budget, seed=seed, earlier=earlier)
        return choice.make(
            definition.strategy,
            _space(definition),
            goal=definition.objective.goal,
            budget=registration.limits.max_trials,
            seed=seed,
            earlier=registration.earlier,
        )

    def batch(self, definition: Definition) -> int:
        """How many candidates are worth asking for ahead of need."""
        return 1

    def validate(self, definition: Definition, default: Candidate) -> None:
        """For `validate --build`. Raises `WorkloadError` for a mistake that no build would show."""
        return

    def validate_program(
        self,
        program: Program,
        definition: Definition,
        candidate: Candidate,
        folder: Path,
        device: DeviceInfo,
    ) -> Sequence[str]:
        """Likewise for a program that was built for an absent device. Returns notes."""
        return []

    def export(self, request: ExportRequest) -> ExportResult:
        """Writes the winner into the request's folder."""
        return ExportResult(details={})

    def export_model(self, request: ModelExport) -> ExportResult:
        """Of a workload that `finds_problems`."""
        raise NotImplementedError

    def load_backend(self, definition: Definition) -> Backend:
        """In the workers' parent, with all that a new worker would otherwise do for itself."""
        found = backend(definition.kind)
        if definition.workload.chosen.is_built:
            pkgutil.resolve_name("isotune_runner.measure.device_session")
            pkgutil.resolve_name(f"{DEVICES[definition.kind].package}.monitor")
            found.preload()
        return found

    def load_workload(self, definition: Definition, folder: Path, device: DeviceInfo) -> Any:
        """Calls `load`, in a process that is kept off the devices."""
        # A user's reference would open GPU 0. NVRTC and TVM are told the architecture.
        os.environ.update(confinement.hidden_devices())
        if device.cuda_version and definition.workload.chosen.is_built:
            # Before a user's code can import PyTorch, which would load its own NVRTC.
            nvrtc.require_driver(device.cuda_version)
        return self.load(definition, folder, device)


def _space(definition: Definition) -> Configurations:
    try:
        return space_of(definition.workload, definition.space, definition.files)
    except FieldError as error:
        raise WorkloadError(f"{error.field}: {error}") from None


def _default_of_problems(definition: Definition) -> tuple[Candidate, Sequence[str]]:
    spaces = definition.problem_spaces()
    try:
        default = spaces.default(spaces.first())
    except FieldError as error:
        raise WorkloadError(f"{error.field}: {error}") from None
    assert default
    warnings, listed = [], list(enumerate(spaces.problems))
    if any(each.current for each in spaces.problems):
        lacking = [e.values for n, e in listed if not (e.current and spaces.allows(n, e.current))]
        text = (
            f"problems.current has no valid configuration for {len(lacking)} of the problems, such "
            f"as {next(iter(lacking), '')!s:.300}, so the default is their baseline."
        )
        warnings += [CodedWarning(text, WarningCode.BASELINE_UNUSABLE)] * bool(lacking)
    return default.model_copy(update={"default": True}), warnings
