"""A candidate multiplies by `factor`, which is right only if that is 2, in `steps` steps."""

import json

import numpy as np

from isotune_runner.build.program import Launch, Program
from isotune_runner.check import problem_cache
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.measurer import Measurer
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.workloads.adapter import WorkloadAdapter


class Compiler:
    def build(self, candidate):
        return Program(json.dumps(candidate.parameters).encode(), (Launch("scale", ("x", "y")),))


class DoublingExecutor(Pipeline):
    async def build(self, held, limits, candidate):
        file = held.enter_context(self.problems.using("the only one"))
        if not file.made:
            x = np.arange(1.0, 1 + self.context.definition.workload.chosen.size)
            arguments = Argument("x", x), Argument("y", np.zeros_like(x), 2 * x)
            problem_cache.save(Problem(arguments, "NumPy"), file.path)
            file.made = True
        return BuiltProgram(candidate, file.path, await self.program(candidate, limits))


class DoublingAdapter(WorkloadAdapter):
    def load(self, definition, folder, device):
        return Compiler()

    async def start_executor(self, context):
        return DoublingExecutor(context, await Measurer.start(context), "NumPy")
