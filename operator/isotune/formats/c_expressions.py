"""A constraint in C, with Python's meaning. Numbers are doubles, and an error is a NaN."""

import ast
import functools
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from isotune.schema.expressions import Expression, ExpressionError

FUNCTIONS = """\
#ifndef ISOTUNE_TABLE_FUNCTIONS
#define ISOTUNE_TABLE_FUNCTIONS
static inline int isotune_true(double a) { return a < 0 || a > 0; }
static inline int isotune_fits(double a) { return a > -9e18 && a < 9e18; }
static inline double isotune_not(double a) { return isnan(a) ? a : !isotune_true(a); }
static inline double isotune_and(double a, double b) { return isotune_true(a) ? b : a; }
static inline double isotune_or(double a, double b) { return isotune_true(a) || isnan(a) ? a : b; }
static inline double isotune_if(double test, double a, double b) {
    return isnan(test) ? test : isotune_true(test) ? a : b;
}
/* `signs` has the bits 1, 2 and 4 for less, equal and greater. */
static inline double isotune_compare(double a, double b, int signs) {
    return isnan(a) || isnan(b) ? NAN : (double)((signs & (a < b ? 1 : a > b ? 4 : 2)) != 0);
}
static inline double isotune_floor(double a) {
    double cut = isotune_fits(a) ? (double)(long long)a : a;
    return cut > a ? cut - 1 : cut;
}
static inline double isotune_ceil(double a) { return -isotune_floor(-a); }
static inline double isotune_abs(double a) { return a < 0 ? -a : a; }
static inline double isotune_min(double a, double b) { return a < b || isnan(a) ? a : b; }
static inline double isotune_max(double a, double b) { return a > b || isnan(a) ? a : b; }
static inline double isotune_div(double a, double b) { return isotune_true(b) ? a / b : NAN; }
static inline double isotune_floordiv(double a, double b) {
    return isotune_floor(isotune_div(a, b));
}
static inline double isotune_cdiv(double a, double b) { return -isotune_floordiv(-a, b); }
static inline double isotune_mod(double a, double b) { return a - b * isotune_floordiv(a, b); }
static inline double isotune_power(double a, double b) {
    double product = isnan(a) || !(isotune_abs(b) <= 2048) || isotune_floor(b) < b ? NAN : 1;
    for (int n = 0; !isnan(product) && n < isotune_abs(b); n++) product *= a;
    return b < 0 ? isotune_div(1, product) : product;
}
static inline double isotune_shift(double a, double b, int sign) {
    return b < 0 ? NAN : isotune_floor(a * isotune_power(2, sign * b));
}
static inline double isotune_bits(double a, double b, char which) {
    if (!(isotune_fits(a) && isotune_fits(b))) return NAN;
    long long x = (long long)a, y = (long long)b;
    return (double)(which == '&' ? x & y : which == '|' ? x | y : x ^ y);
}
#endif
"""

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "({} + {})",
    ast.Sub: "({} - {})",
    ast.Mult: "({} * {})",
    ast.Div: "isotune_div({}, {})",
    ast.FloorDiv: "isotune_floordiv({}, {})",
    ast.Mod: "isotune_mod({}, {})",
    ast.Pow: "isotune_power({}, {})",
    ast.LShift: "isotune_shift({}, {}, 1)",
    ast.RShift: "isotune_shift({}, {}, -1)",
    ast.BitAnd: "isotune_bits({}, {}, '&')",
    ast.BitOr: "isotune_bits({}, {}, '|')",
    ast.BitXor: "isotune_bits({}, {}, '^')",
    ast.USub: "(-{})",
    ast.UAdd: "{}",
    ast.Invert: "(-1 - {})",
    ast.Not: "isotune_not({})",
    ast.And: "isotune_and({}, {})",
    ast.Or: "isotune_or({}, {})",
}
_SIGNS = {ast.Lt: 1, ast.Eq: 2, ast.LtE: 3, ast.Gt: 4, ast.NotEq: 5, ast.GtE: 6}


class Code(NamedTuple):
    text: str
    is_string: bool = False


def literal(value: object) -> Code:
    """Every byte that could end a string, a line or a comment is escaped."""
    if not isinstance(value, str):
        return Code(f"({float(value)!r})")  # type: ignore[arg-type]
    plain = set(range(32, 127)) - set(b'"\\?*')
    return Code(
        '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in value.encode()) + '"', True
    )


def in_c(constraint: str, names: Mapping[str, Code]) -> str:
    """Raises `ExpressionError` for the little that has no form in C."""
    return f"isotune_true({_number(_code(Expression(constraint).tree, names))})"


def _code(node: ast.expr, names: Mapping[str, Code]) -> Code:
    def numbers(*nodes: ast.expr) -> list[str]:
        return [_number(_code(each, names)) for each in nodes]

    match node:
        case ast.Constant(value=value):
            return literal(value)
        case ast.Name(id=name):
            return names[name]
        case ast.UnaryOp(op=sign, operand=operand):
            return Code(_OPERATORS[type(sign)].format(*numbers(operand)))
        case ast.BinOp(op=ast.Pow(), right=ast.Constant(value=float())):
            return Code("pow({}, {})".format(*numbers(node.left, node.right)))
        case ast.BinOp(left=left, op=operator, right=right):
            return Code(_OPERATORS[type(operator)].format(*numbers(left, right)))
        case ast.BoolOp(op=joint, values=parts):
            return Code(functools.reduce(_OPERATORS[type(joint)].format, numbers(*parts)))
        case ast.IfExp(test=test, body=yes, orelse=no):
            return Code("isotune_if({}, {}, {})".format(*numbers(test, yes, no)))
        case ast.Call(func=ast.Name(id="min" | "max" as name), args=arguments):
            return Code(functools.reduce(f"isotune_{name}({{}}, {{}})".format, numbers(*arguments)))
        case ast.Call(func=ast.Name(id=name), args=arguments):
            prefix = "" if name in ("log2", "sqrt") else "isotune_"
            return Code(f"{prefix}{name}({', '.join(numbers(*arguments))})")
    assert isinstance(node, ast.Compare)
    pairs = zip(node.ops, itertools.pairwise([node.left, *node.comparators]), strict=True)
    links = [_link(operator, _code(left, names), right, names) for operator, (left, right) in pairs]
    return Code(functools.reduce(_OPERATORS[ast.And].format, links))


def _link(operator: ast.cmpop, left: Code, right: ast.expr, names: Mapping[str, Code]) -> str:
    if isinstance(right, ast.List | ast.Tuple | ast.Set):
        equal = [_link(ast.Eq(), left, each, names) for each in right.elts]
        among = functools.reduce(_OPERATORS[ast.Or].format, equal, "0.0")
        return among if isinstance(operator, ast.In) else f"isotune_not({among})"
    other, signs = _code(right, names), _SIGNS[type(operator)]
    if left.is_string != other.is_string:
        return {ast.Eq: "0.0", ast.NotEq: "1.0"}.get(type(operator), "NAN")
    if left.is_string:
        return f"isotune_compare(strcmp({left.text}, {other.text}), 0, {signs})"
    return f"isotune_compare({left.text}, {other.text}, {signs})"


def _number(code: Code) -> str:
    if code.is_string:
        raise ExpressionError("it does more with text than compare it")
    return code.text
