"""Takes one program's results for the right answers, where the manifest gives none."""

from dataclasses import dataclass, replace
from pathlib import Path

from isotune.protocol.messages import Sampling
from isotune.schema.trial import Outcome
from isotune.schema.workloads.kernel import KernelWorkload
from isotune_runner.build.program import Argument
from isotune_runner.errors import CandidateError
from isotune_runner.measure.device_session import DeviceSession
from isotune_runner.workloads.kernel import dtypes, problems
from isotune_runner.workloads.kernel.tolerances import with_tolerances


@dataclass(frozen=True)
class AdoptReference:
    """Called in the worker. Completes the problem there and in its file, and gives its doubts."""

    spec: KernelWorkload
    sampling: Sampling
    file: Path

    def __call__(self, session: DeviceSession) -> list[str]:
        first, wrote = self._answered(session, session.problem.arguments)
        fresh, wrote_again = self._answered(session, session.problem.fresh)
        if not (wrote or wrote_again):
            raise CandidateError(Outcome.WRONG_RESULT, "it wrote to none of its outputs")
        answered = replace(session.problem, arguments=first, fresh=fresh)
        session.problem = with_tolerances(answered, self.spec, self.sampling)
        problems.save(session.problem, self.file)
        return problems.doubts(session.problem)

    def _answered(
        self, session: DeviceSession, arguments: tuple[Argument, ...]
    ) -> tuple[tuple[Argument, ...], bool]:
        results = {each.name: each.dtype for each in self.spec.arguments if each.is_result}
        session.run_on(arguments)
        answered, wrote = [], False
        for each in arguments:
            if dtype := results.get(each.name):
                found = session.contents(each)
                wrote |= found.tobytes() != each.initial.tobytes()
                wide = dtypes.seen(dtype) if dtypes.is_float(dtype) else found.dtype
                each = replace(each, expected=found.astype(wide, copy=False))
            answered.append(each)
        return tuple(answered), wrote
