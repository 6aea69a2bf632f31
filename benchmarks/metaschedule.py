"""A TVM tune, beside MetaSchedule's own loop."""

import json
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from benchmarks import side_by_side
from benchmarks.cuda_toolkit import toolkit
from benchmarks.side_by_side import OURS, Retimed, Tool, timed
from isotune_runner.workloads.tvm.scheduling.targets import host_target

_OPERATORS: dict[str, dict[str, object]] = {
    "matmul": {"shapes": [[256, 256], [256, 256]]},
    "conv2d": {"shapes": [[1, 64, 56, 56], [64, 64, 3, 3]], "attributes": {"padding": 1}},
    # None of isotune's rules for tiles was drawn from these.
    "batch_matmul": {"shapes": [[12, 128, 64], [12, 64, 128]]},
    "dense": {"shapes": [[128, 384], [512, 384]]},
    "depthwise_conv2d": {"shapes": [[1, 96, 56, 56], [96, 1, 3, 3]], "attributes": {"padding": 1}},
}
_PEER = Path(__file__).with_name("peers") / "metaschedule.py"
_TIMER = Path(__file__).with_name("peers") / "tvm_timer.py"


def ours(operator: str, device: str, trials: int, seed: int, folder: Path) -> float:
    spec = {
        "workload": {"tvm": {"operator": operator, **_OPERATORS[operator]}},
        "device": {"kind": device},
        "search": {"maxTrials": trials, "seed": seed},
    }
    seconds = side_by_side.tune(spec, folder)
    out = folder / "database"
    side_by_side.isotune(folder, "export", "bench", "--format", "metaschedule", "--out", out)
    return seconds


def peer(operator: str, target: str, trials: int, how: str, seed: int, folder: Path) -> float:
    shapes = json.dumps(_OPERATORS[operator]["shapes"])
    arguments = operator, shapes, trials, seed, target, folder / "database", how
    return timed(sys.executable, "-P", _PEER, *arguments, **environment(target, folder))[0]


def retime(target: str, folders: Mapping[str, Path]) -> Retimed:
    """isotune comes first, so the timer takes the floor from its database."""
    databases = (each / "database" for each in folders.values())
    printed = timed(
        sys.executable, "-P", _TIMER, target, *databases, **environment(target, folders[OURS])
    )
    *winners, compiling = json.loads(printed[1].splitlines()[-1])
    return Retimed(dict(zip(folders, winners, strict=True)), compiling)


def environment(target: str, folder: Path) -> dict[str, str]:
    # isotune keeps TVM from importing PyTorch, so the peer's processes are spared that too.
    (folder / "torch.py").write_text("raise ImportError")
    headers = {"CUDA_PATH": str(toolkit(folder))} if target == "cuda" else {}
    return {"TVM_NUM_THREADS": "1", "PYTHONPATH": str(folder), **headers}


def main() -> None:
    parser = side_by_side.parser(__doc__)
    parser.add_argument("--trials", type=int, default=64)
    parser.add_argument("--operator", choices=_OPERATORS, action="append")
    parser.add_argument("--quick", action="store_true", help="leave out MetaSchedule as shipped")
    options = parser.parse_args()

    target = str(host_target(cores=1)) if options.device == "cpu" else "cuda"
    for operator in options.operator or _OPERATORS:
        theirs = partial(peer, operator, target, options.trials)
        tools: dict[str, Tool] = {
            OURS: partial(ours, operator, options.device, options.trials),
            "MetaSchedule": partial(theirs, "spared"),
        }
        if not options.quick:
            tools["MetaSchedule as shipped"] = partial(theirs, "shipped")
        shapes = _OPERATORS[operator]["shapes"]
        title = f"float32 {operator} {shapes} on {options.device}, {options.trials} trials"
        side_by_side.race(title, tools, partial(retime, target), options.seeds)


if __name__ == "__main__":
    main()
