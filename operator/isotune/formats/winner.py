"""`best.json`, and the timings that go into a MetaSchedule database."""

import json
from collections.abc import Iterable

from pydantic import JsonValue

from isotune.schema.objective import ENERGY, TIME
from isotune.schema.run import TuningRun
from isotune.schema.status import Status
from isotune.schema.table import TableRow
from isotune.schema.trial import Candidate, Device, Outcome, Result, Trial

FILE = "best.json"


def description(
    title: str, uid: str | None, status: Status, winner: Candidate
) -> dict[str, JsonValue]:
    """The parameters are the candidate's, since a status sheds large ones."""
    assert status.best
    numbers = ("metric", "unit", "value", "low", "high", "speedup")
    return {
        "formatVersion": 1,
        "run": title,
        "uid": uid,
        "phase": status.phase,
        "trial": winner.number,
        "parameters": winner.parameters,
        **{name: getattr(status.best, name) for name in numbers},
        **provenance(status),
    }


def of_row(title: str, run: TuningRun, row: TableRow) -> dict[str, JsonValue]:
    assert run.status
    metric = run.spec.objective.metric
    return {
        "formatVersion": 1,
        "run": title,
        "uid": run.metadata.uid,
        "phase": run.status.phase,
        **row.model_dump(mode="json"),
        "metric": metric,
        "unit": {TIME: "s", ENERGY: "J"}.get(metric, ""),
        **provenance(run.status),
    }


def provenance(status: Status) -> dict[str, JsonValue]:
    return {
        "device": _device(status.devices[-1]) if status.devices else None,
        "versions": {**status.versions},
        "warnings": [*status.warnings],
    }


def _device(device: Device) -> dict[str, JsonValue]:
    of_cuda = {"architecture", "sm_count", "max_shared_memory"} if device.architecture else set()
    return device.model_dump(include={"kind", "model", "driver", *of_cuda})


def as_text(value: JsonValue, indent: str = "") -> str:
    """Indented JSON, but with each shape, tile or list of options on one line."""
    deeper = f"{indent}  "
    if isinstance(value, dict) and value:
        lines = [f"{json.dumps(name)}: {as_text(each, deeper)}" for name, each in value.items()]
        ends = "{}"
    elif isinstance(value, list) and any(isinstance(each, dict) for each in value):
        lines, ends = [json.dumps(each) for each in value], "[]"
    else:
        return json.dumps(value)
    return f"{ends[0]}\n{deeper}" + f",\n{deeper}".join(lines) + f"\n{indent}{ends[1]}"


def ranked_seconds(
    winner: int, metric: str, trials: Iterable[Trial], has_finals: bool
) -> dict[int, float]:
    """The times of the winner, and of each trial that worked and was slower, by its number.

    MetaSchedule takes the least time for the best. So a trial whose lucky first timing beats the
    winner's final one is left out, rather than given a time that nobody measured.
    """
    found = {}
    for trial in trials:
        if trial.finals and trial.finals.outcome is not Outcome.MEASURED:
            continue
        result = trial.finals if trial.finals and has_finals else trial
        if (seconds := _seconds(result, metric)) is not None:
            found[trial.number] = seconds
    if (least := found.get(winner)) is None:
        return {}
    # TVM keeps times as float32, in which nearer ones could be equal.
    slower = {number: each for number, each in found.items() if each > least * (1 + 1e-6)}
    return {winner: least} | slower


def _seconds(result: Result, metric: str) -> float | None:
    if result.value is None:
        return None
    return result.value if metric == TIME else result.metrics.get(TIME)
