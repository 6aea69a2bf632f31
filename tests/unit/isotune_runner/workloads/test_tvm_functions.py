"""A user's own function: its forms, its problem, and its mistakes."""

import dataclasses
import sys

import numpy as np
import pytest

from isotune.schema.trial import Candidate, Outcome
from isotune_runner.errors import CandidateError, WorkloadError
from tests.support.tvm_rig import cases
from tests.support.tvm_rig.running import accepts

IMPORTS = "import tvm\nfrom tvm import te\nfrom tvm.script import tirx as T\n"
COPY = "x = te.placeholder({shape}, {dtype!r}, 'x')\nop = [x, te.compute(x.shape, lambda i: x[i])]"
SCRIPT = """
@T.prim_func(s_tir=True)
def op(x: T.Buffer((8,), "float32"), y: {second}):
    for i in {loop}:
        with T.sblock("copy"):
            v = T.axis.spatial(8, i)
            x[v] = {value}
"""
BUFFER = 'T.Buffer((8,), "float32")'


def arguments(name):
    problem = cases.load_function(cases.CPU, name).problem(3)
    assert problem.reference == "Unscheduled"
    return problem.arguments


@pytest.mark.parametrize("name", ["tensors", "listed", "returns_prim_func"])
def test_each_form_gives_the_right_answer(name):
    output, left, right = arguments(name)
    assert len({output.name, left.name, right.name}) == 3
    assert left.expected is None and np.isnan(output.initial).all()
    assert accepts(output, np.maximum(left.initial @ right.initial, 0))
    assert not accepts(output, np.maximum(left.initial[:, 1:] @ right.initial[1:], 0))


def test_an_output_that_is_also_read_starts_with_values():
    xs, ys = arguments("in_place")
    assert accepts(ys, ys.initial + 2.5 * xs.initial)
    assert not accepts(ys, ys.initial)


def test_integers_must_match_exactly():
    xs, ys = arguments("Module")
    np.testing.assert_array_equal(ys.expected, xs.initial[::-1] * 3)
    assert (ys.rtol, ys.atol) == (0, 0)
    assert (ys.initial != ys.expected).all()


def test_the_unwritten_part_of_an_output_must_stay():
    xs, ys = arguments("half_written")
    np.testing.assert_array_equal(ys.expected, np.concatenate([xs.initial[:32], ys.initial[32:]]))


def test_inputs_are_positive_where_negative_ones_give_nan():
    xs, ys = arguments("logarithm")
    assert accepts(ys, np.log(xs.initial))


def test_float16_sums_fail_where_the_function_sums_in_float32():
    a, b, output = arguments("half_product")
    terms = a.initial.astype("float32")[:, :, None] * b.initial
    assert accepts(output, terms.sum(1).astype("float16"))
    assert not accepts(output, terms.astype("float16").cumsum(1, dtype="float16")[:, -1])


def test_a_file_may_import_its_neighbour(tmp_path):
    (tmp_path / "tvm_test_sizes.py").write_text("SIZE = 12")
    body = COPY.format(shape="(SIZE,)", dtype="float32")
    (tmp_path / "op.py").write_text(f"{IMPORTS}from tvm_test_sizes import SIZE\n{body}")
    workload = cases.load(cases.CPU, tmp_path, function="op.py:op")
    assert workload.problem(0).arguments[0].initial.shape == (12,)
    assert str(tmp_path) not in sys.path


MISTAKES = {
    "the run has no file op.py": None,
    "op.py defines no op": "other = 1",
    "op.py raised SyntaxError": "def op(:",
    "op.py, line 5, raised ZeroDivisionError": "def op():\n    return 1 / 0",
    "raised SystemExit": "raise SystemExit(3)",
    "missing 1 required positional argument": "def op(size): ...",
    "op gave a NoneType": "def op(): ...",
    "op holds 0 functions": "op = tvm.IRModule()",
    "list every placeholder": COPY.format(shape="(8,)", dtype="float32") + "[1:]",
    "use fixed, positive sizes": COPY.format(shape="(te.var('n'),)", dtype="float32"),
    "is bfloat16": COPY.format(shape="(8,)", dtype="bfloat16"),
    "no block to schedule": "op = [te.placeholder((8,))]",
    "parameter y of op is not a buffer": SCRIPT.format(
        second="T.float32", loop="range(8)", value="y"
    ),
    "remove thread bindings": SCRIPT.format(
        second=BUFFER, loop='T.thread_binding(8, thread="threadIdx.x")', value="y[v]"
    ),
    "op.py, line": SCRIPT.format(second=BUFFER, loop="range(8)", value="undefined[v]"),
    "gives NaN": SCRIPT.format(second=BUFFER, loop="range(8)", value="T.sqrt(y[v] - 2.0)"),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_names_the_field_and_the_remedy(message, tmp_path):
    if MISTAKES[message] is not None:
        (tmp_path / "op.py").write_text(IMPORTS + MISTAKES[message])
    with pytest.raises(WorkloadError, match=r"^spec\.workload\.tvm\.function: [^\n]+; ") as failure:
        cases.load(cases.CPU, tmp_path, function="op.py:op").problem(0)
    assert message in str(failure.value)


def test_a_stage_that_reads_what_it_writes_is_refused_on_a_gpu():
    with pytest.raises(WorkloadError, match=r"tvm\.function: .* write to buffers they don't read"):
        cases.load_function(cases.SM_80, "in_place")


def test_float16_is_refused_on_a_device_without_it():
    device = dataclasses.replace(cases.SM_80, kind="opencl", supports_float16=False)
    with pytest.raises(WorkloadError, match=r"tvm\.dtype: A100 has no float16.*use float32"):
        cases.load(device, operator="matmul", dtype="float16")
    with pytest.raises(WorkloadError, match=r"tvm\.function: A100 has no float16"):
        cases.load_function(device, "half_product")


def test_a_recipe_that_does_not_fit_costs_one_trial():
    (of_softmax,) = cases.searched(cases.load(cases.CPU, operator="softmax"), 1)
    for candidate in (of_softmax, Candidate(key="x", recipe="{")):
        with pytest.raises(CandidateError) as failure:
            cases.load(cases.CPU, operator="matmul").build(candidate)
        assert failure.value.outcome is Outcome.BUILD_FAILED
        assert 0 < len(str(failure.value)) < 500
