"""The interface of an executor. A workload's adapter starts it.

An executor lives in the runner's main process, which must stay responsive and never runs a user's
code or opens a device.
"""

import asyncio
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, Self, runtime_checkable

from isotune.protocol.messages import Definition, FinalsReport, Limits, Lineup, Observation
from isotune.schema.trial import Candidate, CheckedAgainst, Device, Result, Standing
from isotune.space.problem_spaces import ProblemSpaces
from isotune_runner.build.builder_pods import BuilderPods
from isotune_runner.build.cache import BuildCache
from isotune_runner.devices.assignment import Assignment
from isotune_runner.devices.base import Backend
from isotune_runner.processes.fork_server import CpuPlacement, ForkServer
from isotune_runner.processes.pauses import PausableProcesses
from isotune_runner.processes.time_account import TimeAccount


@dataclass(frozen=True)
class ExecutorContext:
    """What a runner has set up for its executor."""

    definition: Definition
    limits: Limits
    """As they were at the start."""
    default: Candidate
    files: Path
    """Holds the run's files."""
    folder: Path
    """For temporary files. It goes when the runner does."""
    assignment: Assignment
    placements: Sequence[CpuPlacement]
    """One for each builder."""
    pausable: PausableProcesses
    """To be paused while a candidate is timed."""
    workers: ForkServer[Backend]
    builders: ForkServer[Any]
    """Holds what the adapter's `load` gave. The search is forked from it too."""
    on_wait: Callable[[str | None], None] = lambda seen: None
    """Call it with what was seen when a wait for quiet starts, and with None when it ends."""
    on_device: Callable[[Candidate], AbstractAsyncContextManager[object]] = nullcontext
    """Run a candidate's code within it, so that it takes the blame if the runner dies."""
    time_account: TimeAccount = field(default_factory=TimeAccount)
    cache: BuildCache | None = None
    """If None, builds are kept only in `folder`."""
    builder_pods: BuilderPods | None = None

    def defined_by(self, definition: Definition, default: Candidate) -> Self:
        return replace(self, definition=definition, default=default)

    async def default_on(self, problem: int) -> Candidate | None:
        """None if that problem has no configuration. It is not the one from `problems.current`."""
        if problem == self.default.problem_number:
            return self.default
        return await asyncio.to_thread(lambda: self._spaces.default(problem))

    @functools.cached_property
    def _spaces(self) -> ProblemSpaces:
        return self.definition.problem_spaces()


class Executor(Protocol):
    @property
    def window(self) -> int:
        """How many candidates to give it at once."""

    @property
    def checked_against(self) -> CheckedAgainst: ...

    @property
    def warnings(self) -> Sequence[str]:
        """What the run's owner should know, such as that the right answer is all zeros."""

    def tell(self, observations: Sequence[Observation]) -> None:
        """Every runner's trials, as they arrive."""

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        """A candidate's fault is a result, never an exception. If cancelled, it leaves no process.

        The value is in seconds, unless the objective is a key that a command prints. The loop
        derives `spec.metrics` from it, or from `metrics["time"]` where there is one. Raises
        `NotExclusive` if the device stays busy.
        """


@runtime_checkable
class HoldsFinals(Protocol):
    """An executor that times candidates on its device, and so can time the best again."""

    async def finals(self, candidates: Sequence[Candidate], limits: Limits) -> list[Standing]:
        """A standing for each, with values as `try_out` gives them. May raise `NotExclusive`.

        The finalists come best first. The one to beat is flagged `default` or `baseline`, and is
        timed to the end however slow. A `baseline` can't win. No trial is under way meanwhile.
        """


@runtime_checkable
class BuildsModel(Protocol):
    """An executor whose problems are the parts of one model."""

    async def whole_model(self, lineup: Lineup, limits: Limits) -> FinalsReport:
        """Builds, checks and times it. May raise `NotExclusive`."""


@runtime_checkable
class Recorded(Protocol):
    """An executor whose results are from another device than the runner's own."""

    @property
    def device(self) -> Device: ...


@runtime_checkable
class FindsSpace(Protocol):
    """An executor that may have found the space in a user's code, which only a worker can run."""

    @property
    def context(self) -> ExecutorContext:
        """With that space, and its default."""
