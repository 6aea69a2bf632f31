"""Tunes a matmul, and so does a plain loop of NVRTC and do_bench. One timer judges both winners."""

import json
import sys
import time

from benchmarks import tiled_matmul
from scripts.gpu_kit.stages import Fault, Stage

_SPACE = {
    "SIZE": [1024],
    "TILE_I": [8, 16, 32, 64],
    "TILE_J": [8, 16, 32, 64],
    "TILE_K": [4, 8, 16],
}
_QUICK_SPACE = {"SIZE": [64], "TILE_I": [8, 16], "TILE_J": [8, 16], "TILE_K": [8]}
_AS_FAST = 1.05


def run(stage: Stage) -> None:
    space, start = _QUICK_SPACE if stage.quick else _SPACE, time.monotonic()
    trials = stage.tune("tune", tiled_matmul.spec_for("cuda", 0, space))
    took = {"isotune": time.monotonic() - start}
    timed = sum(each["value"] is not None for each in trials)
    stage.say(f"isotune timed {timed} of {len(trials)} configurations in {took['isotune']:.1f} s")
    stage.require(timed == len(trials), "some configurations failed; see tune.export.json")
    status = json.loads((stage.folder / "tune.export.json").read_text())["status"]
    try:
        took["the loop"] = tiled_matmul.peer(
            sys.executable, "do_bench", "cuda", 0, stage.folder, space
        )
        winners = [
            status["best"]["parameters"],
            json.loads((stage.folder / "winner.json").read_text()),
        ]
        seconds = tiled_matmul.time_with("do_bench", winners, rounds=5)
    except SystemExit as error:
        print(error)
        raise Fault(f"the loop did not run: {str(error).strip().splitlines()[-1]}") from None
    stage.save({"took": took, "winners": winners, "seconds": seconds})
    for name, winner, each in zip(took, winners, seconds, strict=True):
        chosen = " ".join(f"{key}={value}" for key, value in winner.items())
        stage.say(f"{name}: {took[name]:.1f} s; {chosen} takes {each * 1e6:.1f} µs by do_bench")
    as_fast = winners[0] == winners[1] or seconds[0] <= _AS_FAST * seconds[1]
    stage.require(as_fast, f"our winner takes {seconds[0] / seconds[1]:.2f} times the loop's time")
