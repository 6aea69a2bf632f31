import itertools
import pickle

import numpy as np
import pytest

from isotune.schema.expressions import Expression, ExpressionError, fill_in, template_names
from isotune.space.vectorized_eval import sift

VALUES = {"a": 7, "b": 2, "x": 0.5, "on": True, "mode": "fast"}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("cdiv(a, b)", 4),
        ("a / b", 3.5),
        ("-a // b + a % b", -3),
        ("b ** 10 + (1 << b) + (a & 3)", 1031),
        ("b ** -1", 0.5),
        ("min(a, b, 3) + max(a, b) + abs(-1)", 10),
        ("ceil(x) + floor(x)", 1),
        ("log2(8) + sqrt(4)", 5.0),
        ("1 < b < a <= 6", False),
        ("mode in ['fast', 'slow'] and b not in (1, 3)", True),
        ("'yes' if on else 'no'", "yes"),
        ("b == 2 or 1 / 0", True),
        ("not on and 1 / 0", False),
        ("  a +\n b\n", 9),
    ],
)
def test_means_what_it_does_in_python(text, wanted):
    found = Expression(text).evaluate(VALUES)
    assert (found, type(found)) == (wanted, type(wanted))


@pytest.mark.parametrize(
    "text",
    [
        *("", "a +", "a = 1", "a && b", "a\0", "a.real", "mode[0]", "open('x')", "None", "1j"),
        *("[1] * 9", "[i for i in (1,)]", "lambda: 1", "f'{a}'", "(c := 1)", "a is b", "a in b"),
        *("min(a)", "min(*a, b)", "max(a, b, key=b)", "1e999", "9" * 400, "a" * 5000),
        *("-" * 4000 + "1", "(" * 2000 + "1" + ")" * 2000, "1" + "+1" * 2000),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_refuses_all_else_with_a_remedy(text):
    with pytest.raises(ExpressionError, match="; "):
        Expression(text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("9 ** 9 ** 9", "too large"),
        ("1 << 10 ** 12", "too large"),
        ("2 ** 1000 * 2 ** 1000", "too large"),
        ("1e308 * 10", "too large"),
        ("mode * 10 ** 12", "mixes kinds"),
        ("'%999999999d' % a", "mixes kinds"),
        ("mode < 1", "mixes kinds"),
        ("a % (b - 2)", "divides by zero where a=7, b=2"),
        ("(-a) ** x", "undefined"),
        ("log2(0)", "undefined"),
        ("c", "uses c, which has no value"),
    ],
)
def test_says_why_it_cannot_be_evaluated(text, problem):
    with pytest.raises(ExpressionError, match=problem):
        Expression(text).evaluate(VALUES)


def test_knows_its_names_and_survives_pickling():
    expression = pickle.loads(pickle.dumps(Expression("max(a, min) if on else b")))
    assert expression.names == {"a", "min", "on", "b"}
    assert expression.evaluate(VALUES | {"min": 9}) == 9


def test_fills_in_templates():
    template = "k<{a},{on}> {{b}} {{{mode}}}"
    assert template_names(template) == {"a", "on", "mode"}
    assert fill_in(template, VALUES) == "k<7,true> {b} {fast}"


@pytest.mark.parametrize("template", ["{a", "{}", "{a.real}", "{a:>999}", "{c}"])
def test_refuses_a_wrong_template(template):
    with pytest.raises(ExpressionError, match="for a brace"):
        fill_in(template, VALUES)


@pytest.mark.parametrize(
    "text",
    [
        *("a % b == 1", "a // b < -1", "a / b > 0.5", "cdiv(a, b) == 2", "a ** b > 8"),
        *("a & b", "a | b == 3", "a ^ b > 2", "~a == b", "a << b == 8", "a >> b == -1"),
        *("b and a % b", "not b or a / b < 1", "(a or b) == 3", "a if b else 1 / a", "-2 < a < b"),
        *("log2(a) == b", "sqrt(a) < b", "min(a, 1 / b) > 0", "ceil(a / 3) > floor(abs(b / 2))"),
        *("a in [1, b]", "a not in (1 / b, 2)", "(1 / a) ** 0 == 1", "a * 2 ** 60 + b > a * 2**60"),
        *("m == 'x' or a > b", "m in ['x', a]", "a > 0 and m < 'y'", "a > 0 and m * 2", "m != a"),
    ],
)
def test_the_sieve_never_disagrees_with_the_evaluator(text):
    expression = Expression(text)
    cases = list(itertools.product(range(-4, 9), range(-3, 5), ["x", "y", 2]))
    a, b, m = zip(*cases, strict=True)
    columns = {"a": np.array(a, float), "b": np.array(b, float), "m": np.array(m, object)}
    truths = sift(expression, columns, len(cases))
    for case, truth in zip(cases, truths, strict=True):
        if not np.isnan(truth):
            assert truth == bool(expression.evaluate(dict(zip("abm", case, strict=True)))), case
    assert np.isnan(truths).all() == ("60" in text)
