"""Times a program once, however many candidates compile to it."""

import asyncio
import hashlib
from dataclasses import dataclass, field, replace

from isotune.protocol.messages import Limits
from isotune.schema.trial import Outcome, Result
from isotune_runner.errors import CandidateError
from isotune_runner.measure.loaded_program import BuiltProgram
from isotune_runner.measure.measurer import Measurer

_MOST_KEPT = 4096


@dataclass
class _First:
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    number: int = 0
    result: Result | None = None


class IdenticalPrograms:
    def __init__(self, measurer: Measurer, prunes: bool) -> None:
        """If it `prunes`, only time counts, so a repeat can't win."""
        self._measurer, self._prunes, self._known = measurer, prunes, dict[bytes, _First]()

    async def measure(self, built: BuiltProgram, limits: Limits) -> Result:
        candidate = built.candidate
        if candidate.baseline:
            return await self._measurer.measure(built, limits)
        first = self._known.setdefault(_digest(built), _First())
        if len(self._known) > _MOST_KEPT:
            del self._known[next(iter(self._known))]
        async with first.turn:
            # Speedups rest on the default, so it has a timing of its own.
            if not first.result or candidate.default:
                result = await self._measurer.measure(built, limits)
                if result.value is not None and result.isolation.verdict != "Disturbed":
                    first.number, first.result = candidate.number, result
                return result
        try:
            if built.check:  # A user's check may go by the parameters.
                await self._measurer.check(built, limits)
        except CandidateError:
            return await self._measurer.measure(built, limits)
        repeat = {
            "outcome": Outcome.PRUNED if self._prunes else first.result.outcome,
            "same_as": first.number,
            "message": f"has the binary and the launches of trial {first.number}, and so its time",
            "started_at": None,
            "finished_at": None,
        }
        return first.result.model_copy(update=repeat)


def _digest(built: BuiltProgram) -> bytes:
    program = built.program
    rest = (
        built.candidate.problem_number,
        built.problem_file,
        replace(program, binary=b"", filled={}),
    )
    digest = hashlib.sha256(repr(rest).encode())
    for content in (program.binary, *program.filled.values()):
        digest.update(content)
    return digest.digest()
