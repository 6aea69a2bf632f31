"""Opens a user's functions and Triton kernel on a worker."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from isotune.protocol.messages import Definition
from isotune.schema.trial import Parameters
from isotune.triton import internals
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.python import functions
from isotune_runner.workloads.python.loader import FunctionLoader
from isotune_runner.workloads.python.problems import FunctionCall, FunctionProblems
from isotune_runner.workloads.python.triton.compiler import FIELD, importing_triton
from isotune_runner.workloads.python.triton.forcing import DryRun, Forcing


class _ForcedFunction(functions.Function):
    forcing: Forcing

    def given(self, parameters: Parameters) -> Callable[..., Any]:
        chosen = self.forcing.forced(parameters)
        return functools.partial(self.forcing.call, super().given(parameters), chosen)

    def deciding(self, parameters: Parameters) -> Parameters:
        return self.named(parameters) | self.forcing.forced(parameters)


class _TritonProblems(FunctionProblems):
    def _load(self, role: str, reference: str, files: Path) -> functions.Function:
        return (_ForcedFunction if role == "function" else functions.Function)(
            role, reference, files
        )

    def reuses_inputs(self, call: FunctionCall) -> bool:
        return True


class TritonLoader(FunctionLoader):
    def __init__(self, definition: Definition, files: Path) -> None:
        super().__init__(definition, files)
        self._dimensions = definition.problems.names() if definition.problems else []
        self._forcing: Forcing | None = None

    def _load_files(self) -> FunctionProblems:
        interprets = self._monitor.device.on_host
        with importing_triton():
            internals.choose_interpreter(interprets)
        # A user's file may launch a kernel as it loads.
        internals.on_compile(
            lambda each: self._forcing.compile(each) if self._forcing else each.compile()
        )
        given = self._workload, self._files, self._seed, self._monitor, self._sampling
        problems = _TritonProblems(*given)
        with problems.use.shared_step():
            kernel = self._kernel()
        if kernel.is_interpreted != interprets:
            raise WorkloadError(
                f"{FIELD}.kernel: the run's files set TRITON_INTERPRET; take that out, since "
                "device.kind chooses between a GPU and the interpreter"
            )
        function = problems.functions["function"]
        assert isinstance(function, _ForcedFunction)
        self._forcing = function.forcing = Forcing(kernel, self._files, self._dimensions)
        return problems

    def _kernel(self) -> internals.Kernel:
        assert self._workload.triton
        field, reference = f"{FIELD}.kernel", self._workload.triton.kernel
        found = functions.find(field, reference, self._files, "Triton kernel", internals.is_kernel)
        try:
            return internals.Kernel(found)
        except internals.Unsupported as error:
            raise WorkloadError(f"{field}: {error}") from None

    def autotune_list(self) -> list[Parameters]:
        assert self._forcing
        if not (listed := self._forcing.kernel.configurations()):
            names = ", ".join([*self._forcing.kernel.constants, "num_warps", "num_stages"])
            raise WorkloadError(
                f"spec.space: is missing, and {self._forcing.kernel.name} has no @triton.autotune "
                f"list to take it from; give values for some of {names}"
            )
        if both := [name for name in listed[0] if name in self._dimensions]:
            raise WorkloadError(
                f"spec.problems: the kernel autotunes {both[0]}; rename the dimension"
            )
        return listed

    def dry_run(self, call: FunctionCall) -> DryRun:
        assert self._forcing
        problems, values = self._problems, call.candidate.values
        # A trial has shown that the function leaves spare inputs as they are.
        spare = problems.spare.take(call.problem_file)
        inputs = spare or problems.unchecked_inputs(call)
        with problems.blaming():
            function = problems.functions["function"].given(values)
            found = self._forcing.dry_run(lambda: function(*inputs))
            problems.wait()
        if spare:
            problems.spare.keep(call.problem_file, spare)
        takers = problems.functions["function"], problems.functions["inputs"]
        shared = [n for n in call.candidate.parameters if any(n in e.named(values) for e in takers)]
        found.launches = [each.model_copy(update={"shared": shared}) for each in found.launches]
        return found
