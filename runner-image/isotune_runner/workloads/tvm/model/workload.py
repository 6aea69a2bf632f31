"""What a builder holds for a model: its graph, and each subgraph as a workload of its own."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

from isotune.schema.problems import Dimension, ProblemSet
from isotune.schema.problems import Problem as Row
from isotune.schema.trial import Candidate, Outcome
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.build.program import Program
from isotune_runner.devices.base import DeviceInfo
from isotune_runner.errors import CandidateError, Unavailable
from isotune_runner.workloads.tvm.model import onnx_file
from isotune_runner.workloads.tvm.model.default_schedule import default_schedule
from isotune_runner.workloads.tvm.model.graph import graph_of
from isotune_runner.workloads.tvm.model.linking import link
from isotune_runner.workloads.tvm.scheduling import cpu_program, gpu_program, recipes
from isotune_runner.workloads.tvm.scheduling.computation import Computation, parameters_of
from isotune_runner.workloads.tvm.scheduling.messages import summarize
from isotune_runner.workloads.tvm.scheduling.space import ScheduleSpace
from isotune_runner.workloads.tvm.scheduling.targets import lanes_of, target_for
from isotune_runner.workloads.tvm.scheduling.tiling_rules import PackedCpuRules
from isotune_runner.workloads.tvm.scheduling.unscheduled import UnscheduledReference
from isotune_runner.workloads.tvm.scheduling.workload import PerProblem, ScheduledWorkload

_DIMENSION = "subgraph"


class ScheduledModel(PerProblem):
    def __init__(self, spec: TvmWorkload, device: DeviceInfo, target: Any = None) -> None:
        """`target` is for a device that is not this machine's."""
        assert spec.model
        self.spec, self._device = spec, device
        self.target = target or target_for(device, spec.fast_math)
        self.panel = _panel(self.target)
        self.digest = onnx_file.digest(spec)
        model = onnx_file.with_weights(spec.model)
        self.shapes = onnx_file.input_shapes(model, spec.input_shapes or {})
        self.graph = graph_of(model, self.shapes, self.panel)
        self._computations = [self._computation(e.name, e.function) for e in self.graph.subgraphs]
        if not device.supports_float16 and any("float16" in e.dtypes for e in self._computations):
            advice = "use a float32 model, or another device"
            raise onnx_file.mistake(f"{device.model} has no float16 arithmetic; {advice}")
        rows = [Row(values={_DIMENSION: e.name}, weight=e.calls) for e in self.graph.subgraphs]
        super().__init__(rows, self._load)

    def problem_set(self) -> ProblemSet:
        names = [each.name for each in self.graph.subgraphs]
        return ProblemSet(
            dimensions=[Dimension(name=_DIMENSION, values=names)], problems=[*self.problems]
        )

    def output_names(self) -> dict[str, str]:
        return {each.name: name for name, each in self.graph.outputs.items()}

    def untunable(self) -> list[str]:
        return [e.name for n, e in enumerate(self.graph.subgraphs) if not self.of(n).space.sketches]

    def schedule(self, number: int, chosen: Candidate | None, has_failed: bool) -> Any:
        """A subgraph with no chosen candidate has its default, unless that has failed."""
        own = self.of(number)
        if has_failed:
            return own.space.untuned()
        return recipes.replay(chosen or own.default(), own.space.module)

    def whole(self, chosen: Mapping[int, Candidate], failed: Collection[int]) -> Program:
        """Its launches take the graph's inputs, weights and outputs by their buffers' names."""
        try:
            scheduled = [
                (each, self.schedule(n, chosen.get(n), n in failed).mod["main"])
                for n, each in enumerate(self._computations)
            ]
            if self._device.kind == "cpu":
                parts = cpu_program.build_all(scheduled, self.target)
            else:
                parts = gpu_program.build_all(
                    scheduled, self.target, self._device, self.spec.fast_math
                )
        except (CandidateError, Unavailable):
            raise
        except Exception as error:  # TVM raises its errors as any of Python's built-in types.
            raise CandidateError(Outcome.BUILD_FAILED, f"TVM: {summarize(error)}") from error
        return link(self.graph, [[p.name for p in e.parameters] for e in self._computations], parts)

    def _computation(self, name: str, function: Any) -> Computation:
        reference = functools.cache(lambda: UnscheduledReference(function, self.spec.fast_math))
        return Computation(
            name, function, parameters_of(function), lambda s: reference().problem(s)
        )

    def _load(self, number: int) -> ScheduledWorkload:
        computation, device = self._computations[number], self._device
        given = computation, self.target, device.multiprocessors
        try:
            space = ScheduleSpace(*given)
            space.rules = PackedCpuRules(self.panel) if self.panel else space.rules
            default = default_schedule(space, self.panel)
        except Exception:  # Likewise.
            space, default = ScheduleSpace(*given, empty=True), None
        return ScheduledWorkload(computation, device, self.spec.fast_math, space, default)


def _panel(target: Any) -> int:
    """Two of the processor's vectors of float32. A GPU's weights are not repacked."""
    return 2 * lanes_of(target) if target.kind.name == "llvm" else 0
