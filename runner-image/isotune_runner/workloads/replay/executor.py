"""Answers each candidate from a recording. Nothing is built, and no device is used."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from isotune.protocol.messages import Limits, Observation
from isotune.schema.trial import (
    MOST_SAMPLES,
    Candidate,
    CheckedAgainst,
    Device,
    Isolation,
    Outcome,
    Result,
)
from isotune.schema.workloads.replay import ReplayWorkload
from isotune.space.recordings import Recording, RecordingError, identity, read_recording
from isotune_runner.errors import WorkloadError
from isotune_runner.measure.executor import ExecutorContext
from isotune_runner.measure.statistics import estimate
from isotune_runner.workloads.adapter import WorkloadAdapter

_ISOLATION = Isolation(
    verdict="Unverified",
    reason="replayed from a recording, which says nothing of other users of its device",
)


class ReplayExecutor:
    # One at a time, so that the search sees every result and a seed repeats.
    window = 1
    checked_against: CheckedAgainst = "Nothing"

    def __init__(self, recording: Recording, file: str) -> None:
        self.device = Device(id=f"replay:{file}", kind="replay", model=recording.device)
        self.warnings = [f"{file}: {warning}" for warning in recording.warnings]
        self._rows = {identity(row.parameters): row for row in recording.rows}

    def tell(self, observations: Sequence[Observation]) -> None:
        pass

    async def try_out(self, candidate: Candidate, limits: Limits) -> Result:
        if (row := self._rows.get(identity(candidate.values))) is None:
            return Result(
                outcome=Outcome.BUILD_FAILED,
                message="the recording does not hold this configuration",
                isolation=_ISOLATION,
                replayed=True,
            )
        low = high = None
        if row.seconds and row.samples and (interval := estimate(row.samples).interval):
            # The recorded time is often a mean, which may lie outside the median's interval.
            low, high = min(interval[0], row.seconds), max(interval[1], row.seconds)
        now = None if row.outcome == Outcome.BUILD_FAILED else datetime.now(UTC)
        return Result(
            outcome=row.outcome,
            value=row.seconds,
            low=low,
            high=high,
            samples=list(row.samples[:MOST_SAMPLES]),
            metrics=row.metrics,
            message=row.message,
            started_at=now,
            finished_at=now,
            isolation=_ISOLATION,
            replayed=True,
        )


class ReplayAdapter(WorkloadAdapter):
    async def start_executor(self, context: ExecutorContext) -> ReplayExecutor:
        workload = context.definition.workload.of(ReplayWorkload)
        try:
            recording = await asyncio.to_thread(
                read_recording, context.definition.files[workload.file]
            )
        except RecordingError as error:
            raise WorkloadError(f"spec.workload.replay.file: {workload.file}: {error}") from None
        return ReplayExecutor(recording, workload.file)
