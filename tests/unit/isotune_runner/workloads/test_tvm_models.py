"""Loading a model, its faults, and the search over its subgraphs. Nothing here reads a clock."""

from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner import devices
from isotune_runner.check.problem import Argument, Problem
from isotune_runner.errors import WorkloadError
from isotune_runner.workloads.tvm.model import reference, workload
from isotune_runner.workloads.tvm.model.search import search_of_model
from tests.support import cubins, onnx_models
from tests.support.onnx_models import FLOAT, INT64, node, save
from tests.support.tvm_rig import cases, running

VECTOR = {"x": (FLOAT, [8])}


def load(path, device=cases.CPU, **shapes):
    given = {"model": str(path)} | ({"inputShapes": shapes} if shapes else {})
    return workload.ScheduledModel(TvmWorkload.model_validate(given), device)


@pytest.mark.parametrize(
    ("shapes", "said"),
    [
        ({}, r"token.ids is \[batch, length\], and batch has no size"),
        ({"ids": [1, 4]}, "has no input ids; it has token.ids"),
        ({"token.ids": [4]}, r"so it can't be \[4\]"),
    ],
)
def test_a_shape_that_is_missing_or_wrong_is_named(tmp_path, shapes, said):
    with pytest.raises(WorkloadError, match=f"^spec.workload.tvm.inputShapes: .*{said}"):
        load(onnx_models.encoder(tmp_path / "m.onnx"), **shapes)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"version https://git-lfs\noid sha256:1"],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    file = onnx_models.convolutional(tmp_path / "m.onnx")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(WorkloadError, match=r"m\.onnx is not a whole ONNX model"):
        load(file)


@pytest.mark.parametrize("left", [None, 100])
def test_external_data_that_is_gone_or_short_is_named(tmp_path, left):
    file, data = onnx_models.encoder(tmp_path / "m.onnx", external=True), tmp_path / "weights.bin"
    data.write_bytes(data.read_bytes()[:left]) if left else data.unlink()
    with pytest.raises(WorkloadError, match="the external data of"):
        load(file, **{"token.ids": [1, 4]})


@pytest.mark.parametrize(
    ("operator", "said"), [("NoSuchThing", "NoSuchThing"), ("NonZero", "(?i)nonzero")]
)
def test_an_unsupported_operator_is_named(tmp_path, operator, said):
    file = save(tmp_path / "m.onnx", [node(operator, ["x"], ["y"])], VECTOR, ["y"])
    with pytest.raises(WorkloadError, match=said):
        load(file)


def test_indices_stay_within_their_table(tmp_path):
    model = load(onnx_models.encoder(tmp_path / "m.onnx"), **{"token.ids": [4, 32]})
    assert set(reference.valid_inputs(model, 0)["token.ids"].flat) == {0, 1, 2}
    [take] = [n for n, each in enumerate(model.graph.subgraphs) if each.name.startswith("take")]
    [indices] = [e.initial for e in model.problem(0, take).arguments if e.initial.dtype == np.int64]
    assert set(indices.flat) == {0, 1, 2}


def test_a_subgraph_with_no_space_keeps_its_default_and_is_named(tmp_path, monkeypatch):
    def refuse(space, panel):
        raise RuntimeError("no rule applies")

    monkeypatch.setattr(workload, "default_schedule", refuse)
    model = load(save(tmp_path / "m.onnx", [node("Relu", ["x"], ["y"])], VECTOR, ["y"]))
    assert model.untunable() == ["relu_0"]
    assert [each.default for each in search_of_model(model, 0, 1).ask(5)] == [True]
    assert len(model.whole({}, []).launches) == 1


def test_a_whole_model_compiles_for_sm_90(tmp_path):
    model = load(onnx_models.convolutional(tmp_path / "m.onnx"), cases.SM_90)
    count = len(model.problems)
    searched = search_of_model(model, 0, 1).ask(count + 2)[count:]
    program = model.whole({each.problem_number: each for each in searched}, [])
    kernels = {f".text.{each.kernel}" for each in program.launches}
    assert kernels == cubins.machine_code(program.binary).keys()
    assert len(searched) == 2


def test_trials_go_where_the_time_is_and_a_winner_is_carried_to_its_like(tmp_path):
    nodes = [node("MatMul", [a, w], [b]) for a, w, b in ("xAy", "yBz")]
    nodes.append(node("Softmax", ["z"], ["out"]))
    weights = {"A": (64, 128), "B": (128, 64)}
    model = load(save(tmp_path / "m.onnx", nodes, {"x": (FLOAT, [24, 64])}, ["out"], weights))
    search, tried = search_of_model(model, 0, 1), []
    for count in range(16):
        [candidate] = search.ask(1)
        # Each beats the last of its subgraph.
        search.tell([(candidate, (1, 1, 0.001)[candidate.problem_number] * 0.99**count)])
        tried.append(candidate)
    assert Counter(each.problem_number for each in tried)[2] == 1

    def inner(number):
        own = (e.parameters for e in tried if e.problem_number == number and not e.default)
        return {str([tile[-1] for name, tile in each.items() if "tile" in name]) for each in own}

    assert inner(0) & inner(1)


def assert_as_onnxruntime(file, inputs, **shapes):
    model = load(file, **shapes)
    graph, backend = model.graph, devices.backend("cpu")
    arguments = [Argument(graph.inputs[name].name, each) for name, each in inputs.items()]
    arguments += [Argument(name, each) for name, each in graph.weights.items()]
    arguments += [Argument(e.name, np.zeros(e.shape, e.dtype)) for e in graph.outputs.values()]
    with closing(backend.open_device(backend.discover()[0])) as device:
        found = running.run(device, model.whole({}, []), Problem(tuple(arguments), "Nothing"))
    for name, right in onnx_models.answers(file, inputs).items():
        np.testing.assert_allclose(found[graph.outputs[name].name], right, rtol=2e-3)


def test_a_range_over_an_inputs_length_is_a_constant(tmp_path):
    nodes = [
        node("Shape", ["x"], ["shape"]),
        node("Gather", ["shape", "one"], ["length"]),
        node("Range", ["zero", "length", "one"], ["places"]),
        node("Cast", ["places"], ["offsets"], to=FLOAT),
        node("Add", ["x", "offsets"], ["y"]),
    ]
    numbers = {"zero": np.array(0), "one": np.array(1)}
    file = save(tmp_path / "m.onnx", nodes, {"x": (FLOAT, ["n", "m"])}, ["y"], numbers)
    assert_as_onnxruntime(file, {"x": np.ones((2, 5), "f4")}, x=[2, 5])


def test_float16_is_summed_in_float32(tmp_path):
    half = onnx_models.TensorProto.FLOAT16
    nodes = [node("ReduceMean", ["x"], ["m"]), node("MatMul", ["x", "w"], ["p"])]
    nodes += [node("Cast", [each], [each.upper()], to=FLOAT) for each in "mp"]
    weights = {"w": np.full((8192, 2), 0.001, "f2")}
    file = save(tmp_path / "m.onnx", nodes, {"x": (half, [1, 8192])}, ["M", "P"], weights)
    assert_as_onnxruntime(file, {"x": np.full((1, 8192), 400, "f2")})


def test_pixels_and_masks_vary_and_no_divisor_is_zero(tmp_path):
    kinds = onnx_models.TensorProto
    inputs = {"pixels": (kinds.UINT8, [4, 64])} | dict.fromkeys(
        ("mask", "by"), (kinds.INT64, [4, 64])
    )
    nodes = [node("Div", ["mask", "by"], ["q"])]
    nodes += [node("Cast", [each], [each.upper()], to=FLOAT) for each in ("pixels", "q")]
    model = load(save(tmp_path / "m.onnx", nodes, inputs, ["PIXELS", "Q"]))
    found = reference.valid_inputs(model, 0, masks=True)
    assert len(set(found["pixels"].flat)) > 100
    assert set(found["mask"].flat) == {0, 1}
    assert found["by"].all()
    [dividing] = [n for n, each in enumerate(model.graph.subgraphs) if "divide" in each.name]
    assert model.problem(0, dividing).arguments[1].initial.all()


def test_erf_of_float16_is_as_precise_as_float16(tmp_path):
    inputs = {"x": (onnx.TensorProto.FLOAT16, [64])}
    nodes = [node("Erf", ["x"], ["e"]), node("Cast", ["e"], ["y"], to=FLOAT)]
    file = save(tmp_path / "m.onnx", nodes, inputs, ["y"])
    assert_as_onnxruntime(file, {"x": np.linspace(-5, 5, 64, dtype="f2")})


def write_problem(file):
    definition = SimpleNamespace(seed=0, sampling=SimpleNamespace(rtol=None, atol=None))
    return reference.write_problem(load(file), definition, file.with_name("problem"))


def test_outputs_may_be_inputs_constants_or_views_of_each_other(tmp_path):
    nodes = [node("Relu", ["x"], ["y"]), node("Reshape", ["y", "shape"], ["view"])]
    weights = {"shape": np.array([2, 4]), "w": (3,)}
    file = save(tmp_path / "m.onnx", nodes, VECTOR, ["y", "view", "x", "w"], weights)
    assert write_problem(file) == []


def test_an_output_to_which_tvm_gives_another_type_is_named(tmp_path):
    nodes = [node("OneHot", ["i", "depth", "values"], ["hot"])]
    weights = {"depth": np.array(4), "values": np.array([0, 1], "f4")}
    with pytest.raises(WorkloadError, match=r"hot float64 \[3, 4\], and onnxruntime float32"):
        write_problem(save(tmp_path / "m.onnx", nodes, {"i": (INT64, [3])}, ["hot"], weights))


def test_an_output_that_is_a_sequence_is_named(tmp_path):
    file = save(tmp_path / "m.onnx", [node("SplitToSequence", ["x"], ["parts"])], VECTOR, ["parts"])
    with pytest.raises(WorkloadError, match="its output parts is a sequence"):
        load(file)


@pytest.mark.parametrize(
    ("declared", "said"),
    [((onnx.TensorProto.STRING, [2]), "x is text"), ((FLOAT, [0, 2]), "input x is empty")],
)
def test_an_input_that_holds_no_numbers_is_named(tmp_path, declared, said):
    file = save(tmp_path / "m.onnx", [node("Identity", ["x"], ["y"])], {"x": declared}, ["y"])
    with pytest.raises(WorkloadError, match=said):
        load(file)


def test_a_long_name_ends_at_an_operator_and_leaves_room_in_the_table(tmp_path):
    nodes = [node("Sigmoid", [f"x{n or ''}"], [f"x{n + 1}"]) for n in range(8)]
    [subgraph] = load(save(tmp_path / "m.onnx", nodes, VECTOR, ["x8"])).graph.subgraphs
    assert subgraph.name == "sigmoid_sigmoid_sigmoid_0"


def test_a_chain_of_polynomials_is_parted_so_that_it_compiles(tmp_path):
    nodes = [node(("Erf", "Tanh")[n % 2], [f"x{n or ''}"], [f"x{n + 1}"]) for n in range(6)]
    file = save(tmp_path / "m.onnx", nodes, VECTOR, ["x6"])
    assert len(load(file).graph.calls) > 2
    assert_as_onnxruntime(file, {"x": np.linspace(-2, 2, 8, dtype="f4")})
