"""Our time for a short, a middling and a long kernel, beside do_bench's and the profiler's."""

from benchmarks import tiled_matmul
from scripts.gpu_kit.stages import Stage

_TILES = {"TILE_I": 16, "TILE_J": 16, "TILE_K": 16}
_SIZES, _QUICK_SIZES = (16, 512, 2048), (16, 32, 128)
# A share of the time, and seconds. The profiler leaves out the few microseconds that events add.
_AGREEMENT = {"do_bench": (0.1, 3e-6), "profiler": (0.1, 8e-6)}


def run(stage: Stage) -> None:
    sizes = _QUICK_SIZES if stage.quick else _SIZES
    space = {"SIZE": [*sizes]} | {name: [value] for name, value in _TILES.items()}
    spec = tiled_matmul.spec_for("cuda", 0, space) | {
        "measurement": {"prune": False, "finalists": 0}
    }
    trials = {each["parameters"]["SIZE"]: each for each in stage.tune("timers", spec)}
    times = {"isotune": [trials[size]["value"] for size in sizes]}
    for timer in _AGREEMENT:
        try:
            times[timer] = tiled_matmul.time_with(timer, [{"SIZE": n, **_TILES} for n in sizes])
        except SystemExit as error:
            print(error)
            stage.require(False, f"{timer} did not run: {str(error).strip().splitlines()[-1]}")
        stage.save({"sizes": sizes, **times})

    stage.say(f"{'matmul of side':<16}" + "".join(f"{name:>14}" for name in times))
    for size, row in zip(sizes, zip(*times.values(), strict=True), strict=True):
        stage.say(f"{size:<16}" + "".join(f"{(each or 0) * 1e6:>11.2f} µs" for each in row))
    for timer in times.keys() & _AGREEMENT.keys():
        share, seconds = _AGREEMENT[timer]
        for size, ours, theirs in zip(sizes, times["isotune"], times[timer], strict=True):
            agrees = ours and abs(ours - theirs) <= share * theirs + seconds
            limit = f"{share:.0%} and {seconds * 1e6:g} µs"
            stage.require(agrees, f"at {size}, we differ from {timer} by more than {limit}")
