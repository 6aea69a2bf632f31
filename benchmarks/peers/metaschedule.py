"""`tune_tir` with its defaults: as exported, or spared the slow import of tensor intrinsics."""

import importlib
import importlib.util
import json
import os
import sys
from typing import Any

import tvm
from tvm import te, tirx
from tvm.s_tir import meta_schedule as ms
from tvm.target import Target

_INTRINSICS = "tvm.s_tir.tensor_intrin"


def skip_intrinsics() -> None:
    """Puts the package in place without running its __init__, which imports every vendor's."""
    spec = importlib.util.find_spec(_INTRINSICS)
    assert spec
    sys.modules[_INTRINSICS] = importlib.util.module_from_spec(spec)


def matmul(left: Any, right: Any) -> Any:
    k = te.reduce_axis((0, right.shape[0]))
    shape = left.shape[0], right.shape[1]
    return te.compute(shape, lambda i, j: te.sum(left[i, k] * right[k, j], k), name="out")


def batch_matmul(left: Any, right: Any) -> Any:
    k = te.reduce_axis((0, right.shape[1]))
    shape = *left.shape[:2], right.shape[2]
    return te.compute(shape, lambda b, i, j: te.sum(left[b, i, k] * right[b, k, j], k), name="out")


def dense(left: Any, right: Any) -> Any:
    k = te.reduce_axis((0, right.shape[1]))
    shape = left.shape[0], right.shape[0]
    return te.compute(shape, lambda i, j: te.sum(left[i, k] * right[j, k], k), name="out")


def padded(data: Any) -> Any:
    """By 1."""
    batch, channels, height, width = data.shape

    def pixel(n: Any, c: Any, y: Any, x: Any) -> Any:
        inside = tirx.all(y >= 1, y < height + 1, x >= 1, x < width + 1)
        return tirx.if_then_else(inside, data[n, c, y - 1, x - 1], tirx.const(0, "float32"))

    return te.compute((batch, channels, height + 2, width + 2), pixel, name="padded")


def conv2d(data: Any, weight: Any) -> Any:
    image, (batch, _, height, width) = padded(data), data.shape
    c, r, s = (te.reduce_axis((0, extent)) for extent in weight.shape[1:])
    return te.compute(
        (batch, weight.shape[0], height, width),
        lambda n, o, y, x: te.sum(image[n, c, y + r, x + s] * weight[o, c, r, s], [c, r, s]),
        name="out",
    )


def depthwise_conv2d(data: Any, weight: Any) -> Any:
    image, (r, s) = padded(data), (te.reduce_axis((0, extent)) for extent in weight.shape[2:])
    return te.compute(
        data.shape,
        lambda n, c, y, x: te.sum(image[n, c, y + r, x + s] * weight[c, 0, r, s], [r, s]),
        name="out",
    )


_OPERATORS = (matmul, batch_matmul, dense, conv2d, depthwise_conv2d)


def main() -> None:
    operator, shapes, trials, seed, target, folder, how = sys.argv[1:]
    if how == "spared":
        skip_intrinsics()
        # The rules for a GPU, and for a processor with AVX-512, name these.
        importlib.import_module(f"{_INTRINSICS}.{'cuda' if target == 'cuda' else 'x86'}")
    inputs = [te.placeholder(shape, name=f"in{n}") for n, shape in enumerate(json.loads(shapes))]
    out = {each.__name__: each for each in _OPERATORS}[operator](*inputs)
    cores = len(os.sched_getaffinity(0))
    initializer = skip_intrinsics if how == "spared" else None
    ms.tune_tir(
        te.create_prim_func([*inputs, out]),
        Target.from_device(tvm.cuda()) if target == "cuda" else Target(target),
        folder,
        int(trials),
        # As exported, that import alone can outlast the default limit on a build.
        builder=ms.builder.LocalBuilder(
            max_workers=cores, timeout_sec=120, initializer=initializer
        ),
        num_tuning_cores=cores,
        seed=int(seed),
    )


if __name__ == "__main__":
    main()
