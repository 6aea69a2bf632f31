"""Python-style expressions over parameters, which are safe to run in the operator.

Nothing reaches `eval`. There are no loops, text can only be compared, and both the expression and
its integers have a greatest size, so time and memory are bounded.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Scalar = bool | int | float | str

_Step = Callable[[Mapping[str, Any]], Any]

_LONGEST = 4096
_DEEPEST = 100
_BITS = 1024


class ExpressionError(ValueError):
    """An expression or a template is wrong. The message says what to do."""


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and exponent >= 0:
        if (base.bit_length() - 1) * exponent > _BITS:
            raise OverflowError
        return base**exponent
    # Unlike **, this refuses to give a complex number.
    return math.pow(base, exponent)


def _shift_left(value: Any, places: Any) -> Any:
    if places > _BITS:
        raise OverflowError
    return value << places


# Each with its least and greatest number of arguments.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int, float]] = {
    "cdiv": (lambda a, b: int(-(-a // b)), 2, 2),
    "min": (min, 2, math.inf),
    "max": (max, 2, math.inf),
    "abs": (abs, 1, 1),
    "ceil": (math.ceil, 1, 1),
    "floor": (math.floor, 1, 1),
    "log2": (math.log2, 1, 1),
    "sqrt": (math.sqrt, 1, 1),
}
_ARITHMETIC: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: _shift_left,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: lambda value: -1 ^ value,
}
COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_MEMBERSHIP: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.In: lambda value, among: value in among,
    ast.NotIn: lambda value, among: value not in among,
}
_ALLOWED = (
    "numbers, quoted text, names, arithmetic, comparisons, in [...], and, or, not, "
    f"A if TEST else B, and {', '.join(FUNCTIONS)}"
)


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = _parse(text)
        names: set[str] = set()
        try:
            self._run = _compile(self.tree, names, 0)
        except ExpressionError as error:
            raise ExpressionError(f"{_quoted(text)} {error}") from None
        self.names = frozenset(names)

    def evaluate(self, values: Mapping[str, Any]) -> Scalar:
        try:
            result: Scalar = self._run(values)
        except KeyError as error:
            known = ", ".join(values) or "none"
            problem = f"uses {error.args[0]}, which has no value; the names here are: {known}"
        except ZeroDivisionError:
            problem = f"divides by zero{self._where(values)}; rule that case out first"
        except OverflowError:
            problem = f"gives too large a number{self._where(values)}; use smaller ones"
        except TypeError:
            problem = (
                f"mixes kinds of value{self._where(values)}; text can only be compared with text, "
                "and bit operations need integers"
            )
        except ValueError:
            problem = f"is undefined{self._where(values)}; keep roots, logs and shifts in range"
        else:
            return result
        raise ExpressionError(f"{_quoted(self.text)} {problem}")

    def _where(self, values: Mapping[str, Any]) -> str:
        shown = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names & set(values)))
        return f" where {shown}" if shown else ""

    def __reduce__(self) -> tuple[type["Expression"], tuple[str]]:
        return Expression, (self.text,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"


def all_hold(constraints: Iterable[Expression], values: Mapping[str, Any]) -> bool:
    """One that can't be worked out does not."""
    try:
        return all(each.evaluate(values) for each in constraints)
    except ExpressionError:
        return False


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _parse(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise ExpressionError(f"{_quoted(text)} is over {_LONGEST} characters long; shorten it")
    try:
        with warnings.catch_warnings(action="ignore"):
            # A YAML block may spread one expression over several lines.
            return ast.parse(text.replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        advice = "write it as in Python, with ==, and, or, not"
        raise ExpressionError(f"{_quoted(text)} is not an expression; {advice}") from None


def _compile(node: ast.expr, names: set[str], depth: int) -> _Step:
    if depth > _DEEPEST:
        raise ExpressionError(f"nests more than {_DEEPEST} operations; split it up")

    def below(child: ast.expr) -> _Step:
        return _compile(child, names, depth + 1)

    match node:
        case ast.Constant(value=bool() | int() | float() | str() as value):
            if not _is_bounded(value):
                raise ExpressionError("holds too large a number; use a smaller one")
            return lambda _: value
        case ast.Name(id=name):
            names.add(name)
            return operator.itemgetter(name)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            inner = below(operand)
            return lambda values: not inner(values)
        case ast.UnaryOp(op=sign, operand=operand):
            return _calculation(_ARITHMETIC[type(sign)], [below(operand)])
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
            return _calculation(_ARITHMETIC[type(op)], [below(left), below(right)])
        case ast.BoolOp(op=joint, values=parts):
            return _short_circuit(isinstance(joint, ast.Or), [below(part) for part in parts])
        case ast.IfExp():
            test, yes, no = below(node.test), below(node.body), below(node.orelse)
            return lambda values: yes(values) if test(values) else no(values)
        case ast.Compare():
            return _comparison(node, below)
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            function, least, most = FUNCTIONS[name]
            if not least <= len(arguments) <= most:
                wanted = f"{least}" if least == most else f"{least} or more"
                raise ExpressionError(f"gives {name} {len(arguments)} arguments; give {wanted}")
            return _calculation(function, [below(argument) for argument in arguments])
    raise ExpressionError(f"uses what an expression may not; keep to {_ALLOWED}")


def _is_bounded(value: Scalar) -> bool:
    if isinstance(value, int):
        return value.bit_length() <= _BITS
    return isinstance(value, str) or math.isfinite(value)


def _calculation(function: Callable[..., Any], steps: list[_Step]) -> _Step:
    def run(values: Mapping[str, Any]) -> Any:
        operands = [step(values) for step in steps]
        for operand in operands:
            # Python would repeat or format text, at any cost in memory.
            if not isinstance(operand, int | float):
                raise TypeError
        result = function(*operands)
        if not _is_bounded(result):
            raise OverflowError
        return result

    return run


def _short_circuit(stop_at: bool, steps: list[_Step]) -> _Step:
    def run(values: Mapping[str, Any]) -> Any:
        for step in steps:
            if bool(result := step(values)) is stop_at:
                break
        return result

    return run


def _comparison(node: ast.Compare, below: Callable[[ast.expr], _Step]) -> _Step:
    first = below(node.left)
    links: list[tuple[Callable[[Any, Any], Any], _Step]] = []
    for op, right in zip(node.ops, node.comparators, strict=True):
        if type(op) in COMPARISONS:
            links.append((COMPARISONS[type(op)], below(right)))
        elif type(op) in _MEMBERSHIP and isinstance(right, ast.List | ast.Tuple | ast.Set):
            links.append((_MEMBERSHIP[type(op)], _listing([below(each) for each in right.elts])))
        else:
            raise ExpressionError("has a comparison that isn't allowed; use ==, != or in [A, B]")

    def run(values: Mapping[str, Any]) -> bool:
        left = first(values)
        for holds, step in links:
            right = step(values)
            if not holds(left, right):
                return False
            left = right
        return True

    return run


def _listing(steps: list[_Step]) -> _Step:
    return lambda values: [step(values) for step in steps]


_PIECE = re.compile(r"\{\{|\}\}|\{([A-Za-z_][A-Za-z0-9_]*)\}|\{")


def template_names(template: str) -> frozenset[str]:
    """The names that `template` holds in braces."""
    pieces = list(_PIECE.finditer(template))
    if any(piece[0] == "{" for piece in pieces):
        advice = "write {NAME} for a value, and {{ for a brace"
        raise ExpressionError(f"{_quoted(template)} has a {{ that opens no name; {advice}")
    return frozenset(piece[1] for piece in pieces if piece[1])


def as_template(text: str) -> str:
    """What `fill_in` makes `text` of."""
    return text.replace("{", "{{").replace("}", "}}")


def fill_in(template: str, values: Mapping[str, Any]) -> str:
    """`template` with each {NAME} replaced. Booleans are spelled as in YAML and C++."""
    if unknown := sorted(template_names(template) - set(values)):
        raise ExpressionError(
            f"{_quoted(template)} uses {unknown[0]}, which has no value; write {{{{ for a brace, "
            f"or use one of: {', '.join(values) or 'none'}"
        )

    def text(piece: re.Match[str]) -> str:
        value = values[piece[1]] if piece[1] else piece[0][0]
        return str(value).lower() if isinstance(value, bool) else str(value)

    return _PIECE.sub(text, template)
