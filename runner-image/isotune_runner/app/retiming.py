"""Times two runs' winners by turns on one device, so that its drift cancels within each round.

The two may share no file, library or variable, so each has an executor of its own. A turn is a
short trial in a new worker: it is checked as any trial is, it has the device's memory to itself,
and the luck of one process's layout counts as noise.
"""

import contextlib
import itertools
import math
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from isotune.protocol.provenance import file_changes, listed
from isotune.protocol.subcommands import Retimed, RetimedWinner, Retiming, Winner
from isotune.schema.trial import Candidate, Result
from isotune_runner.app.derived_metrics import DerivedMetrics
from isotune_runner.app.standalone_executor import executor_context
from isotune_runner.devices import device_requirements
from isotune_runner.devices.assignment import Assignment
from isotune_runner.errors import Unavailable, WorkloadError
from isotune_runner.measure.executor import Executor
from isotune_runner.measure.pipeline import Pipeline
from isotune_runner.measure.statistics import FEWEST_FOR_AN_INTERVAL, MedianEstimate, estimate
from isotune_runner.provenance.record import Record
from isotune_runner.workloads.adapter import adapter_for

# Each look is a chance to stop on a lucky streak, so they grow apart.
_LOOKS = (10, 16, 24, 36, 54, 80, 120, 180, 270, 400, 600)
_ENOUGH_SECONDS, _LEAST_FOR_A_ROW = 120.0, 20.0
# An interval this narrow that still holds the limit would hold it for many more rounds.
_SHARP = math.log(1.02)
# Short turns keep the two of a round close in time.
_SAMPLES_IN_A_TURN = 10


@dataclass(frozen=True)
class _Side:
    name: str
    winner: Winner
    executor: Executor
    metrics: DerivedMetrics
    record: Record
    warnings: Sequence[str]

    def of(self, candidate: Candidate) -> Self:
        return replace(self, winner=self.winner.model_copy(update={"candidate": candidate}))

    async def turn(self) -> Result:
        candidate, limits = self.winner.candidate, self.winner.limits
        with _as(self.name, self.winner.variables):
            result = self.metrics(await self.executor.try_out(candidate, limits), candidate.values)
            await self.release_device()
            if result.value is None:
                which = f"its winner for {candidate.problem}" if candidate.problem else "its winner"
                raise Unavailable(f"{which} is now {result.outcome}: {result.message.strip()}")
            if result.value <= 0:
                raise Unavailable(f"its winner now gives {result.value:g}; a ratio needs over 0")
        return result

    async def release_device(self) -> None:
        if isinstance(self.executor, Pipeline):
            await self.executor.measurer.release_device()

    def summary(self, turns: Sequence[Result]) -> RetimedWinner:
        found = estimate([each.value for each in turns if each.value])
        assert found.interval
        disturbed = [each.isolation for each in turns if each.isolation.verdict == "Disturbed"]
        return RetimedWinner(
            value=found.median,
            low=found.interval[0],
            high=found.interval[1],
            disturbed=len(disturbed),
            seen=disturbed[-1].reason if disturbed else "",
            versions=self.record.provenance.versions(),
            checked_against=self.executor.checked_against,
            warnings=[*self.warnings, *self.executor.warnings, *self.record.warnings()],
        )


async def retime(request: Retiming, assignment: Assignment, folder: Path) -> Retimed:
    seconds = max(_ENOUGH_SECONDS / (1 + len(request.more)), _LEAST_FOR_A_ROW)
    async with contextlib.AsyncExitStack() as stack:
        a = await _start("A", request.a, assignment, folder, stack)
        b = await _start("B", request.b, assignment, folder, stack)
        first, more = await _by_turns(a, b, request.limit, seconds), []
        for row, (one, other) in enumerate(request.more, 2):
            _say(f"Row {row} of {len(request.more) + 1}")
            more.append(await _by_turns(a.of(one), b.of(other), request.limit, seconds))
    return first.model_copy(update={"more": more})


async def _by_turns(a: _Side, b: _Side, limit: float | None, seconds: float) -> Retimed:
    sign = 1 if a.winner.definition.objective.goal == "minimize" else -1
    for side in (a, b):
        await side.turn()  # It compiles, and fills caches, so it doesn't count.
    turns: dict[str, list[Result]] = {"A": [], "B": []}
    ratios, end = list[float](), time.monotonic() + seconds
    for played in itertools.count(1):
        for side in (a, b) if played % 2 else (b, a):
            turns[side.name].append(await side.turn())
        first, second = (each[-1].value or 0 for each in turns.values())
        ratios.append(sign * math.log(second / first))
        if played >= FEWEST_FOR_AN_INTERVAL and time.monotonic() > end:
            break
        if played in _LOOKS:
            if played == _LOOKS[-1] or _is_decided(estimate(ratios), limit):
                break
            _say(f"No answer yet after {played} rounds")
    ratio = estimate(ratios)
    assert ratio.interval
    return Retimed(
        a=a.summary(turns["A"]),
        b=b.summary(turns["B"]),
        rounds=len(ratios),
        change=math.expm1(ratio.median),
        low=math.expm1(ratio.interval[0]),
        high=math.expm1(ratio.interval[1]),
    )


def _is_decided(ratio: MedianEstimate, limit: float | None) -> bool:
    assert ratio.interval
    low, high = ratio.interval
    return high - low <= _SHARP or (limit is not None and not low <= math.log1p(limit) < high)


async def _start(
    name: str,
    winner: Winner,
    assignment: Assignment,
    folder: Path,
    stack: contextlib.AsyncExitStack,
) -> _Side:
    _say(f"Building {name}")
    definition, limits = winner.definition, winner.limits
    # Whatever else uses the device slows both alike, or widens the interval. So nothing waits.
    turn = {"policy": "Report", "prune": False, "max_samples": _SAMPLES_IN_A_TURN}
    sampling = definition.sampling.model_copy(update=turn)
    own = Path(tempfile.mkdtemp(prefix="isotune-", dir=folder))
    with _as(name, winner.variables):
        warnings = device_requirements.check(assignment.device, definition, limits)
        record = Record(definition.on(assignment.device.public()), assignment.device)
        _require_unchanged(winner.versions, record.provenance.files)
        definition = definition.model_copy(update={"sampling": sampling})
        context = await stack.enter_async_context(
            executor_context(definition, limits, assignment, own)
        )
        executor = await adapter_for(definition).start_executor(context)
    side = _Side(name, winner, executor, DerivedMetrics(context.definition), record, warnings)
    await side.release_device()
    return side


def _require_unchanged(recorded: Mapping[str, str], files: Mapping[str, str]) -> None:
    """Built with today's header, an older winner would have the very change that is judged."""
    then = {name: digest for name, digest in recorded.items() if name.startswith("/")}
    if changes := file_changes(then, {name: files[name] for name in then if name in files}):
        raise WorkloadError(
            f"it used files that are not among the run's own, and {listed(changes)}. Tune each "
            "version in a folder of its own, or add such files to spec.filesFrom"
        )


@contextlib.contextmanager
def _as(name: str, variables: Mapping[str, str]) -> Iterator[None]:
    """Gives new processes that run's `runner.env`, and errors its name."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    except (WorkloadError, Unavailable) as error:
        raise type(error)(f"{name} can't be timed again: {error}") from None
    finally:
        os.environ.clear()
        os.environ.update(before)


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
