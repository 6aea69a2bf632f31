"""A run's trials as T4 results."""

from collections.abc import Iterable, Iterator
from typing import Any

from isotune.schema.objective import TIME
from isotune.schema.run import TuningRun
from isotune.schema.trial import Outcome, Trial

# Readers of T4 often ignore the unit and assume this one.
_MILLISECONDS = 1000
_INVALIDITY = {
    Outcome.MEASURED: "correct",
    Outcome.PRUNED: "correct",
    Outcome.BUILD_FAILED: "compile",
    Outcome.TIMED_OUT: "timeout",
    Outcome.WRONG_RESULT: "correctness",
}


def t4_heading(run: TuningRun) -> dict[str, Any]:
    """All of the file but its `results`."""
    devices = run.status.devices if run.status else []
    metadata = {"timeunit": "milliseconds", "name": run.metadata.name}
    return {
        "schema_version": "1.0.0",
        "metadata": metadata | ({"device": devices[0].model} if devices else {}),
    }


def t4_results(run: TuningRun, trials: Iterable[Trial]) -> Iterator[dict[str, Any]]:
    # Trial 0 is another kernel under the default's parameters, and T4 has no way to say so.
    return (_result(run, trial) for trial in trials if trial.number)


def _result(run: TuningRun, trial: Trial) -> dict[str, Any]:
    objective, trial = run.spec.objective.metric, trial.model_copy(update=dict(trial.conclusion))
    values = trial.metrics | ({} if trial.value is None else {objective: trial.value})
    is_timed = objective in (TIME, *(metric.name for metric in run.spec.metrics))
    runtimes = [sample * _MILLISECONDS for sample in trial.samples if is_timed]
    invalidity = _INVALIDITY.get(trial.outcome, "runtime")
    if trial.outcome is Outcome.PRUNED and run.spec.workload.chosen.prints_metrics:
        # It was stopped part-way, so its time must not pass for a fast one.
        invalidity = "timeout"
    return {
        **({"timestamp": trial.started_at.isoformat()} if trial.started_at else {}),
        "configuration": trial.problem | trial.parameters,
        "times": {"runtimes": runtimes} if runtimes else {},
        "invalidity": invalidity,
        "correctness": int(invalidity == "correct"),
        "objectives": [objective],
        "measurements": [
            {"name": name, "value": value * _MILLISECONDS, "unit": "ms"}
            if name == TIME
            else {"name": name, "value": value, "unit": ""}
            for name, value in values.items()
        ],
        "outcome": trial.outcome.value,
        **({"message": trial.message} if trial.message else {}),
        **({"replayed": True} if trial.replayed else {}),
    }
