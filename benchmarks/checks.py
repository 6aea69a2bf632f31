"""What checking costs: whole tunes, beside the same tunes by a commit with fewer checks."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import side_by_side, tiled_matmul

_ROOT = Path(__file__).parents[1]
_PACKAGES = ("operator", "runner-image")
_TARGET = 1.10
_FUNCTION = """
import numpy as np

def inputs(seed):
    return tuple(np.random.default_rng(seed).standard_normal((2, 512, 512), np.float32))

def right(a, b):
    return a @ b

def blocked(a, b, rows, depth):
    out = np.zeros_like(a)
    for i in range(0, 512, rows):
        for k in range(0, 512, depth):
            out[i : i + rows] += a[i : i + rows, k : k + depth] @ b[k : k + depth]
    return out
"""


def _tvm(seed: int) -> dict[str, Any]:
    workload = {"tvm": {"operator": "matmul", "shapes": [[256, 256], [256, 256]]}}
    return {"workload": workload, "search": {"maxTrials": 64, "seed": seed}}


def _function(seed: int) -> dict[str, Any]:
    names = {"inputs": "inputs", "function": "blocked", "reference": "right"}
    sizes = [16, 32, 64, 128, 256, 512]
    return {
        "workload": {"python": {field: f"b.py:{name}" for field, name in names.items()}},
        "files": {"b.py": _FUNCTION},
        "space": {"parameters": [{"name": each, "values": sizes} for each in ("rows", "depth")]},
        "search": {"strategy": "random", "maxTrials": 36, "seed": seed},
    }


_TUNES: dict[str, Callable[[int], dict[str, Any]]] = {
    "C matmul, 100 trials": partial(tiled_matmul.spec_for, "cpu"),
    "TVM matmul, 64 trials": _tvm,
    "NumPy matmul, 36 trials": _function,
}


def _seconds(spec: dict[str, Any], source: Path) -> float:
    path = os.pathsep.join(str(source / each) for each in _PACKAGES)
    with tempfile.TemporaryDirectory() as folder:
        return side_by_side.tune(spec | {"device": {"kind": "cpu"}}, Path(folder), PYTHONPATH=path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="a43e74e", metavar="COMMIT")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    missed = False
    with tempfile.TemporaryDirectory() as name:
        archive = subprocess.check_output(
            ["git", "archive", options.against, *_PACKAGES], cwd=_ROOT
        )
        subprocess.run(["tar", "-xC", name], input=archive, check=True)
        sources = (_ROOT, Path(name))
        for each in sources:
            subprocess.run([sys.executable, "-m", "compileall", "-q", *_PACKAGES], cwd=each)
        print(f"{'':<26}{'seconds now':<24}{'at ' + options.against:<24}ratio (at most {_TARGET})")
        for title, spec in _TUNES.items():
            pairs = []
            for seed in range(1, options.seeds + 1):
                took = {each: _seconds(spec(seed), each) for each in sources[:: (-1) ** seed]}
                pairs.append([took[each] for each in sources])
            ratios = [now / before for now, before in pairs]
            columns = map(side_by_side.spread, (*zip(*pairs, strict=True), ratios))
            print(f"{title:<26}" + "".join(f"{each:<24}" for each in columns), flush=True)
            missed |= statistics.median(ratios) > _TARGET
    sys.exit(missed)


if __name__ == "__main__":
    main()
