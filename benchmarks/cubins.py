"""Schedules to sm_90 cubins, by isotune's builder and by TVM's own path. Needs no GPU.

Each side has a fresh process for each seed. They alternate, on one core, with no cache on disk.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from benchmarks.cubins_isotune import H100
from benchmarks.cuda_toolkit import toolkit
from benchmarks.side_by_side import spread
from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.build import nvrtc
from isotune_runner.devices import host
from isotune_runner.workloads.tvm.scheduling import load, recipes, tensor_cores
from isotune_runner.workloads.tvm.scheduling.evolutionary import Evolutionary
from isotune_runner.workloads.tvm.scheduling.targets import target_for

# Layers of BERT-base on 128 tokens, and of ResNet and MobileNet on one image. Larger ones unroll
# into more source, which takes longer on both sides and brings the ratio nearer to 1.
_PADDED = {"attributes": {"padding": 1}}
_LAYERS: tuple[dict[str, Any], ...] = (
    {"operator": "matmul", "shapes": [[128, 768], [768, 768]]},
    {"operator": "matmul", "shapes": [[128, 768], [768, 768]], "dtype": "float16"},
    {"operator": "batch_matmul", "shapes": [[12, 128, 64], [12, 64, 128]]},
    {"operator": "dense", "shapes": [[128, 768], [3072, 768]], "dtype": "float16"},
    {"operator": "conv2d", "shapes": [[1, 64, 56, 56], [64, 64, 3, 3]], **_PADDED},
    {"operator": "depthwise_conv2d", "shapes": [[1, 128, 56, 56], [128, 1, 3, 3]], **_PADDED},
    {"operator": "softmax", "shapes": [[12, 128, 128]]},
    {"operator": "layer_norm", "shapes": [[128, 768]], "dtype": "float16"},
)
_SCHEDULES_PER_LAYER = 4
_SIDES = {"isotune": "benchmarks.cubins_isotune", "TVM": "benchmarks.peers.cubins"}
_STAGES = ("lowering", "source", "host module", "NVRTC")


@dataclass(frozen=True)
class Pair:
    """What each side reported of one schedule: seconds by stage, or why it made no cubin."""

    layer: str
    ours: dict[str, Any]
    peer: dict[str, Any]

    @property
    def built(self) -> bool:
        return "error" not in self.ours and "error" not in self.peer

    @property
    def ratio(self) -> float:
        return float(self.peer["total"] / self.ours["total"])


def draw(seed: int) -> list[dict[str, Any]]:
    """The first schedules that a search proposes. With no timings to go by, they are random."""
    import tvm  # Only after isotune has imported it, without PyTorch.

    drawn = []
    for layer in _LAYERS:
        spec = TvmWorkload.model_validate(layer)
        workload = load(spec, Path(), H100)
        for candidate in Evolutionary(workload, seed, threads=1).ask(_SCHEDULES_PER_LAYER):
            function = recipes.replay(candidate, workload.space.module).mod["main"]
            drawn.append(
                {
                    "layer": f"{spec.operator} {spec.dtype}",
                    "spec": layer,
                    "function": tvm.ir.save_json(function),
                    "target": str(target_for(H100, fast_math=False)),
                    # Without isotune's workaround, TVM can't lower most float32 sums of float16.
                    "config": tensor_cores.lowering_config(function),
                }
            )
    return drawn


def run_side(side: str, schedules: list[dict[str, Any]], clock: str) -> tuple[float, list[Any]]:
    """Seconds for the whole process, and its report on each schedule."""
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, "schedules.json")).write_text(json.dumps(schedules))
        variables = {
            "CUDA_PATH": str(toolkit(Path(name))),
            "CUDA_CACHE_DISABLE": "1",
            "CUDA_VISIBLE_DEVICES": "",
            # Given a driver, tirx.build would compile the source too, and TVM would pay twice.
            "TVM_COMPILE_FORCE_FALLBACK": "1",
            "TMPDIR": name,
        }
        command = [sys.executable, "-m", _SIDES[side], str(file), clock]
        wall, before = time.perf_counter(), os.times()
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)
        wall, cpu = time.perf_counter() - wall, sum(os.times()[2:4]) - sum(before[2:4])
    if done.returncode:
        sys.exit(f"{side} failed:\n{done.stderr}")
    return cpu if clock == "cpu" else wall, json.loads(done.stdout.splitlines()[-1])


def _print_stages(pairs: Sequence[Pair]) -> None:
    print(f"\n{'ms a schedule':<28}{'median':>18}{'mean':>18}")
    print(" " * 28 + f"{'isotune':>9}{'TVM':>9}" * 2)
    rows = {stage: stage for stage in _STAGES}
    rows |= {"  parsing": "parsing", "  optimizing, assembling": "floor", "total": "total"}
    for title, stage in rows.items():
        sides = [each.ours[stage] for each in pairs], [each.peer[stage] for each in pairs]
        cells = (mid(side) for mid in (statistics.median, statistics.mean) for side in sides)
        print(f"{title:<28}" + "".join(f"{cell * 1e3:>9.0f}" for cell in cells))


def _print_summary(pairs: Sequence[Pair], medians: Sequence[float]) -> None:
    built = [each for each in pairs if each.built]
    _print_stages(built)
    print("\nTVM's time over isotune's for a schedule: median (least to most)")
    for layer in dict.fromkeys(each.layer for each in built):
        print(f"{layer:<28}{spread([each.ratio for each in built if each.layer == layer])}")
    ratios = [each.ratio for each in built]
    low, _, high = statistics.quantiles(ratios)
    print(f"{f'all {len(built)}':<28}{spread(ratios)}, middle half {low:.2f} to {high:.2f}")
    print(f"{'medians of the seeds':<28}{spread(medians)}")
    at_floor = [each.peer["total"] / each.ours["floor"] for each in built]
    print(f"{'at the floor':<28}{spread(at_floor)}, if only optimizing and assembling took time")

    print(f"\nLeft out, as a side made no cubin: {len(pairs) - len(built)}")
    for pair in pairs:
        for side, report in zip(_SIDES, (pair.ours, pair.peer), strict=True):
            if "error" in report:
                print(f"{pair.layer:<28}{side}: {report['error'][:100]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine"
    )
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")

    os.sched_setaffinity(0, {max(host.allowed_cores())})
    versions = "TVM {}, NVRTC {}.{}".format(metadata.version("apache-tvm"), *nvrtc.version())
    print(f"{len(_LAYERS) * _SCHEDULES_PER_LAYER} schedules a seed, to sm_90; {versions}")
    print(f"{host.model()}, one core, {options.clock} time\n")
    print(f"{'seed':<6}{'tool':<10}{'cubins':>8}{'those that both built':>24}{'whole process':>16}")
    pairs: list[Pair] = []
    medians = []
    for seed in range(1, options.seeds + 1):
        schedules = draw(seed)
        order = list(_SIDES)[:: 1 if seed % 2 else -1]
        ran = {side: run_side(side, schedules, options.clock) for side in order}
        layers = (each["layer"] for each in schedules)
        new = list(map(Pair, layers, ran["isotune"][1], ran["TVM"][1]))
        for side, (whole, reports) in ran.items():
            cubins = sum("error" not in each for each in reports)
            both = sum(each["total"] for each, pair in zip(reports, new, strict=True) if pair.built)
            print(f"{seed:<6}{side:<10}{cubins:>8}{both:>22.1f} s{whole:>14.1f} s", flush=True)
        if not any(each.built for each in new):
            sys.exit(f"no schedule was built by both sides; the first: {new[0]}")
        medians.append(statistics.median(each.ratio for each in new if each.built))
        pairs += new
    _print_summary(pairs, medians)


if __name__ == "__main__":
    main()
