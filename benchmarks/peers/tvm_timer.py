"""Times the winners of MetaSchedule databases in turn, with stock TVM and its own timer.

Prints each winner's seconds, then the seconds that it takes to compile all of the first database.
"""

import json
import os
import random
import statistics
import sys
import tempfile
import time
from typing import Any

import numpy as np
import tvm
from tvm import s_tir, tirx
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

_ROUNDS = 200


def records_in(folder: str) -> list[Any]:
    """Those that were timed, the fastest first."""
    found = ms.database.JSONDatabase(work_dir=folder, allow_missing=False).get_all_tuning_records()
    timed = [each for each in found if each.run_secs and float(each.run_secs[0]) < 1e9]
    return sorted(timed, key=lambda each: statistics.mean(map(float, each.run_secs)))


def build(record: Any, target: Any) -> Any:
    schedule = s_tir.Schedule(record.workload.mod)
    record.trace.apply_to_schedule(schedule, remove_postproc=False)
    return tirx.build(schedule.mod["main"].with_attr("global_symbol", "main"), target)


def main() -> None:
    name, *folders = sys.argv[1:]
    device = tvm.cuda() if name == "cuda" else tvm.cpu()
    target = Target.from_device(device) if name == "cuda" else Target(name)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    databases = [records_in(each) for each in folders]

    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        for record in databases[0]:
            try:
                build(record, target).write_to_file(f"{folder}/schedule.o", "o")
            except Exception as error:  # Stock TVM lacks isotune's repairs to CUDA source.
                print(f"not in the floor: {str(error)[:200]}", file=sys.stderr)
    compiling = time.perf_counter() - start

    rng = np.random.default_rng(0)
    shapes = [each.shape for each in ms.arg_info.ArgInfo.from_entry_func(record.workload.mod)]
    arrays = [rng.uniform(-1, 1, [int(n) for n in each]).astype("float32") for each in shapes]
    tensors = [tvm.runtime.tensor(each, device) for each in arrays]
    winners, outputs = [build(each[0], target) for each in databases], []
    for winner in winners:
        tensors[-1].copyfrom(arrays[-1])
        winner(*tensors)
        outputs.append(tensors[-1].numpy())
        np.testing.assert_allclose(outputs[-1], outputs[0], atol=1e-3)

    timers = [each.time_evaluator("main", device, number=3) for each in winners]
    samples: list[list[float]] = [[] for _ in timers]
    for _ in range(_ROUNDS):
        for place in random.sample(range(len(timers)), len(timers)):
            samples[place].append(timers[place](*tensors).mean)
    print(json.dumps([*map(statistics.median, samples), compiling]))


if __name__ == "__main__":
    main()
