"""The choices in a trace, named for people: `{"out.tile0": [4, 2, 8, 4], "unroll": 64}`."""

from collections import Counter
from typing import Any

from pydantic import JsonValue

from isotune.schema.trial import Parameters

# Parameters end up in a run's status, which has to stay small. The recipe holds every choice.
_MOST = 24
_ANNOTATIONS = {
    "meta_schedule.unroll_explicit": "unroll",
    "meta_schedule.unroll_implicit": "unroll",
    "meta_schedule.cooperative_fetch": "fetchWidth",
}
_LOCATIONS = {-1: "root", -2: "inline"}


def describe(trace: Any) -> Parameters:
    """`trace` is in TVM's JSON form: instructions, and the decisions made at some of them."""
    instructions, decisions = trace
    decided = dict(decisions)
    # For each variable of the trace, the stage that it belongs to.
    stages: dict[str, str] = {}
    undescribed: dict[str, JsonValue] = {}
    choices: list[tuple[str, str, JsonValue]] = []
    for index, (kind, inputs, attributes, outputs) in enumerate(instructions):
        variables = [each for each in inputs if isinstance(each, str)]
        stage = next((stages[each] for each in variables if each in stages), "")
        if kind == "GetSBlock":
            stage = attributes[0]
        if stage:
            stages.update(dict.fromkeys(outputs, stage))

        if kind in ("SamplePerfectTile", "SamplePartitionedTile"):
            choices.append((stage, "tile", decided[index]))
        elif kind == "SampleComputeLocation":
            choices.append((stage, "computeAt", _LOCATIONS.get(decided[index], decided[index])))
        elif kind == "SampleCategorical":
            # Only the instruction that uses the value shows what it means.
            undescribed[outputs[0]] = attributes[0][decided[index]]
        for used in [each for each in variables if each in undescribed]:
            meaning = _ANNOTATIONS.get(attributes[0], "choice") if kind == "Annotate" else "threads"
            choices.append((stage, meaning, undescribed.pop(used)))

    tensorized = any(kind == "Tensorize" for kind, *_ in instructions)
    return _named([("", "tensorCores", True)] * tensorized + choices)


def _named(choices: list[tuple[str, str, JsonValue]]) -> Parameters:
    names = [
        what if stage in ("", "root") else f"{stage[:32]}.{what}" for stage, what, _ in choices
    ]
    totals, numbers = Counter(names), Counter[str]()
    parameters: Parameters = {}
    for name, (_, _, value) in zip(names[:_MOST], choices, strict=False):
        parameters[f"{name}{numbers[name]}" if totals[name] > 1 else name] = value
        numbers[name] += 1
    return parameters
