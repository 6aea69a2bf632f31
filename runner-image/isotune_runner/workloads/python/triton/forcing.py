"""In the worker: makes a function's launches of one kernel use a candidate's configuration."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isotune.schema.trial import KernelLaunch, Outcome, Parameters
from isotune.triton import internals
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.workloads.python.triton.compiler import (
    FIELD,
    Built,
    Request,
    binaries_beside,
    failure_of,
)

_MOST_LAUNCHES, _MOST_SIZES = 8, 32


@dataclass
class DryRun:
    """What one call of the function showed. It ends at the first kernel that has no binary."""

    missing: Request | None = None
    launches: list[KernelLaunch] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    replaced: dict[str, Any] = field(default_factory=dict)
    """The values that the function passed itself, where they are not the candidate's."""
    has_fixed_grid: bool = False
    held: set[str] = field(default_factory=set)
    """Other autotuned kernels."""
    compiled_here: dict[str, str] = field(default_factory=dict)
    """Kernels that no builder could compile, each with why."""


class _Stop(BaseException):
    """No `except Exception` in a user's code may take it for a reason to fall back."""


class Forcing:
    """Outside `call`, every kernel does as it would without isotune."""

    def __init__(self, kernel: internals.Kernel, files: Path, dimensions: Collection[str]) -> None:
        self.kernel, self._binaries = kernel, binaries_beside(files)
        self._forced = kernel.forceable - {*dimensions}
        self._chosen: Parameters | None = None
        self._dry_run: DryRun | None = None
        self._launches, self._is_launching = 0, False
        kernel.on_launch(self._launch)
        internals.on_autotuned_launch(self._launch_other)

    def forced(self, parameters: Parameters) -> Parameters:
        return {name: value for name, value in parameters.items() if name in self._forced}

    def call(self, function: Callable[..., Any], chosen: Parameters, *inputs: Any) -> Any:
        self._chosen, self._launches = chosen, 0
        try:
            returned = function(*inputs)
        finally:
            self._chosen = None
        if self._launches:
            return returned
        if self._dry_run:
            raise WorkloadError(
                f"{FIELD}.kernel: the function did not launch {self.kernel.name}, so there is "
                "nothing to tune. Name the kernel that it launches for these inputs, and call it "
                "with no torch.compile, CUDA graph or cache of launches in between"
            )
        message = f"it did not launch {self.kernel.name} again, as it did in its first call"
        raise CandidateError(Outcome.WRONG_RESULT, message)

    def dry_run(self, call: Callable[[], object]) -> DryRun:
        self._dry_run = found = DryRun()
        try:
            call()
        except _Stop:
            pass
        finally:
            self._dry_run = None
        return found

    def compile(self, source: internals.Source) -> Any:
        """Only a dry run waits for builders. What a reference or other inputs need is made here."""
        built, dry_run = self._binaries.find(Built, source.key) or Built(), self._dry_run
        if built.binary:
            return source.load(built.binary)
        found = built.not_portable
        if dry_run and not found:
            try:
                dry_run.missing = Request(
                    source.key, source.name, source.packed(), self._is_launching
                )
            except Exception as error:
                found = f"{type(error).__name__}: {error}"
            else:
                raise _Stop
        if dry_run:
            dry_run.compiled_here[source.name] = found
        elif self._chosen is not None:
            self._binaries.find(Built, failure_of(source.key))  # Raises what its builder raised.
        return source.compile()

    def _launch(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._chosen is None:
            return self.kernel.launch_as_usual(args, kwargs)
        self._is_launching = True
        try:
            launched = self.kernel.launch(self._choices, args, kwargs)
        except internals.RuledOut:
            message = f"the early_config_prune of {self.kernel.name} rules it out at this size"
            raise CandidateError(Outcome.LAUNCH_FAILED, message) from None
        finally:
            self._is_launching = False
        self._launches += 1
        if dry_run := self._dry_run:
            for name, value in internals.metrics_of(launched).items():
                dry_run.metrics[name] = max(value, dry_run.metrics.get(name, 0))
        return launched

    def _choices(self, named: Mapping[str, Any]) -> Iterator[Parameters]:
        assert self._chosen is not None
        if self._dry_run:
            self._note(self._dry_run, named, self._chosen)
        yield self._chosen

    def _note(self, dry_run: DryRun, named: Mapping[str, Any], chosen: Parameters) -> None:
        key = self.kernel.key_of(named)
        others = [name for name in self.kernel.arguments if name not in {*key, *chosen}]
        sizes = [(name, named[name]) for name in others if type(named.get(name)) is int]
        launch = KernelLaunch(kernel=self.kernel.name, key=key, sizes=dict(sizes[:_MOST_SIZES]))
        if launch not in dry_run.launches and len(dry_run.launches) < _MOST_LAUNCHES:
            dry_run.launches.append(launch)
        passed = {n: internals.plain(named[n]) for n in self.kernel.constants if n in named}
        dry_run.replaced |= {
            n: value for n, value in passed.items() if chosen.get(n, value) != value
        }
        dry_run.has_fixed_grid |= not callable(named["grid"])

    def _launch_other(
        self,
        kernel: internals.Kernel,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        as_usual: Callable[[], Any],
    ) -> Any:
        """Its own tuning would choose anew in each worker, and so change what is compared."""
        if self._chosen is None or len(listed := kernel.configurations()) == 1:
            return as_usual()
        if self._dry_run:
            self._dry_run.held.add(kernel.name)
        return kernel.launch(lambda _: listed, args, kwargs)
