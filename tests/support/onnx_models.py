"""Small ONNX models, with random weights."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def save(path, nodes, inputs, outputs, weights=None, external=False, seed=0):
    """`inputs` has each one's type and shape, and `weights` each one's shape or values."""
    rng = np.random.default_rng(seed)
    values = {
        name: each if isinstance(each, np.ndarray) else rng.normal(0, 0.3, each).astype("f4")
        for name, each in (weights or {}).items()
    }
    graph = helper.make_graph(
        nodes,
        "model",
        [helper.make_tensor_value_info(name, *each) for name, each in inputs.items()],
        [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs],
        [numpy_helper.from_array(each, name) for name, each in values.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, path, save_as_external_data=external, location="weights.bin", size_threshold=0)
    return path


def encoder(path, **how):
    """An embedding of only three rows, two identical layers, and a softmax."""
    nodes = [node("Gather", ["table", "token.ids"], ["x0"])]
    for n in range(2):
        nodes += [
            node("MatMul", [f"x{n}", f"w{n}"], [f"p{n}"]),
            node("Add", [f"p{n}", f"b{n}"], [f"s{n}"]),
            node("Relu", [f"s{n}"], [f"x{n + 1}"]),
        ]
    nodes.append(node("Softmax", ["x2"], ["scores"]))
    weights = {"table": (3, 32), "w0": (32, 32), "w1": (32, 32), "b0": (32,), "b1": (32,)}
    inputs = {"token.ids": (INT64, ["batch", "length"])}
    return save(path, nodes, inputs, ["scores", "x1"], weights, **how)


def convolutional(path):
    """With a skip connection, and with weights that can be packed and weights that can't."""
    nodes = [
        node("Conv", ["image", "k0"], ["a"], pads=[1, 0, 1, 1], strides=[2, 1]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "k1"], ["c"], pads=[2, 2, 2, 2], dilations=[2, 2]),
        node("Add", ["b", "c"], ["d"]),
        node("GlobalAveragePool", ["d"], ["e"]),
        node("Flatten", ["e"], ["f"]),
        node("Gemm", ["f", "w"], ["logits"], transB=1),
    ]
    weights = {"k0": (32, 3, 3, 2), "k1": (32, 32, 3, 3), "w": (10, 32)}
    return save(path, nodes, {"image": (FLOAT, [1, 3, 12, 10])}, ["logits"], weights)


def answers(path, inputs):
    session = onnxruntime.InferenceSession(path)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))
