"""Takes one program's results for the right answers, where the manifest gives none."""

from dataclasses import dataclass, replace
from pathlib import Path

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome
from isotune.schema.workloads.kernel import KernelWorkload
from isotune_runner.check import problem_cache
from isotune_runner.check.problem import Argument
from isotune_runner.errors import CandidateError
from isotune_runner.measure.loaded_program import LoadedProgram
from isotune_runner.workloads.kernel import dtypes, problems


@dataclass(frozen=True)
class AdoptReference:
    """Called in the worker. Completes the problem there and in its file, and gives its doubts."""

    spec: KernelWorkload
    sampling: Sampling
    file: Path

    def __call__(self, loaded: LoadedProgram) -> list[str]:
        buffers = loaded.buffers_of_problem
        first, wrote = self._answered(loaded, buffers.problem.arguments)
        fresh, wrote_again = self._answered(loaded, buffers.problem.fresh)
        if not (wrote or wrote_again):
            raise CandidateError(Outcome.WRONG_RESULT, "it wrote to none of its outputs")
        answered = replace(buffers.problem, arguments=first, fresh=fresh)
        buffers.problem = problems.with_tolerances(answered, self.spec, self.sampling)
        problem_cache.save(buffers.problem, self.file)
        return problems.doubts(buffers.problem)

    def _answered(
        self, loaded: LoadedProgram, arguments: tuple[Argument, ...]
    ) -> tuple[tuple[Argument, ...], bool]:
        results = {each.name: each.dtype for each in self.spec.arguments if each.is_result}
        loaded.run_on(arguments)
        answered, wrote = [], False
        for each in arguments:
            if dtype := results.get(each.name):
                found = loaded.contents(each)
                wrote |= found.tobytes() != each.initial.tobytes()
                wide = dtypes.seen(dtype) if dtypes.is_float(dtype) else found.dtype
                each = replace(each, expected=found.astype(wide, copy=False))
            answered.append(each)
        return tuple(answered), wrote
