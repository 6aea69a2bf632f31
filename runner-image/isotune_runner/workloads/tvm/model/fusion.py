"""Imports an ONNX model into TVM, and fuses its operators into subgraphs.

A MetaSchedule database applies only to the very same subgraphs, so its export holds a copy of this
file, which needs nothing of isotune's.
"""

import operator
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import onnx
import tvm
from tvm import relax, te, topi
from tvm.relax import dpl
from tvm.relax.frontend.onnx import from_onnx

_REDUCTIONS = ("mean", "sum", "variance", "nn.softmax", "nn.avg_pool2d", "nn.adaptive_avg_pool2d")
_POLYNOMIALS = ("erf",)
_PRODUCTS = ("matmul", "nn.conv2d")
_MOST_NESTED = 2
_INJECTIVE, _OPAQUE = 2, 8  # Of TVM's kinds of operator.


def fused(model: Any, shapes: Mapping[str, Sequence[int]], panel: int) -> Any:
    """Constant weights are repacked in panels of `panel` output channels, unless that is 0."""
    passes = relax.transform
    packing = {"relax.matmul": _matmul, "relax.nn.conv2d": _conv2d}
    own = {name: partial(each, name, panel) for name, each in packing.items()}
    steps = [
        passes.DecomposeOpsForInference(),
        _summing_in_float32,
        # With channels last, they are what is vectorized, however narrow the image.
        passes.ConvertLayout({"relax.nn.conv2d": ["NHWC", "HWIO"]}),
        _transposing_constants,
        passes.CanonicalizeBindings(),
        # Polynomials for exp, erf and tanh, which unlike the C library's can be vectorized.
        passes.FastMathTransform(),
        passes.LegalizeOps({**own, "relax.take": _take}),
        passes.DeadCodeElimination(),
        passes.AnnotateTIROpPattern(),
        passes.FoldConstant(),
        _parting_polynomials,
        passes.FuseOps(),
        passes.FuseTIR(),
        passes.RewriteDataflowReshape(),
        passes.DeadCodeElimination(),
    ]
    module = from_onnx(
        _with_sizes_as_constants(model, shapes),
        {name: list(shape) for name, shape in shapes.items()},
    )
    for step in steps:
        module = step(module)
    return module


def inferred_shapes(model: Any, shapes: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    """Of the tensors whose every size follows from the inputs', which are fixed in `model`."""
    for each in (each for each in model.graph.input if each.name in shapes):
        kind = each.type.tensor_type.elem_type
        each.CopyFrom(onnx.helper.make_tensor_value_info(each.name, kind, shapes[each.name]))
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    kinds = {each.name: each.type.tensor_type for each in (*graph.input, *graph.value_info)}
    return {
        name: [each.dim_value for each in kind.shape.dim]
        for name, kind in kinds.items()
        if kind.HasField("shape") and all(each.dim_value > 0 for each in kind.shape.dim)
    }


def _with_sizes_as_constants(model: Any, shapes: Mapping[str, Sequence[int]]) -> Any:
    """TVM would take what is computed from a tensor's shape, such as a range, to vary."""
    readers = [each for each in model.graph.node if each.op_type == "Shape"]
    if not readers or model.ByteSize() >= 2**31:
        return model
    known = inferred_shapes(model, shapes)
    for node in (each for each in readers if each.input[0] in known):
        ends = {each.name: each.i for each in node.attribute}
        sizes = known[node.input[0]][ends.get("start") : ends.get("end")]
        value = onnx.numpy_helper.from_array(np.array(sizes, np.int64))
        node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=value))
    return model


def _summing_in_float32(module: Any) -> Any:
    """TVM would sum float16 in float16, which overflows or stops growing. Its erf is 4% off."""

    def widened(call: Any, _: Any) -> Any:
        if str(call.ty.dtype) != "float16":
            return call
        if call.op.name == "relax.matmul":
            wide = relax.op.matmul(*call.args, out_dtype="float32")
        elif call.op.name == "relax.nn.conv2d":
            names = "strides", "padding", "dilation", "groups", "data_layout", "kernel_layout"
            given = {name: getattr(call.attrs, name) for name in names}
            wide = relax.op.nn.conv2d(*call.args, **given, out_dtype="float32")
        else:
            wide = relax.Call(call.op, [relax.op.astype(call.args[0], "float32")], call.attrs)
        return relax.op.astype(wide, "float16")

    patterns = [dpl.is_op(f"relax.{name}")(dpl.wildcard()) for name in _REDUCTIONS + _POLYNOMIALS]
    patterns += [dpl.is_op(f"relax.{e}")(dpl.wildcard(), dpl.wildcard()) for e in _PRODUCTS]
    module["main"] = dpl.rewrite_call(reduce(operator.or_, patterns), widened, module["main"])
    return module


def _transposing_constants(module: Any) -> Any:
    """So that they can be packed. TVM's own folding would also compile a function for each."""

    def transposed(call: Any, _: Any) -> Any:
        axes = call.attrs.axes and [int(each) for each in call.attrs.axes]
        return relax.const(np.ascontiguousarray(call.args[0].value.numpy().transpose(axes)))

    pattern = dpl.is_op("relax.permute_dims")(dpl.is_const())
    module["main"] = dpl.rewrite_call(pattern, transposed, module["main"])
    return module


def _parting_polynomials(module: Any) -> Any:
    """TVM inlines a fused polynomial into each term of the next, and never finishes four."""
    depths: dict[Any, int] = {}
    for binding in [each for block in module["main"].body.blocks for each in block.bindings]:
        call = binding.value
        if getattr(getattr(call, "op", None), "name", "") != "relax.call_tir":
            continue
        name, function = call.args[0], module[call.args[0]]
        if int(function.attrs.get("op_pattern", _OPAQUE)) > _INJECTIVE:
            continue
        depth = max((depths.get(each, 0) for each in call.args[1].fields), default=0)
        depth += "fast_" in name.name_hint
        if depth > _MOST_NESTED:
            module[name], depth = function.with_attr("op_pattern", _OPAQUE), 0
        depths[binding.var] = depth
    return module


def _packed(weight: Any, rank: int, panel: int) -> Any:
    """Split along its last axis, so that each panel is contiguous. None if it can't be."""
    values = weight.value.numpy() if isinstance(weight, tvm.ir.GenericConst) else None
    if not panel or values is None or values.ndim != rank or values.shape[-1] % panel:
        return None
    if values.dtype != np.float32:
        return None
    panels = values.reshape(*values.shape[:-1], -1, panel)
    return relax.const(np.ascontiguousarray(np.moveaxis(panels, -2, 0)))


def _matmul(name: str, panel: int, builder: Any, call: Any) -> Any:
    if (packed := _packed(call.args[1], 2, panel)) is None:
        return _usual(name, builder, call)

    def matmul(left: Any, right: Any) -> Any:
        k = te.reduce_axis((0, right.shape[1]), "k")

        def element(*at: Any) -> Any:
            return te.sum(left(*at[:-1], k) * right[at[-1] // panel, k, at[-1] % panel], k)

        return te.compute([*call.ty.shape], element, name="matmul")

    return builder.call_te(matmul, call.args[0], packed)


def _conv2d(name: str, panel: int, builder: Any, call: Any) -> Any:
    given = call.attrs
    is_plain = (given.data_layout, given.kernel_layout, given.groups) == ("NHWC", "HWIO", 1)
    if not is_plain or (packed := _packed(call.args[1], 4, panel)) is None:
        return _usual(name, builder, call)
    top, left, bottom, right = map(int, given.padding)
    (down, across), (apart_y, apart_x) = map(int, given.strides), map(int, given.dilation)

    def conv2d(image: Any, weight: Any) -> Any:
        if top or left or bottom or right:
            image = topi.nn.pad(image, [0, top, left, 0], [0, bottom, right, 0], name="padded")
        r, s, c = (
            te.reduce_axis((0, n), axis) for n, axis in zip(weight.shape[1:4], "rsc", strict=True)
        )

        def element(n: Any, y: Any, x: Any, o: Any) -> Any:
            pixel = image[n, y * down + r * apart_y, x * across + s * apart_x, c]
            return te.sum(pixel * weight[o // panel, r, s, c, o % panel], [r, s, c])

        return te.compute([*call.ty.shape], element, name="conv2d")

    return builder.call_te(conv2d, call.args[0], packed)


def _take(builder: Any, call: Any) -> Any:
    """TVM's own reads other memory for an index that is out of range, and prints that it does."""
    mode = "clip" if call.attrs.mode == "fast" else call.attrs.mode
    return builder.call_te(topi.take, *call.args, call.attrs.axis, mode=mode)


def _usual(name: str, builder: Any, call: Any) -> Any:
    return tvm.ir.Op.get(name).get_attr("FLegalize")(builder, call)
