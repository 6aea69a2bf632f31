"""Manifests of CUDA kernels whose right results are known, for the stand-in and for a real GPU."""

import json
from pathlib import Path

from tests.support.runs import manifest

UNRULY_OUTCOMES = {
    0: "Measured",
    1: "BuildFailed",
    2: "Crashed",
    3: "Crashed",
    4: "TimedOut",
    **dict.fromkeys(range(5, 11), "WrongResult"),
    11: "Measured",
}


def unruly(faults=tuple(UNRULY_OUTCOMES), **spec):
    arguments = [
        _array("out", role="output", expect="-xs"),
        _array("xs"),
        {"name": "fault", "dtype": "int32", "value": "FAULT"},
    ]
    return _case("unruly", arguments, {"FAULT": faults}, spec)


def dawdle(microseconds, twins=(0,), **spec):
    """It takes that long, whatever its TWIN, and works in place."""
    arguments = [
        _array("counts", role="inout", expect="counts + 1"),
        {"name": "microseconds", "dtype": "int32", "value": "MICROSECONDS"},
    ]
    return _case("dawdle", arguments, {"MICROSECONDS": microseconds, "TWIN": twins}, spec)


def linger(nanoseconds, **spec):
    """On the stand-in it moves only the GPU's clock, and by more the lower that is clocked."""
    arguments = [
        _array("counts", role="inout", expect="counts + 1"),
        {"name": "length", "dtype": "int32", "value": "NANOSECONDS"},
    ]
    return _case("linger", arguments, {"NANOSECONDS": nanoseconds}, spec)


def trials(shell, name):
    return [json.loads(line) for line in shell("trials", name, "-o", "jsonl")[0].splitlines()]


def condition(status, kind):
    return next(each for each in status["conditions"] if each["type"] == kind)


def _array(name, **more):
    return {"name": name, "dtype": "float32", "shape": [256]} | more


def _case(name, arguments, parameters, spec):
    kernel = {"language": "cuda", "file": "kernels.cu", "name": name, "grid": [4], "block": [64]}
    standing = {
        "workload": {"kernel": kernel | {"arguments": arguments}},
        "space": {"parameters": [{"name": n, "values": list(v)} for n, v in parameters.items()]},
        "device": {"kind": "cuda"},
        "search": {"strategy": "grid"},
        "isolation": {"policy": "Strict"},
        "files": {"kernels.cu": Path(__file__).with_name("kernels.cu").read_text()},
    }
    return manifest(name, **standing | spec)
