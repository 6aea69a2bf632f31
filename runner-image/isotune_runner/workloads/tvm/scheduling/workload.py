"""A computation, its space of schedules on one device, and the way to build them."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from isotune.schema.problems import Problem as Size
from isotune.schema.trial import Candidate, Outcome
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.build import cache
from isotune_runner.build.program import Program
from isotune_runner.check.problem import Problem
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable, WorkloadError
from isotune_runner.workloads.tvm.scheduling import (
    cpu_program,
    gpu_program,
    operators,
    recipes,
    user_function,
)
from isotune_runner.workloads.tvm.scheduling.computation import Computation
from isotune_runner.workloads.tvm.scheduling.messages import summarize
from isotune_runner.workloads.tvm.scheduling.space import ScheduleSpace
from isotune_runner.workloads.tvm.scheduling.targets import target_for


class ScheduledWorkload:
    def __init__(
        self,
        computation: Computation,
        device: DeviceInfo,
        fast_math: bool,
        space: ScheduleSpace | None = None,
        default: Any = None,
    ) -> None:
        """By default, all of MetaSchedule's schedules for the device, and the untuned one."""
        self._computation, self._device, self._fast_math = computation, device, fast_math
        self.space = space or ScheduleSpace(
            computation, target_for(device, fast_math), device.multiprocessors
        )
        self._target = self.space.whole_target
        untuned = recipes.to_candidate(default or self.space.untuned(), default=True)
        self._default = recipes.with_origin(untuned, self.space.module, self._target)
        written = computation.function.script(show_meta=True)
        self._identity = computation.name, written, str(self._target), fast_math

    def default(self) -> Candidate:
        return self._default

    def problem(self, seed: int, number: int = 0) -> Problem:
        return self._computation.problem(seed)

    def build(self, candidate: Candidate) -> Program:
        inputs = self._identity, candidate.recipe
        return cache.once(Program, inputs, lambda: self._compile(candidate))

    def _compile(self, candidate: Candidate) -> Program:
        try:
            function = recipes.replay(candidate, self.space.module).mod["main"]
            if self._device.kind == "cpu":
                return cpu_program.build(self._computation, function, self._target)
            return gpu_program.build(
                self._computation, function, self._target, self._device, self._fast_math
            )
        except (CandidateError, Unavailable):
            raise
        except Exception as error:  # TVM raises its errors as any of Python's built-in types.
            raise CandidateError(Outcome.BUILD_FAILED, f"TVM: {summarize(error)}") from error


class PerProblem:
    """Passes each request to the workload of its problem, which is loaded when first needed."""

    def __init__(self, problems: Sequence[Size], load: Callable[[int], ScheduledWorkload]) -> None:
        self.problems, self.of = problems, functools.cache(load)

    def default(self, number: int = 0) -> Candidate:
        return self.of(number).default().on(number, self.problems[number].values)

    def problem(self, seed: int, number: int) -> Problem:
        return self.of(number).problem(seed)

    def build(self, candidate: Candidate) -> Program:
        return self.of(candidate.problem_number).build(candidate)


class ScheduledProblems(PerProblem):
    """An operator at each of a run's sizes."""

    def __init__(
        self, spec: TvmWorkload, problems: Sequence[Size], folder: Path, device: DeviceInfo
    ) -> None:
        super().__init__(problems, lambda n: load(spec.on(problems[n].values), folder, device))
        self.of(0)


def load(spec: TvmWorkload, folder: Path, device: DeviceInfo) -> ScheduledWorkload:
    """`folder` holds the run's files."""
    if spec.function is not None:
        field = "spec.workload.tvm.function"
        computation = user_function.define(spec.function, folder, spec.fast_math)
    else:
        field = "spec.workload.tvm.operator"
        computation = operators.define(spec)

    if "float16" in computation.dtypes and not device.supports_float16:
        blamed = field if spec.function else "spec.workload.tvm.dtype"
        raise WorkloadError(
            f"{blamed}: {device.model} has no float16 arithmetic; use float32, or another device"
        )
    try:
        return ScheduledWorkload(computation, device, spec.fast_math)
    except (WorkloadError, Unavailable):
        raise
    except Exception as error:
        raise WorkloadError(
            f"{field}: MetaSchedule can't schedule this for {device.kind} ({summarize(error)}); "
            "use plain, unscheduled loops, and stages that write to buffers they don't read"
        ) from error
