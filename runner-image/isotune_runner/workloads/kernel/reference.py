"""Takes one program's results for the right answers, where the manifest gives none."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from isotune.protocol.messages import Sampling
from isotune.protocol.warning_codes import CodedWarning
from isotune.schema.trial import Outcome
from isotune.schema.workloads.kernel import KernelWorkload
from isotune_runner.check import problem_cache
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.errors import CandidateError
from isotune_runner.measure.loaded_program import LoadedProgram
from isotune_runner.workloads.kernel import dtypes, problems
from isotune_runner.workloads.kernel.contents import Arrays


@dataclass(frozen=True)
class AdoptReference:
    """Completes the problem in the worker and in its file."""

    spec: KernelWorkload
    sampling: Sampling
    file: Path

    def steps(self) -> list[Callable[[LoadedProgram], list[CodedWarning]]]:
        """Each is a call to the worker, gives doubts, and runs a slow program twice."""
        return [self._answer, self._tolerate_first, self._tolerate_fresh]

    def _answer(self, loaded: LoadedProgram) -> list[CodedWarning]:
        buffers = loaded.buffers_of_problem
        # An earlier program may have failed half way.
        unanswered: Problem = problem_cache.load(self.file)
        first, wrote = self._answered(loaded, unanswered.arguments)
        fresh, wrote_again = self._answered(loaded, unanswered.fresh)
        if not (wrote or wrote_again):
            raise CandidateError(Outcome.WRONG_RESULT, "it wrote to none of its outputs")
        buffers.problem = replace(unanswered, arguments=first, fresh=fresh)
        return []

    def _tolerate_first(self, loaded: LoadedProgram) -> list[CodedWarning]:
        buffers = loaded.buffers_of_problem
        arguments, doubts = self._with_tolerances(loaded, buffers.problem.arguments, True)
        buffers.problem = replace(buffers.problem, arguments=arguments)
        return doubts

    def _tolerate_fresh(self, loaded: LoadedProgram) -> list[CodedWarning]:
        buffers = loaded.buffers_of_problem
        fresh, _ = self._with_tolerances(loaded, buffers.problem.fresh, False)
        buffers.problem = replace(buffers.problem, fresh=fresh)
        problem_cache.save(buffers.problem, self.file)
        return []

    def _with_tolerances(
        self, loaded: LoadedProgram, arguments: Sequence[Argument], doubting: bool
    ) -> tuple[tuple[Argument, ...], list[CodedWarning]]:
        reference = partial(self._results_with, loaded, arguments)
        return problems.with_tolerances(
            arguments, self.spec, self.sampling, reference, doubting=doubting
        )

    def _answered(
        self, loaded: LoadedProgram, arguments: Sequence[Argument]
    ) -> tuple[tuple[Argument, ...], bool]:
        loaded.run_on(arguments)
        found = self._results(loaded, arguments)
        wrote = any(
            loaded.contents(each).tobytes() != each.initial.tobytes()
            for each in arguments
            if each.name in found
        )
        return tuple(replace(each, expected=found.get(each.name)) for each in arguments), wrote

    def _results_with(
        self, loaded: LoadedProgram, arguments: Sequence[Argument], moved: Arrays
    ) -> Arrays:
        loaded.set_up([replace(e, initial=moved.get(e.name, e.initial)) for e in arguments])
        loaded.launch()
        return self._results(loaded, arguments)

    def _results(self, loaded: LoadedProgram, arguments: Sequence[Argument]) -> Arrays:
        results = {each.name: each.dtype for each in self.spec.arguments if each.is_result}
        found = {each.name: loaded.contents(each) for each in arguments if each.name in results}
        return {
            name: each.astype(dtypes.seen(results[name]), copy=False)
            if dtypes.is_float(results[name])
            else each
            for name, each in found.items()
        }
