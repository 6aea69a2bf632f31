"""Times isotune's export, MetaSchedule's library and onnxruntime by turns, on one core."""

import json
import os
import random
import runpy
import statistics
import sys
import time

import numpy as np
import onnxruntime
import tvm
from tvm import relax

_ROUNDS = 40


def main() -> None:
    file, folder = sys.argv[1:]
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    inputs = dict(np.load(f"{folder}/inputs.npz"))
    ours = runpy.run_path(f"{folder}/best/model.py")["Model"]()
    machine = relax.VirtualMachine(tvm.runtime.load_module(f"{folder}/metaschedule.so"), tvm.cpu())
    tensors = [*map(tvm.runtime.tensor, inputs.values())]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)

    def theirs() -> np.ndarray:
        returned = machine["main"](*tensors)
        return (returned if isinstance(returned, tvm.runtime.Tensor) else returned[0]).numpy()

    runs = {
        "isotune": lambda: next(iter(ours(**inputs).values())),
        "MetaSchedule": theirs,
        "onnxruntime": lambda: session.run(None, inputs)[0],
    }
    for run in runs.values():
        np.testing.assert_allclose(run(), runs["onnxruntime"](), rtol=1e-3, atol=1e-3)
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(_ROUNDS):
        for name in random.sample([*runs], len(runs)):
            start = time.perf_counter()
            runs[name]()
            samples[name].append(time.perf_counter() - start)
    print(json.dumps({name: statistics.median(each) for name, each in samples.items()}))


if __name__ == "__main__":
    main()
