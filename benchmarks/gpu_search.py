"""isotune's search for a GPU's schedules, beside MetaSchedule's evolutionary one. It needs no GPU.

Both get the same sketches. Their first schedules are compiled for sm_90, and judged by what ptxas
says of them. Then each searches on PoCL, which runs OpenCL on the CPU, and so says only whether the
search learns: its times are no GPU's.
"""

import argparse
import contextlib
import math
import re
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.side_by_side import spread
from isotune.schema.trial import Candidate
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.build.nvrtc import compile_named
from isotune_runner.devices import backend
from isotune_runner.devices.cuda.limits import typical_gpu
from isotune_runner.errors import CandidateError
from isotune_runner.workloads.tvm import scheduling
from isotune_runner.workloads.tvm.scheduling import gpu_program
from scripts.gpu_kit.searches import SEARCHES

_CONV = {"operator": "conv2d", "attributes": {"padding": 1}}
_COMPILED = [
    {"operator": "matmul", "shapes": [[1024, 1024]] * 2},
    {"operator": "batch_matmul", "shapes": [[12, 128, 64], [12, 64, 128]]},
    _CONV | {"shapes": [[1, 64, 56, 56], [64, 64, 3, 3]]},
]
_RUN = {"operator": "matmul", "shapes": [[256, 256]] * 2}


def compiled(workload: Any, candidate: Candidate) -> tuple[float, bool, bool]:
    """CPU seconds, whether it spills registers, and whether it leaves most SMs with no block."""
    logs = []

    def verbosely(source: str, architecture: str, options: list[str]) -> bytes:
        made = compile_named(source, architecture, [*options, "-Xptxas=-v"], "k.cu", {}, ())
        logs.append(made.log)
        return made.cubin

    start = time.process_time()
    with patch.object(gpu_program, "compile_cubin", verbosely):
        program = workload.build(candidate)
    frames = re.findall(r"(\d+) bytes stack frame", logs[0])
    blocks = min(math.prod(each.grid) for each in program.launches)
    is_small = blocks < typical_gpu("sm_90").multiprocessors / 2
    return time.process_time() - start, max(map(int, frames)) > 0, is_small


def report_cubins(count: int) -> None:
    titles = [
        f"{count} schedules of each of 3 operators",
        "choosing, s",
        "compiling, s",
        "longest, s",
    ]
    titles += ["failed", "spill", "leave half the SMs idle"]
    print(f"| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    for name, search in SEARCHES.items():
        found, choosing = [], 0.0
        for spec in _COMPILED:
            workload = scheduling.load(
                TvmWorkload.model_validate(spec), Path(), typical_gpu("sm_90")
            )
            start = time.process_time()
            candidates = search(workload, 1).ask(count)
            choosing += time.process_time() - start
            for each in candidates:
                with contextlib.suppress(CandidateError):
                    found.append(compiled(workload, each))
        seconds, spills, small = zip(*found, strict=True)
        failed = count * len(_COMPILED) - len(found)
        figures = f"{choosing:.1f} | {sum(seconds):.1f} | {max(seconds):.1f}"
        print(f"| {name} | {figures} | {failed} | {sum(spills)} | {sum(small)} |", flush=True)


def report_pocl(trials: int, seeds: int) -> None:
    info = backend("opencl").discover()[0]
    workload = scheduling.load(TvmWorkload.model_validate(_RUN), Path(), info)
    problem = workload.problem(0)
    print(f"\n| matmul 256³, {trials} trials | best, ms | whole search, s |\n|---|---|---|")
    with closing(backend("opencl").open_device(info)) as device:
        buffers = {each.name: device.allocate(each.initial.nbytes) for each in problem.arguments}
        for each in problem.arguments:
            buffers[each.name].write(each.initial)

        def timed(candidate: Candidate) -> float | None:
            try:
                with closing(device.load(workload.build(candidate), buffers)) as executable:
                    return min(executable.run(1) for _ in range(5))
            except CandidateError:
                return None

        for name, search in SEARCHES.items():
            bests, start = [], time.perf_counter()
            for seed in range(1, seeds + 1):
                strategy, values = search(workload, seed), []
                for _ in range(trials):
                    [candidate] = strategy.ask(1)
                    began, value = time.perf_counter(), timed(candidate)
                    told = candidate.model_copy(update={"cost": time.perf_counter() - began})
                    strategy.tell([(told, value)])
                    values += [1e3 * value] if value else []
                bests.append(min(values))
            whole = (time.perf_counter() - start) / seeds
            print(f"| {name} | {spread(bests)} | {whole:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=12)
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if options.schedules:
        report_cubins(options.schedules)
    if options.seeds:
        report_pocl(options.trials, options.seeds)


if __name__ == "__main__":
    main()
