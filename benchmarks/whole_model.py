"""A whole ONNX model on one CPU core, beside MetaSchedule's own tuning and onnxruntime.

    python -m benchmarks.whole_model MODEL.onnx [--shape NAME=1,128]

Each tuner is one whole process with the same trials and cores, and ends with a compiled model.
Then one timer runs both models and onnxruntime by turns, and checks that their outputs agree.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import side_by_side
from benchmarks.metaschedule import environment
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.devices import backend
from isotune_runner.workloads.tvm.model.reference import valid_inputs
from isotune_runner.workloads.tvm.model.workload import ScheduledModel

_PEERS = Path(__file__).with_name("peers")
_LEAST_SOONER, _MOST_SLOWER = 3, 1.3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--shape", action="append", default=[], metavar="NAME=1,128")
    parser.add_argument("--trials", type=int, default=160)
    options = parser.parse_args()
    named = (each.split("=") for each in options.shape)
    shapes = {name: [*map(int, sizes.split(","))] for name, sizes in named}
    tvm = {"model": str(file := options.model.absolute()), "inputShapes": shapes}
    model = ScheduledModel(TvmWorkload.model_validate(tvm), backend("cpu").build_target(None))

    with tempfile.TemporaryDirectory() as top:
        folder = Path(top)
        spec = {"workload": {"tvm": tvm}, "device": {"kind": "cpu"}}
        ours = side_by_side.tune(spec | {"search": {"maxTrials": options.trials}}, folder)
        export = "export", "bench", "--format", "best", "--out", folder / "best"
        ours += side_by_side.isotune(folder, *export)[0]
        print(f"isotune: {ours:.0f} s, {side_by_side.status_in(folder)['model']}", flush=True)
        variables = environment(target := str(model.target), folder)
        given = file, json.dumps(model.shapes), target, options.trials, folder
        peer = sys.executable, "-m", "benchmarks.peers.metaschedule_model"
        theirs, _ = side_by_side.timed(*peer, *given, **variables)
        np.savez(folder / "inputs", **valid_inputs(model, 2))
        timer = sys.executable, "-P", _PEERS / "model_timer.py"
        _, printed = side_by_side.timed(*timer, file, folder, **variables)
    latency = json.loads(printed.splitlines()[-1])
    print(f"\n| {file.name}, {options.trials} trials | tuning, s | latency, ms |\n|---|---|---|")
    for name, took in (
        ("isotune", f"{ours:.0f}"),
        ("MetaSchedule", f"{theirs:.0f}"),
        ("onnxruntime", ""),
    ):
        print(f"| {name} | {took} | {1e3 * latency[name]:.1f} |")
    sooner, slower = theirs / ours, latency["isotune"] / latency["onnxruntime"]
    print(f"\n{sooner:.2f} times sooner (target {_LEAST_SOONER})")
    print(f"{slower:.2f} times onnxruntime's latency (target {_MOST_SLOWER})")
    is_as_fast = latency["isotune"] <= latency["MetaSchedule"]
    sys.exit(not (is_as_fast and sooner >= _LEAST_SOONER and slower <= _MOST_SLOWER))


if __name__ == "__main__":
    main()
