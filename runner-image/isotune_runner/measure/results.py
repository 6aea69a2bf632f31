"""What a runner reports of a candidate."""

from datetime import UTC, datetime

from isotune.schema.spec import IsolationPolicy
from isotune.schema.trial import Isolation, Outcome, Result
from isotune_runner.measure.statistics import estimate
from isotune_runner.measure.timing import Timing

_LONGEST_MESSAGE = 16_000
_NOT_TIMED = Isolation(verdict="Unverified", reason="it was not timed")


def timed(timing: Timing, started: datetime, policy: IsolationPolicy) -> Result:
    """Measured or Pruned, or under `Strict` Disturbed if too few samples were clean."""
    isolation = timing.watch.isolation()
    if timing.watch.spoiled and policy == "Strict":
        result = failed(
            Outcome.DISTURBED, f"every attempt was disturbed: {isolation.reason}", started
        )
        return result.model_copy(update={"isolation": isolation})
    outcome = Outcome.PRUNED if timing.pruned else Outcome.MEASURED
    result = measured(timing.samples, started, isolation, timing.step)
    return result.model_copy(update={"outcome": outcome, "metrics": timing.metrics})


def measured(
    samples: list[float], started: datetime, isolation: Isolation = _NOT_TIMED, step: float = 0.0
) -> Result:
    found = estimate(samples, step)
    low, high = found.interval or (None, None)
    return Result(
        outcome=Outcome.MEASURED,
        value=found.median,
        low=low,
        high=high,
        samples=samples,
        started_at=started,
        finished_at=datetime.now(UTC),
        isolation=isolation,
    )


def failed(outcome: Outcome, message: str, started: datetime | None = None) -> Result:
    """`started` is when it got to the device, if it did."""
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + " [cut]"
    return Result(
        outcome=outcome,
        message=message.encode(errors="replace").decode(),
        started_at=started,
        finished_at=started and datetime.now(UTC),
        isolation=_NOT_TIMED,
    )
