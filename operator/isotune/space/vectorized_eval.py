"""An expression over many points at once, which is what makes a tight space affordable.

It works in floats, and gives NaN wherever those might differ from Python's own answer: errors,
long integers, text out of place. The caller puts such points to `Expression.evaluate`.
"""

import ast
import functools
from collections.abc import Callable, Mapping

import numpy as np

from isotune.schema.expressions import COMPARISONS, Expression
from isotune.space.axis import EXACT, Array


def _on_bits(function: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda a, b: np.where(
        _are_whole(a, b), function(a.astype(np.int64), b.astype(np.int64)), np.nan
    )


def _are_whole(a: Array, b: Array) -> Array:
    found: Array = (a == np.floor(a)) & (b == np.floor(b))
    return found


def _power(a: Array, b: Array) -> Array:
    # NumPy's power may be off in the last place, and makes 1 of NaN ** 0.
    power: Array = np.power(a, b) + 0 * (a + b)
    return np.where(_are_whole(a, b) & (b >= 0), np.round(power), power)


def _shift(a: Array, places: Array, sign: int) -> Array:
    shifted = np.floor(np.ldexp(a, sign * np.clip(places, 0, 64).astype(np.int32)))
    return np.where(_are_whole(a, places) & (places >= 0), shifted, np.nan)


_OPERATIONS: dict[object, Callable[..., Array]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: _power,
    ast.LShift: lambda a, b: _shift(a, b, 1),
    ast.RShift: lambda a, b: _shift(a, b, -1),
    ast.BitAnd: _on_bits(np.bitwise_and),
    ast.BitOr: _on_bits(np.bitwise_or),
    ast.BitXor: _on_bits(np.bitwise_xor),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: lambda a: np.where(_are_whole(a, a), -1 - a, np.nan),
    ast.Not: lambda a: _choose(a, 0.0, 1.0),
    "cdiv": lambda a, b: -(-a // b),
    "min": lambda *each: functools.reduce(np.minimum, each),
    "max": lambda *each: functools.reduce(np.maximum, each),
    "abs": np.abs,
    "ceil": np.ceil,
    "floor": np.floor,
    "log2": np.log2,
    "sqrt": np.sqrt,
}


def sift(expression: Expression, columns: Mapping[str, Array], count: int) -> Array:
    """For each of `count` points: 1 if the expression holds, 0 if not, NaN if this can't tell."""
    with np.errstate(all="ignore"):
        truth = _choose(evaluate(expression.tree, columns), 1.0, 0.0)
    return np.broadcast_to(truth, count).copy()


def evaluate(node: ast.expr, columns: Mapping[str, Array]) -> Array:
    return _numbers(_value(node, columns))


def _choose(test: Array, yes: Array | float, no: Array | float) -> Array:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


def _numbers(values: Array) -> Array:
    if values.dtype == object:
        return np.array(np.nan)
    return np.where(np.abs(values) < EXACT, values, np.nan)


def _value(node: ast.expr, columns: Mapping[str, Array]) -> Array:
    def number(child: ast.expr) -> Array:
        return evaluate(child, columns)

    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < EXACT:
            return np.array(float(value))
        case ast.Constant(value=other):
            return np.array(other, dtype=object)
        case ast.Name(id=name):
            return columns[name]
        case ast.UnaryOp():
            return _OPERATIONS[type(node.op)](number(node.operand))
        case ast.BinOp():
            return _OPERATIONS[type(node.op)](number(node.left), number(node.right))
        case ast.Call(func=ast.Name(id=name)):
            return _OPERATIONS[name](*map(number, node.args))
        case ast.IfExp():
            return _choose(number(node.test), number(node.body), number(node.orelse))
        case ast.BoolOp():
            result, stops_if_true = number(node.values[0]), isinstance(node.op, ast.Or)
            for part in map(number, node.values[1:]):
                result = _choose(result, *((result, part) if stops_if_true else (part, result)))
            return result
        case ast.Compare():
            result = np.array(1.0)
            lefts = [node.left, *node.comparators]
            for left, op, right in zip(lefts, node.ops, node.comparators, strict=False):
                result = _choose(result, _link(_value(left, columns), op, right, columns), 0.0)
            return result
    return np.array(np.nan)


def _link(left: Array, op: ast.cmpop, right: ast.expr, columns: Mapping[str, Array]) -> Array:
    if not isinstance(right, ast.List | ast.Tuple | ast.Set):
        return _compare(left, type(op), _value(right, columns))
    found = 0 * _compare(left, ast.Eq, left)
    for each in right.elts:
        found = np.maximum(found, _compare(left, ast.Eq, _value(each, columns)))
    return found if isinstance(op, ast.In) else 1 - found


def _compare(left: Array, op: type[ast.cmpop], right: Array) -> Array:
    # Equality is the one thing that objects of any kind can be asked.
    left, right = (
        side if side.dtype == object and op in (ast.Eq, ast.NotEq) else _numbers(side)
        for side in (left, right)
    )
    result: Array = np.asarray(COMPARISONS[op](left, right), dtype=float)
    for side in (left, right):
        if side.dtype != object:
            result = result + 0 * side
    return result
