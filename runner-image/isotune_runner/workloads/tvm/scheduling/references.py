"""Inputs and right answers for the built-in operators: NumPy in float64, with nothing of TVM."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from isotune.schema.workloads.tvm import Operator
from isotune_runner.check import tolerances
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.workloads.tvm.scheduling.settings import OperatorSettings

Array = NDArray[Any]


class _Answer(NamedTuple):
    values: Array
    rtol: float = 0.0
    atol: float = 0.0


def problem(settings: OperatorSettings, names: Sequence[str], seed: int) -> Problem:
    """`names` are those of the inputs, then that of the output."""
    rng = np.random.default_rng(seed % 2**64)
    inputs = [rng.uniform(-1, 1, shape).astype(settings.dtype) for shape in settings.shapes]
    answer = _ANSWERS[settings.operator](settings, *(each.astype(np.float64) for each in inputs))
    output = Argument(
        names[-1],
        initial=np.full(answer.values.shape, np.nan, settings.dtype),
        expected=np.ascontiguousarray(answer.values),
        rtol=answer.rtol + 2 * tolerances.roundoff(settings.dtype),
        atol=answer.atol + float(np.finfo(settings.dtype).smallest_subnormal),
    )
    given = (Argument(name, array) for name, array in zip(names[:-1], inputs, strict=True))
    return Problem((*given, output), "NumPy")


def _sums_of_products(settings: OperatorSettings, values: Array, length: int) -> _Answer:
    # A product of two inputs has a mean square of 1/9.
    typical = math.sqrt(length) / 3
    error = tolerances.signed_sum(length, settings.dtype, settings.accumulate)
    return _Answer(values, rtol=error / 4, atol=error * typical)


def _matmul(settings: OperatorSettings, a: Array, b: Array) -> _Answer:
    return _sums_of_products(settings, a @ b, a.shape[-1])


def _dense(settings: OperatorSettings, data: Array, weight: Array) -> _Answer:
    return _matmul(settings, data, weight.T)


def _convolve(settings: OperatorSettings, data: Array, weight: Array, subscripts: str) -> _Answer:
    margin, step, gap = settings.padding, settings.stride, settings.dilation
    padded = np.pad(data, ((0, 0), (0, 0), (margin, margin), (margin, margin)))
    rows, columns = weight.shape[2:]
    spans = ((rows - 1) * gap + 1, (columns - 1) * gap + 1)
    windows = sliding_window_view(padded, spans, axis=(2, 3))[:, :, ::step, ::step, ::gap, ::gap]
    # Tap by tap, as all windows at once would be copied into one huge matrix.
    values = sum(
        np.einsum(subscripts, windows[..., r, s], weight[..., r, s], optimize=True)
        for r, s in np.ndindex(rows, columns)
    )
    return _sums_of_products(settings, np.asarray(values), weight[0].size)


def _conv2d(settings: OperatorSettings, data: Array, weight: Array) -> _Answer:
    return _convolve(settings, data, weight, "ncyx,oc->noyx")


def _depthwise_conv2d(settings: OperatorSettings, data: Array, weight: Array) -> _Answer:
    return _convolve(settings, data, weight, "ncyx,cm->ncyx")


def _softmax(settings: OperatorSettings, data: Array) -> _Answer:
    powers = np.exp(data)
    error = tolerances.positive_sum(data.shape[settings.axis], settings.accumulate)
    return _Answer(
        powers / powers.sum(settings.axis, keepdims=True),
        rtol=error + tolerances.elementwise("float32", settings.fast_math),
    )


def _layer_norm(settings: OperatorSettings, data: Array, scale: Array, shift: Array) -> _Answer:
    spread = np.sqrt(data.var(-1, keepdims=True) + settings.epsilon)
    normal = (data - data.mean(-1, keepdims=True)) / spread
    # The mean is off by a few roundings whatever the length, and a narrow row magnifies that.
    of_mean = 4 * tolerances.roundoff(settings.accumulate) / float(spread.min())
    of_spread = tolerances.positive_sum(data.shape[-1], settings.accumulate) / 2
    of_rest = tolerances.elementwise("float32", settings.fast_math)
    reach = float(np.abs(normal).max())
    return _Answer(normal * scale + shift, atol=of_mean + of_spread * reach + of_rest)


_ANSWERS: dict[Operator, Callable[..., _Answer]] = {
    "matmul": _matmul,
    "batch_matmul": _matmul,
    "dense": _dense,
    "conv2d": _conv2d,
    "depthwise_conv2d": _depthwise_conv2d,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
}
