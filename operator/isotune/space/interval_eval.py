"""An expression over boxes of points, by interval arithmetic, to rule out whole boxes at once.

Each answer holds every value that the expression can take in its box, and may hold more.
"""

import ast
import functools
import itertools
from collections.abc import Callable, Mapping

import numpy as np

from isotune.schema.expressions import Expression
from isotune.space.axis import EXACT, Array
from isotune.space.vectorized_eval import evaluate

Interval = tuple[Array, Array]
_ANYTHING: Interval = np.array(-np.inf), np.array(np.inf)
_FALSE: Interval = np.array(0.0), np.array(0.0)
_ROUNDING = 1e-12


def may_hold(
    expression: Expression, settled: Mapping[str, Array], ranges: Mapping[str, Interval]
) -> Array:
    """For each box. A parameter that is `settled` has one value in each."""
    with np.errstate(all="ignore"):
        return _may_be_true(_interval(expression.tree, settled, ranges))


def _may_be_true(a: Interval) -> Array:
    found: Array = (a[0] != 0) | (a[1] != 0)
    return found


def _may_be_false(a: Interval) -> Array:
    return (a[0] <= 0) & (a[1] >= 0)


def _corners(function: Callable[..., Array], *operands: Interval) -> Interval:
    """For a function that is monotonic in each operand while the others stay."""
    values = [function(*corner) for corner in itertools.product(*operands)]
    return functools.reduce(np.minimum, values), functools.reduce(np.maximum, values)


def _only(where: Array, a: Interval, otherwise: Interval = _ANYTHING) -> Interval:
    return np.where(where, a[0], otherwise[0]), np.where(where, a[1], otherwise[1])


def _widened(a: Interval, beyond: float = 0.0) -> Interval:
    """By what floats may have rounded away. What is NaN may be anything."""
    low, high = (np.abs(end) * (np.abs(end) >= beyond) * _ROUNDING for end in a)
    return np.fmax(a[0] - low, -np.inf), np.fmin(a[1] + high, np.inf)


def _quotient(a: Interval, b: Interval) -> Interval:
    return _widened(_only(~_may_be_false(b), _corners(np.divide, a, b)))


def _remainder(a: Interval, b: Interval) -> Interval:
    (first, low), (last, high) = np.divmod(a[0], b[0]), np.divmod(a[1], b[0])
    never_wraps = (first == last) & ((b[0] == b[1]) | (first == 0)) & (np.abs(first) < 2**40)
    return _only(b[0] > 0, _only(never_wraps, (low, high), (np.array(0.0), b[1])))


def _either(test: Interval, yes: Interval, no: Interval) -> Interval:
    both = np.minimum(yes[0], no[0]), np.maximum(yes[1], no[1])
    return _only(_may_be_true(test), _only(_may_be_false(test), both, yes), no)


def _truth(must: Array, may: Array) -> Interval:
    return np.asarray(must, float), np.asarray(may, float)


def _equal(a: Interval, b: Interval) -> Interval:
    return _truth((a[0] == b[1]) & (a[1] == b[0]), (a[0] <= b[1]) & (b[0] <= a[1]))


def _negated(a: Interval) -> Interval:
    return _truth(~_may_be_true(a), _may_be_false(a))


_OPERATIONS: dict[object, Callable[..., Interval]] = {
    ast.Add: lambda a, b: (a[0] + b[0], a[1] + b[1]),
    ast.Sub: lambda a, b: (a[0] - b[1], a[1] - b[0]),
    ast.Mult: functools.partial(_corners, np.multiply),
    ast.Div: _quotient,
    ast.FloorDiv: lambda a, b: _corners(np.floor, _quotient(a, b)),
    ast.Mod: _remainder,
    ast.Pow: lambda a, b: _widened(_only(a[0] > 0, _corners(np.power, a, b))),
    ast.LShift: lambda a, b: _widened(_corners(lambda x, y: x * np.exp2(y), a, b)),
    ast.USub: lambda a: (-a[1], -a[0]),
    ast.Not: _negated,
    ast.Eq: _equal,
    ast.NotEq: lambda a, b: _negated(_equal(a, b)),
    ast.Lt: lambda a, b: _truth(a[1] < b[0], a[0] < b[1]),
    ast.LtE: lambda a, b: _truth(a[1] <= b[0], a[0] <= b[1]),
    ast.Gt: lambda a, b: _truth(a[0] > b[1], a[1] > b[0]),
    ast.GtE: lambda a, b: _truth(a[0] >= b[1], a[1] >= b[0]),
    "cdiv": lambda a, b: _corners(np.ceil, _quotient(a, b)),
    "min": lambda *each: functools.reduce(functools.partial(_corners, np.minimum), each),
    "max": lambda *each: functools.reduce(functools.partial(_corners, np.maximum), each),
    "abs": lambda a: (np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])),
    "ceil": functools.partial(_corners, np.ceil),
    "floor": functools.partial(_corners, np.floor),
    "log2": lambda a: _widened(_corners(np.log2, a)),
    "sqrt": functools.partial(_corners, np.sqrt),
}


def _interval(
    node: ast.expr, settled: Mapping[str, Array], ranges: Mapping[str, Interval]
) -> Interval:
    def of(child: ast.expr) -> Interval:
        return _interval(child, settled, ranges)

    def apply(key: object, *operands: ast.expr) -> Interval:
        known = _OPERATIONS.get(key)
        return _widened(known(*map(of, operands)), EXACT) if known else _ANYTHING

    def link(left: ast.expr, op: ast.cmpop, right: ast.expr) -> Interval:
        if isinstance(op, ast.In) and isinstance(right, ast.List | ast.Tuple | ast.Set):
            return functools.reduce(_or, (apply(ast.Eq, left, e) for e in right.elts), _FALSE)
        return apply(type(op), left, right)

    if not _names(node) & ranges.keys() and not np.isnan(exact := evaluate(node, settled)).any():
        return exact, exact
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e300:
            return _widened((np.array(float(value)), np.array(float(value))))
        case ast.Name(id=name) if name in ranges:
            return _widened(ranges[name], EXACT)
        case ast.UnaryOp():
            return apply(type(node.op), node.operand)
        case ast.BinOp():
            return apply(type(node.op), node.left, node.right)
        case ast.Call(func=ast.Name(id=name)):
            return apply(name, *node.args)
        case ast.IfExp():
            return _either(of(node.test), of(node.body), of(node.orelse))
        case ast.BoolOp():
            return functools.reduce(
                _or if isinstance(node.op, ast.Or) else _and, map(of, node.values)
            )
        case ast.Compare():
            lefts = [node.left, *node.comparators]
            return functools.reduce(_and, map(link, lefts, node.ops, node.comparators))
    return _ANYTHING


@functools.lru_cache(4096)
def _names(node: ast.expr) -> frozenset[str]:
    return frozenset(each.id for each in ast.walk(node) if isinstance(each, ast.Name))


def _and(a: Interval, b: Interval) -> Interval:
    return _either(a, b, _FALSE)


def _or(a: Interval, b: Interval) -> Interval:
    return _either(a, a, b)
