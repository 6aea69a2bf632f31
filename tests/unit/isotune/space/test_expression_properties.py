"""Random expressions: the evaluator against Python, and the sieve against the evaluator."""

import ast
import contextlib
import itertools
import math

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from isotune.schema.expressions import Expression, ExpressionError
from isotune.space.vectorized_eval import sift

SEEDED = settings(
    max_examples=400,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
NUMBERS = [0, 1, 2, 3, -1, -7, 64, 2**31, 2**53 + 1, 0.1, 0.5, -2.5, 1e-9, True, False]
TEXTS = ["x", "y", ""]
PYTHON = {
    "cdiv": lambda a, b: int(-(-a // b)),
    **{
        each.__name__: each for each in (min, max, abs, math.ceil, math.floor, math.log2, math.sqrt)
    },
}


def compound(part):
    def of(form, *kinds):
        choices = [st.sampled_from(each.split(",")) if each else part for each in kinds]
        return st.tuples(*choices).map(lambda pieces: form.format(*pieces))

    compare = "==,!=,<,<=,>,>="
    return st.one_of(
        of("({} {} {})", "", "+,-,*,/,//,%,>>,&,|,^,and,or", ""),
        # Small on the right, so that Python itself can afford the answer.
        of("({} {} {})", "", "**,<<", "0,1,2,5,-1,0.5,b"),
        of("({} {})", "-,+,~,not", ""),
        of("({} {} {})", "", compare, ""),
        of("({} {} {} {} {})", "", compare, "", compare, ""),
        of("({} {} [{}, {}])", "", "in,not in", "", ""),
        of("({} if {} else {})", "", "", ""),
        of("{}({}, {})", "cdiv,min,max", "", ""),
        of("{}({})", "abs,ceil,floor,log2,sqrt", ""),
    )


def expressions(*leaves):
    names = st.sampled_from("ab")
    constants = st.sampled_from(leaves).map(lambda each: f"({each})")
    return compound(st.recursive(names | constants, compound, max_leaves=4))


def is_out_of_bounds(text, values):
    """Whether Python meets, on the way, a number that the evaluator is meant to refuse."""
    for node in ast.walk(ast.parse(text, mode="eval")):
        with contextlib.suppress(Exception):
            found = eval(ast.unparse(node), PYTHON | values) if isinstance(node, ast.expr) else 0
            if isinstance(found, complex) or not abs(found) < 2**1024:
                return True
    return False


@SEEDED
@given(expressions(*NUMBERS), st.sampled_from(NUMBERS), st.integers(-3, 6))
def test_the_evaluator_gives_pythons_answer_or_shares_its_error(text, a, b):
    values = {"a": a, "b": b}
    try:
        wanted = eval(text, PYTHON | values)
    except (ArithmeticError, TypeError, ValueError):
        wanted = None
    try:
        found = Expression(text).evaluate(values)
    except ExpressionError:
        assert wanted is None or is_out_of_bounds(text, values)
    else:
        assert (found, type(found)) == (wanted, type(wanted))


CASES = list(itertools.product([-7, -1, 0, 1, 2, 3, 64, 2**31, 0.1, -2.5], range(-2, 4), ["x", 2]))


@SEEDED
@given(expressions(*NUMBERS, *map(repr, TEXTS), "m", "m"))
def test_the_sieve_agrees_with_the_evaluator_wherever_that_has_an_answer(text):
    expression = Expression(text)
    a, b, m = zip(*CASES, strict=True)
    columns = {"a": np.array(a, float), "b": np.array(b, float), "m": np.array(m, object)}
    for case, truth in zip(CASES, sift(expression, columns, len(CASES)), strict=True):
        if np.isnan(truth):
            continue
        try:
            assert truth == bool(expression.evaluate(dict(zip("abm", case, strict=True)))), case
        except ExpressionError as error:
            # The sieve has only floats, so it lets a whole one stand for an integer.
            assert "mixes kinds" in str(error), case
            assert any(sign in text for sign in ("&", "|", "^", "~", "<<", ">>")), case


@SEEDED
@given(st.text("ab01.,'\"()[]{}+-*/%<>=!~&|^ \n\\#:@_einotrf", max_size=12) | st.text(max_size=8))
def test_any_text_gives_a_value_or_advice(text):
    try:
        assert isinstance(Expression(text).evaluate({"a": 3, "b": "x"}), int | float | str)
    except ExpressionError as error:
        assert "; " in str(error)
