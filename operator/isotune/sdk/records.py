"""A trial as one flat row."""

from typing import Any

from isotune.schema.trial import Trial


def record(trial: Trial, best: int | None) -> dict[str, Any]:
    """`best` is the winner's number. Prefixes keep a parameter `value` apart from the trial's."""
    final = trial.finals
    parameters = {
        # A tuple, unlike a list, can be grouped by and counted.
        f"parameters.{name}": tuple(value) if isinstance(value, list) else value
        for name, value in trial.parameters.items()
    }
    return {
        "number": trial.number,
        "outcome": trial.outcome.value,
        "value": trial.value,
        "low": trial.low,
        "high": trial.high,
        **parameters,
        **{f"metrics.{name}": value for name, value in trial.metrics.items()},
        "finals.outcome": final.outcome.value if final else None,
        "finals.value": final.value if final else None,
        "best": trial.number == best,
        "sampleCount": len(trial.samples),
        "device": trial.device,
        "isolation.verdict": trial.isolation.verdict,
        "startedAt": trial.started_at,
        "finishedAt": trial.finished_at,
        "message": trial.message,
    }
