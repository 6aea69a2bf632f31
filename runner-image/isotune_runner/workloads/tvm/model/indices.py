"""Which of a model's inputs are indices or divisors, and what they index."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from isotune_runner.workloads.tvm.model import onnx_file
from isotune_runner.workloads.tvm.model.fusion import inferred_shapes

_KEEP_VALUES = {"Expand", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
_ALONG_ONE_AXIS = {"Gather", "GatherElements", "ScatterElements"}
_ALONG_MANY_AXES = {"GatherND", "ScatterND"}
_INDEX_TYPES = onnx.TensorProto.INT32, onnx.TensorProto.INT64


@dataclass
class Uses:
    extents: dict[str, Any] = field(default_factory=dict)
    """The least size that each input indexes, or one for each place along its last axis."""
    unbounded: set[str] = field(default_factory=set)
    """Indices whose range can't be told, so that only 0 is sure to be valid."""
    divisors: set[str] = field(default_factory=set)


def uses_of(file: str, shapes: onnx_file.Shapes) -> Uses:
    model, found = onnx_file.read(file), Uses()
    known = {each.name: [*each.dims] for each in model.graph.initializer} | shapes
    # It fails where it needs a value that is in external data.
    with contextlib.suppress(onnx.shape_inference.InferenceError):
        known |= inferred_shapes(model, shapes)
    sources, narrowed, moved = {name: name for name in shapes}, set[str](), set[str]()
    for node in model.graph.node:
        kind, given = node.op_type, {each.name: each.i for each in node.attribute}
        if kind in (*_KEEP_VALUES, "Cast") and node.input[0] in sources:
            sources[node.output[0]] = sources[node.input[0]]
            if node.input[0] in narrowed or (kind == "Cast" and given["to"] not in _INDEX_TYPES):
                narrowed.add(node.output[0])
            if node.input[0] in moved or kind == "Transpose":
                moved.add(node.output[0])
        elif len(node.input) < 2 or not (name := sources.get(node.input[1])):
            continue
        elif kind in ("Div", "Mod"):
            found.divisors.add(name)
        elif kind in _ALONG_ONE_AXIS | _ALONG_MANY_AXES:
            table, extent = known.get(node.input[0]), None
            if table and kind in _ALONG_ONE_AXIS:
                extent = table[given.get("axis", 0)]
            elif table and known.get(node.input[1]) == shapes[name] and node.input[1] not in moved:
                extent = table[given.get("batch_dims", 0) :][: shapes[name][-1]]
            if extent is None or node.input[1] in narrowed:
                found.unbounded.add(name)
            else:
                found.extents[name] = np.minimum(extent, found.extents.get(name, extent)).tolist()
    return found
