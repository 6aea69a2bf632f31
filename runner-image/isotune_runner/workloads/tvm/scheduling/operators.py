"""The built-in operators, as tensor expressions.

TOPI has versions of these, but none in which the type of the sums is chosen apart from the type
of the output.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tvm import te, tirx

from isotune.schema.workloads.tvm import Operator, TvmWorkload
from isotune_runner.workloads.tvm.scheduling import references
from isotune_runner.workloads.tvm.scheduling.computation import Computation, parameters_of
from isotune_runner.workloads.tvm.scheduling.settings import OperatorSettings

Tensor = Any


def define(spec: TvmWorkload) -> Computation:
    settings = OperatorSettings.of(spec)
    names, body = _OPERATORS[settings.operator]
    inputs = [
        te.placeholder(shape, settings.dtype, name)
        for name, shape in zip(names, settings.shapes, strict=True)
    ]
    function = te.create_prim_func([*inputs, body(settings, *inputs)])
    parameters = parameters_of(function)
    problem = partial(references.problem, settings, [each.name for each in parameters])
    return Computation(settings.operator, function, parameters, problem)


def _sum_of_products(
    settings: OperatorSettings,
    shape: Sequence[int],
    summed: dict[str, int],
    factors: Callable[..., tuple[Any, Any]],
) -> Tensor:
    """`factors` takes the indices of the output, then those of the sum."""
    axes = [te.reduce_axis((0, extent), name) for name, extent in summed.items()]

    def total(*index: Any) -> Any:
        left, right = (each.astype(settings.accumulate) for each in factors(*index, *axes))
        return te.sum(left * right, axis=axes)

    if settings.accumulate == settings.dtype:
        return te.compute(shape, total, "out")
    wide = te.compute(shape, total, "sum")
    return te.compute(shape, lambda *index: wide[index].astype(settings.dtype), "out")


def _matmul(settings: OperatorSettings, a: Tensor, b: Tensor) -> Tensor:
    (rows, depth), (_, columns) = settings.shapes
    return _sum_of_products(
        settings, (rows, columns), {"k": depth}, lambda i, j, k: (a[i, k], b[k, j])
    )


def _batch_matmul(settings: OperatorSettings, a: Tensor, b: Tensor) -> Tensor:
    (batch, rows, depth), (_, _, columns) = settings.shapes
    return _sum_of_products(
        settings, (batch, rows, columns), {"k": depth}, lambda n, i, j, k: (a[n, i, k], b[n, k, j])
    )


def _dense(settings: OperatorSettings, data: Tensor, weight: Tensor) -> Tensor:
    (rows, depth), (columns, _) = settings.shapes
    return _sum_of_products(
        settings, (rows, columns), {"k": depth}, lambda i, j, k: (data[i, k], weight[j, k])
    )


def _padded(settings: OperatorSettings, data: Tensor) -> Tensor:
    margin = settings.padding
    if margin == 0:
        return data
    batch, channels, height, width = settings.shapes[0]

    def element(n: Any, c: Any, y: Any, x: Any) -> Any:
        inside = te.all(y >= margin, y < height + margin, x >= margin, x < width + margin)
        zero = tirx.const(0, settings.dtype)
        return te.if_then_else(inside, data[n, c, y - margin, x - margin], zero)

    return te.compute((batch, channels, height + 2 * margin, width + 2 * margin), element, "padded")


def _convolved_shape(settings: OperatorSettings) -> tuple[int, ...]:
    image, filters = settings.shapes
    plane = (
        (extent + 2 * settings.padding - (taps - 1) * settings.dilation - 1) // settings.stride + 1
        for extent, taps in zip(image[2:], filters[2:], strict=True)
    )
    return (image[0], filters[0], *plane)


def _conv2d(settings: OperatorSettings, data: Tensor, weight: Tensor) -> Tensor:
    image, step, gap = _padded(settings, data), settings.stride, settings.dilation
    return _sum_of_products(
        settings,
        _convolved_shape(settings),
        dict(zip("crs", settings.shapes[1][1:], strict=True)),
        lambda n, o, y, x, c, r, s: (
            image[n, c, y * step + r * gap, x * step + s * gap],
            weight[o, c, r, s],
        ),
    )


def _depthwise_conv2d(settings: OperatorSettings, data: Tensor, weight: Tensor) -> Tensor:
    image, step, gap = _padded(settings, data), settings.stride, settings.dilation
    return _sum_of_products(
        settings,
        _convolved_shape(settings),
        dict(zip("rs", settings.shapes[1][2:], strict=True)),
        lambda n, c, y, x, r, s: (
            image[n, c, y * step + r * gap, x * step + s * gap],
            weight[c, 0, r, s],
        ),
    )


def _reduce_rows(
    settings: OperatorSettings, name: str, reducer: Any, term: Callable[[tuple[Any, ...]], Any]
) -> Callable[[tuple[Any, ...]], Any]:
    """Reduces `term` along the operator's axis. Returns a look-up by an element's index."""
    shape, axis = settings.shapes[0], settings.axis
    k = te.reduce_axis((0, shape[axis]), "k")
    # A lone row keeps an axis of extent 1, or there is no loop to give to a GPU's threads.
    kept = (1,) if len(shape) == 1 else ()
    rows = te.compute(
        (*shape[:axis], *shape[axis + 1 :], *kept),
        lambda *row: reducer(term((*row[:axis], k, *row[axis : len(shape) - 1])), axis=k),
        name,
    )
    return lambda at: rows[(*at[:axis], *at[axis + 1 :], *(0 for _ in kept))].astype("float32")


def _softmax(settings: OperatorSettings, data: Tensor) -> Tensor:
    shape = settings.shapes[0]
    peak = _reduce_rows(settings, "peak", te.max, lambda at: data[at].astype("float32"))
    power = te.compute(shape, lambda *at: te.exp(data[at].astype("float32") - peak(at)), "power")
    total = _reduce_rows(settings, "sum", te.sum, lambda at: power[at].astype(settings.accumulate))
    return te.compute(shape, lambda *at: (power[at] / total(at)).astype(settings.dtype), "out")


def _layer_norm(settings: OperatorSettings, data: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    shape, summed = settings.shapes[0], settings.accumulate
    share = tirx.const(1 / shape[-1], "float32")
    total = _reduce_rows(settings, "sum", te.sum, lambda at: data[at].astype(summed))

    # Two passes, as the mean of squares less the squared mean cancels badly.
    def centred(at: tuple[Any, ...]) -> Any:
        return data[at].astype("float32") - total(at) * share

    squares = _reduce_rows(
        settings, "squares", te.sum, lambda at: (centred(at) * centred(at)).astype(summed)
    )

    def element(*at: Any) -> Any:
        spread = te.sqrt(squares(at) * share + tirx.const(settings.epsilon, "float32"))
        gain, offset = (each[at[-1]].astype("float32") for each in (scale, shift))
        return (centred(at) / spread * gain + offset).astype(settings.dtype)

    return te.compute(shape, element, "out")


_OPERATORS: dict[Operator, tuple[tuple[str, ...], Callable[..., Tensor]]] = {
    "matmul": (("a", "b"), _matmul),
    "batch_matmul": (("a", "b"), _batch_matmul),
    "dense": (("data", "weight"), _dense),
    "conv2d": (("data", "weight"), _conv2d),
    "depthwise_conv2d": (("data", "weight"), _depthwise_conv2d),
    "softmax": (("data",), _softmax),
    "layer_norm": (("data", "scale", "shift"), _layer_norm),
}
