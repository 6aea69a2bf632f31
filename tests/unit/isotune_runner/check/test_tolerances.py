"""Honest arithmetic passes the default tolerances, and wrong answers don't."""

import math

import ml_dtypes
import numpy as np
import pytest

from isotune_runner.check import sensitivity, tolerances, wrong_answers
from isotune_runner.check.comparison import difference
from isotune_runner.check.problem import Argument

F32 = np.float32
RNG = np.random.default_rng(1)


def normal(*shape, dtype=F32):
    return RNG.standard_normal(shape).astype(dtype)


def positive(*shape):
    return RNG.random(shape, F32)


class Checker:
    def __init__(self, reference, *inputs, dtype="float32"):
        def answers(moved):
            given = (moved.get(str(n), each).astype(np.float64) for n, each in enumerate(inputs))
            wide = np.float64 if dtype == "float64" else F32
            return {"out": np.atleast_1d(reference(*given)).astype(wide)}

        named, right = {str(n): each for n, each in enumerate(inputs)}, answers({})
        types, length = [each.dtype.name for each in inputs], max(each.size for each in inputs)
        step = tolerances.step([dtype, *types])
        found = sensitivity.measure(answers, named, right, step)["out"]
        self.right = right["out"]
        self.argument = Argument("out", self.right, self.right)
        self.argument = tolerances.allowed(self.argument, found, dtype, types, length)
        self.doubts = wrong_answers.against_tolerances(self.argument, found, length)

    def objection(self, actual):
        return difference(self.argument, np.atleast_1d(actual))


def tf32(values, rounds=False):
    return ((values.view(np.uint32) + (4096 if rounds else 0)) & 0xFFFFE000).view(F32)


def in_order(terms):
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize("draw", [normal, positive])
@pytest.mark.parametrize("depth", [16, 1024])
def test_a_tf32_product_passes_but_not_without_one_term(draw, depth):
    a, b = draw(384, depth), draw(depth, 384)
    checker = Checker(np.matmul, a, b)
    for rounds in (False, True):
        assert checker.objection(tf32(a, rounds) @ tf32(b, rounds)) is None
    assert checker.objection(a[:, ::-1] @ b[::-1]) is None
    assert checker.objection(a[:, 1:] @ b[1:])
    assert checker.objection((a @ b).astype("f2").astype(F32))
    assert checker.doubts == []


@pytest.mark.parametrize("draw", [normal, positive])
def test_tf32_attention_passes(draw):
    q, k, v = draw(512, 64), draw(512, 64), draw(512, 64)
    checker = Checker(lambda q, k, v: softmax(q @ k.T / 8) @ v, q, k, v)
    assert checker.objection(tf32(softmax(tf32(q) @ tf32(k).T / 8)) @ tf32(v)) is None
    assert checker.objection(softmax(q @ k[1:].T / 8) @ v[1:])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_attention_passes_but_not_without_a_block(dtype):
    def narrow(values):
        return values.astype(dtype).astype(F32)

    inputs = [normal(1024, 64, dtype=dtype) for _ in range(3)]
    name = np.dtype(dtype).name
    checker = Checker(lambda q, k, v: softmax(q @ k.T / 8) @ v, *inputs, dtype=name)
    q, k, v = map(narrow, inputs)
    assert checker.objection((narrow(softmax(q @ k.T / 8)) @ v).astype(dtype)) is None
    assert checker.objection((softmax(q @ k[16:].T / 8) @ v[16:]).astype(dtype))
    assert checker.doubts == []


def test_tf32_is_no_excuse_where_nothing_is_multiplied_and_summed():
    def normalized(xs, lost=0):
        return (xs - xs.mean(-1, keepdims=True)) / xs.std(-1, keepdims=True, ddof=lost)

    checker = Checker(normalized, xs := normal(64, 1024))
    assert checker.objection(normalized(xs)) is None
    assert checker.objection(normalized(xs, lost=1))


@pytest.mark.parametrize("mask", [-1e30, -1e9, -1e4])
@pytest.mark.parametrize("how", ["where", "added", "input"])
def test_a_mask_loosens_nothing(mask, how):
    hidden = RNG.random((64, 64)) < 0.9
    inputs = [normal(64, 32), normal(64, 32), *[(mask * hidden).astype(F32)] * (how == "input")]

    def masked(scores, given=None):
        if how == "where":
            return np.where(hidden, F32(mask), scores)
        return scores + (mask * hidden if given is None else given).astype(scores.dtype)

    checker = Checker(lambda q, k, *given: masked(q @ k.T, *given), *inputs)
    scores = inputs[0] @ inputs[1].T
    assert checker.objection(masked(scores)) is None
    assert checker.objection(np.where(hidden, masked(scores), 1.02 * scores))


def test_huge_values_do_not_excuse_their_small_neighbours():
    scale = np.tile(F32([1e12, 1]), 64)
    checker = Checker(lambda xs: xs * scale, xs := normal(128, 128))
    assert checker.objection(xs * scale) is None
    assert checker.objection(xs * (scale + F32([0, 1e-3] * 64)))


def test_each_column_of_a_product_is_held_to_its_own_scale():
    a, b = normal(512, 256), normal(256, 256) * np.exp(3 * normal(256))
    checker = Checker(np.matmul, a, b)
    assert checker.objection(tf32(a) @ tf32(b)) is None
    wrong = a @ b
    wrong[:, abs(b).sum(0).argmin()] = 0
    assert checker.objection(wrong)


def test_cancelling_against_a_constant_passes():
    def gelu(xs):
        inner = xs.dtype.type(math.sqrt(2 / math.pi)) * (xs + xs**3 * xs.dtype.type(0.044715))
        return xs / 2 * (1 + np.tanh(inner))

    xs = 3 * normal(4096)
    assert Checker(gelu, xs).objection(gelu(xs)) is None
    assert Checker(np.expm1, xs).objection(np.exp(xs) - 1) is None


def test_integer_inputs_may_cancel():
    codes, scale = RNG.integers(-8, 8, (256, 512), np.int8), positive(256, 1) + 1
    other = RNG.integers(-100, 100, (512, 256), np.int8)
    checker = Checker(lambda c, s, o: c * s @ o, codes, scale, other)
    assert checker.objection(codes * scale @ other.astype(F32)) is None
    assert checker.objection(codes[:, 1:] * scale @ other[1:].astype(F32))


@pytest.mark.parametrize("draw", [normal, positive])
def test_a_long_sum_passes_in_any_order_but_not_without_2000_terms(draw):
    checker = Checker(np.sum, xs := draw(2**22))
    for order in (xs, xs[::-1], xs.reshape(8, -1)):
        assert checker.objection(in_order(order).sum()) is None
    assert checker.objection(xs[2000:].sum())
    assert checker.doubts == []


def test_a_long_sum_of_squares_may_swallow_its_small_terms_and_says_so():
    def squares(xs):
        return (xs * xs).sum()

    xs = positive(2**22)
    assert Checker(squares, xs[: 2**20]).objection(in_order(xs[: 2**20] ** 2)) is None
    [doubt] = Checker(squares, xs).doubts
    assert "a sum that lacks 6," in doubt and doubt.code == "WeakCheck"


def test_float64_is_held_to_its_own_precision():
    a, b = normal(64, 512, dtype=float), normal(512, 64, dtype=float)
    checker = Checker(np.matmul, a, b, dtype="float64")
    assert checker.objection(a[:, ::-1] @ b[::-1]) is None
    assert checker.objection((a @ b).astype(F32).astype(float))


@pytest.mark.parametrize(
    ("right", "tolerance", "words"),
    [
        (normal(256), {"atol": 100.0}, "all zeros would pass"),
        (1000 + normal(256), {"rtol": 0.1}, "one constant would pass"),
        (np.linspace(1, 2, 256), {"atol": 0.01}, "shifted by one place would pass"),
        (normal(256) * np.repeat([1, 1e-6], 128), {"atol": 1e-3}, "with zeros in elements"),
        (np.zeros(256), {}, "is all zero"),
    ],
)
def test_a_wrong_answer_that_would_pass_is_warned_of(right, tolerance, words):
    [doubt] = wrong_answers.against_tolerances(Argument("out", right, right, **tolerance))
    assert words in doubt and doubt.code == "WeakCheck"


def test_infinities_and_nans_must_match():
    right = F32([np.inf, -np.inf, np.nan, 1])
    argument = Argument("out", right, right, rtol=0.1, atol=0.1)
    assert difference(argument, right.copy()) is None
    for place, value in [(0, 1e38), (1, np.inf), (2, 0), (3, np.nan), (3, np.inf)]:
        wrong = right.copy()
        wrong[place] = value
        assert difference(argument, wrong)
