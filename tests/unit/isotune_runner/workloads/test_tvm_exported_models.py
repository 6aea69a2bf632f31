"""The exported `Model`, given what a user might give it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from isotune.schema.workloads.tvm import TvmWorkload
from isotune_runner.workloads.tvm.model import export
from isotune_runner.workloads.tvm.model.exported.model import Model
from isotune_runner.workloads.tvm.model.workload import ScheduledModel
from tests.support import onnx_models
from tests.support.onnx_models import FLOAT, INT64, node, save
from tests.support.tvm_rig import cases

IDS = np.random.default_rng(0).integers(-3, 3, (2, 12))


def exported(file, **spec):
    model = ScheduledModel(TvmWorkload.model_validate({"model": str(file), **spec}), cases.CPU)
    export._write_compiled(model, model.whole({}, []), "cpu", file.parent)
    return Model(str(file.parent))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    file = onnx_models.encoder(tmp_path_factory.mktemp("exported") / "m.onnx", external=True)
    model = exported(file, inputShapes={"token.ids": [2, 12]})
    return lambda ids: model(**{"token.ids": ids})["scores"], file


def test_outputs_are_right_for_any_strides_and_outlive_the_next_call(encoder):
    run, file = encoder
    given = [IDS, np.asfortranarray(IDS[::-1]), IDS[:, ::-1]]
    for ids, found in zip(given, [*map(run, given)], strict=True):
        right = onnx_models.answers(file, {"token.ids": ids})["scores"]
        np.testing.assert_allclose(found, right, rtol=1e-4)


@pytest.mark.parametrize(
    ("ids", "said"),
    [
        (IDS[:1], r"must be int64 \[2, 12\], not int64 \[1, 12\]"),
        (IDS.astype("i4"), "not int32"),
        (IDS.astype(">i8"), "not >i8"),
        (np.full((2, 12), 3), "holds 3, but must be from -3 to 2"),
        (np.full((2, 12), -4), "holds -4"),
    ],
)
def test_a_wrong_input_is_named(encoder, ids, said):
    with pytest.raises((ValueError, IndexError), match=f"^token.ids .*{said}"):
        encoder[0](ids)


def test_threads_get_their_own_answers(encoder):
    run, given = encoder[0], [np.full((2, 12), n % 3) for n in range(600)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(run, given)], [*map(run, given)])


def test_each_coordinate_of_an_index_has_its_own_range(tmp_path):
    nodes = [node("Neg", ["x"], ["table"]), node("GatherND", ["table", "at"], ["y"])]
    inputs, x = {"x": (FLOAT, [2, 5]), "at": (INT64, [1, 2])}, np.arange(10, dtype="f4")
    model = exported(save(tmp_path / "m.onnx", nodes, inputs, ["y"]))
    assert model(x=x.reshape(2, 5), at=[[1, 4]])["y"] == [-9]
    with pytest.raises(IndexError, match="at holds 2, but must be from -2 to 1"):
        model(x=x.reshape(2, 5), at=[[2, 4]])


def test_outputs_that_are_inputs_constants_or_views_have_their_values(tmp_path):
    nodes = [node("Relu", ["x"], ["y"]), node("Reshape", ["y", "shape"], ["view"])]
    weights, inputs = {"shape": np.array([2, 4]), "w": (3,)}, {"x": np.arange(-3, 5, dtype="f4")}
    file = save(tmp_path / "m.onnx", nodes, {"x": (FLOAT, [8])}, ["y", "view", "x", "w"], weights)
    np.testing.assert_equal(exported(file)(**inputs), onnx_models.answers(file, inputs))


def test_a_transposed_index_is_not_held_to_the_wrong_axis(tmp_path):
    nodes = [node("Transpose", ["at"], ["rows"]), node("GatherND", ["x", "rows"], ["y"])]
    inputs, x = {"x": (FLOAT, [2, 5]), "at": (INT64, [2, 2])}, np.arange(10, dtype="f4")
    model = exported(save(tmp_path / "m.onnx", nodes, inputs, ["y"]))
    assert [*model(x=x.reshape(2, 5), at=[[1, 0], [4, 3]])["y"]] == [9, 3]


def test_a_computed_index_stays_in_its_table_and_tvm_prints_nothing(tmp_path, capfd):
    nodes = [node("Add", ["i", "i"], ["at"]), node("Gather", ["table", "at"], ["y"])]
    table = {"table": np.array([5, 6, 7], "f4")}
    model = exported(save(tmp_path / "m.onnx", nodes, {"i": (INT64, [2])}, ["y"], table))
    assert "segfault" not in capfd.readouterr().err
    assert [*model(i=[0, 2**40])["y"]] == [5, 7]


def test_a_new_export_to_the_same_folder_runs_its_own_kernels(tmp_path):
    for operator, right in (("Add", 6), ("Mul", 9)):
        nodes = [node(operator, ["x", "x"], ["y"])]
        model = exported(save(tmp_path / "m.onnx", nodes, {"x": (FLOAT, [1])}, ["y"]))
        assert model(x=np.array([3], "f4"))["y"] == [right]
        for each in tmp_path.iterdir():
            each.unlink()
