"""The right answers, and tolerances that pass rounding but not mistakes."""

import numpy as np
import pytest

from tests.support.tvm_rig import cases
from tests.support.tvm_rig.running import accepts


def arguments(seed=0, **fields):
    *inputs, output = cases.load(cases.CPU, **fields).problem(seed).arguments
    return [each.initial for each in inputs], output


def product(length, **fields):
    return arguments(operator="matmul", shapes=[[16, length], [length, 16]], **fields)


def summed_in_order(a, b, accumulate, chunk=1):
    """Rounds after each `chunk` of terms. One by one is the least accurate order."""
    total = np.zeros((len(a), b.shape[1]), accumulate)
    for k in range(0, len(b), chunk):
        part = a[:, k : k + chunk].astype("float32") @ b[k : k + chunk].astype("float32")
        total = (total + part).astype(accumulate)
    return total.astype(a.dtype)


@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_inputs_follow_the_seed_and_outputs_start_poisoned(operator):
    first, output = arguments(2**100, operator=operator)
    again, _ = arguments(2**100, operator=operator)
    other, _ = arguments(2**100 + 1, operator=operator)
    assert all(map(np.array_equal, first, again))
    assert not any(map(np.array_equal, first, other))
    assert np.isnan(output.initial).all()
    assert output.initial.shape == output.expected.shape


@pytest.mark.parametrize(
    "types", [{}, {"dtype": "float16"}, {"dtype": "float16", "accumulate": "float16"}], ids=str
)
@pytest.mark.parametrize("operator", cases.OPERATORS)
def test_rounding_passes_and_gross_mistakes_fail(operator, types):
    _, output = arguments(operator=operator, **types)
    right = output.expected.astype(output.initial.dtype)
    one_missing = right.copy()
    one_missing.flat[-1] = np.nan
    assert accepts(output, right)
    for wrong in (np.zeros_like(right), np.roll(right, 1), right * 1.1, one_missing):
        assert not accepts(output, wrong)


@pytest.mark.parametrize("length", [1, 16, 1024, 16384])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_worst_order_passes_and_one_lost_term_fails(dtype, length):
    (a, b), output = product(length, dtype=dtype)
    assert accepts(output, summed_in_order(a, b, "float32"))
    assert not accepts(output, summed_in_order(a[:, 1:], b[1:], "float32", chunk=length))


@pytest.mark.parametrize("length", [64, 1024, 16384])
@pytest.mark.parametrize("chunk", [1, 16], ids=["scalar", "as tensor cores"])
def test_float16_sums_pass_only_when_asked_for(chunk, length):
    (a, b), strict = product(length, dtype="float16")
    _, lenient = product(length, dtype="float16", accumulate="float16")
    sloppy = summed_in_order(a, b, "float16", chunk)
    assert accepts(lenient, sloppy)
    assert not accepts(strict, sloppy)


@pytest.mark.parametrize("length", [16, 4096])
def test_float32_factors_cut_to_ten_bits_fail(length):
    (a, b), output = product(length)
    a, b = (each.astype("float16").astype("float32") for each in (a, b))
    assert not accepts(output, a @ b)


def test_layer_norm_notices_the_wrong_variance_or_epsilon():
    (data, scale, shift), output = arguments(operator="layer_norm")

    def normalized(epsilon, ddof):
        spread = np.sqrt(data.var(-1, keepdims=True, ddof=ddof) + epsilon)
        return (data - data.mean(-1, keepdims=True)) / spread * scale + shift

    assert accepts(output, normalized(0.01, ddof=0))
    assert not accepts(output, normalized(0.01, ddof=1))
    assert not accepts(output, normalized(1e-5, ddof=0))


def test_conv2d_matches_its_definition_at_one_point():
    (data, weight), output = arguments(operator="conv2d")
    # Stride 2 and padding 1 start the window of (1, 2) at (1, 3); dilation 2 spreads its taps.
    window = data[0, :, 1:6:2, 3:6:2].astype("float64")
    assert output.expected.shape == (1, 32, 4, 6)
    assert output.expected[0, 5, 1, 2] == pytest.approx((window * weight[5]).sum())
