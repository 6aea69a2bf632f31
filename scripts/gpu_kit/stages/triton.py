"""Tunes a Triton matmul, and so does `@triton.autotune`. Then a short kernel, by two timers."""

import importlib.util
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import yaml

from benchmarks import side_by_side
from scripts.gpu_kit.stages import Fault, Stage

_EXAMPLE = Path(__file__).parents[3] / "examples/triton"
_SPACE = {
    "BLOCK_M": [64, 128],
    "BLOCK_N": [64, 128, 256],
    "BLOCK_K": [32, 64, 128],
    "GROUP": [8],
    "num_warps": [4, 8],
    "num_stages": [3, 5],
}
_QUICK_SPACE = {name: values[:1] for name, values in _SPACE.items()} | {"BLOCK_M": [64, 16]}
# On an H100 the second should take about 10 µs.
_SIDES, _QUICK_SIDES = (2048, 1024), (32, 16)
_SOONER, _AS_FAST, _AGREEMENT = 5, 1.05, 0.1


def run(stage: Stage) -> None:
    if not importlib.util.find_spec("torch"):
        raise Fault("this host has no PyTorch")
    space, (side, short) = (_QUICK_SPACE, _QUICK_SIDES) if stage.quick else (_SPACE, _SIDES)
    listed = [dict(zip(space, each, strict=True)) for each in itertools.product(*space.values())]
    start = time.monotonic()
    trials = stage.tune("triton", _spec(space, side))
    took = {"isotune": time.monotonic() - start}
    [row] = json.loads((stage.folder / "triton.export.json").read_text())["table"]["rows"]
    took["autotune"], theirs = _peer("tune", side, listed)
    winners = [row["parameters"], theirs]
    _, seconds = _peer("do_bench", side, winners)
    stage.save(data := {"took": took, "winners": winners, "seconds": seconds})
    for name, winner, each in zip(took, winners, seconds, strict=True):
        chosen = " ".join(f"{key}={value}" for key, value in winner.items())
        stage.say(f"{name}: {took[name]:.1f} s; {chosen} takes {each * 1e6:.1f} µs by do_bench")
    sooner = took["autotune"] / took["isotune"]
    stage.say(f"{sooner:.1f} times sooner on {len(trials)} configurations; the target is {_SOONER}")
    stage.require(sooner >= _SOONER, "isotune is not soon enough")
    as_fast = winners[0] == winners[1] or seconds[0] <= _AS_FAST * seconds[1]
    stage.require(as_fast, f"our winner takes {seconds[0] / seconds[1]:.2f} times Triton's time")

    one = {name: [value] for name, value in listed[0].items()}
    [ours] = stage.tune("triton-short", _spec(one, short) | {"measurement": {"finalists": 0}})
    stage.say(f"A short kernel takes {ours['value'] * 1e6:.2f} µs by isotune")
    _, [profiled] = _peer("profiler", short, listed[:1])
    stage.save(data | {"short": {"isotune": ours["value"], "profiler": profiled}})
    stage.say(f"and {profiled * 1e6:.2f} µs by the profiler")
    agrees = abs(ours["value"] / profiled - 1) <= _AGREEMENT
    stage.require(agrees, f"we differ from the profiler by more than {_AGREEMENT:.0%}")


def _spec(space: dict[str, list[int]], side: int) -> dict[str, Any]:
    example = yaml.safe_load((_EXAMPLE / "matmul.yaml").read_text())["spec"]
    return {
        "workload": example["workload"],
        "files": example["files"] | {"matmul.py": (_EXAMPLE / "matmul.py").read_text()},
        "space": {"parameters": [{"name": name, "values": each} for name, each in space.items()]},
        "problems": {"dimensions": [{"name": name, "values": [side]} for name in "MNK"]},
        "search": {"maxTrials": 100},
    }


def _peer(task: str, side: int, listed: list[dict[str, int]]) -> tuple[float, Any]:
    command = sys.executable, "-m", "benchmarks.peers.triton_autotune", task, side
    try:
        with tempfile.TemporaryDirectory() as cache:
            took, printed = side_by_side.timed(*command, json.dumps(listed), TRITON_CACHE_DIR=cache)
    except SystemExit as error:
        print(error)
        raise Fault(f"{task} did not run: {str(error).strip().splitlines()[-1]}") from None
    return took, json.loads(printed.splitlines()[-1])
