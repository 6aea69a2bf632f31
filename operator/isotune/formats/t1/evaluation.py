"""Evaluates the Python in a T1 file, lists and comprehensions included, without `eval`.

Arithmetic goes through the API's evaluator, which bounds numbers. Each step here, and each item
that a step gives, is paid from one budget for the whole file, which bounds time and memory.
"""

import ast
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from isotune.schema.expressions import COMPARISONS, FUNCTIONS, Expression, ExpressionError

Scope = Mapping[str, Any]

_STEPS = 1_000_000
_LONGEST = 65_536
_LARGEST_SUMMAND = 2**1024
_MODULES = ("math", "np", "numpy")
_BUILT_IN: dict[str, Callable[..., Any]] = {
    "all": all,
    "any": any,
    "bool": bool,
    "float": float,
    "int": int,
    "len": len,
    "list": list,
    "max": max,
    "min": min,
    "reversed": lambda items: items[::-1],
    "round": lambda number, digits=None: round(number, digits and max(digits, -400)),
    "set": lambda items: list(dict.fromkeys(items)),
    "sorted": sorted,
    "str": str,
    "sum": lambda items: sum(items),
    "tuple": list,
}


class Unbound(ExpressionError):
    """A name has no value here. It may be a parameter."""

    def __init__(self, name: str) -> None:
        super().__init__(f"uses {name}, which has no value; put text in quotes")
        self.name = name


def parse(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise ExpressionError(f"is over {_LONGEST:,} characters long; shorten it")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.replace("\n", " ").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ExpressionError(f"{text!r:.80} is not a Python expression; correct it") from None


def function_name(call: ast.Call) -> str | None:
    """`ceil` for both ceil(x) and math.ceil(x)."""
    match call:
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            return name
        case ast.Call(func=ast.Attribute(ast.Name(id=module), name), keywords=[]):
            return name if module in _MODULES else None
    return None


@cache
def _formula(text: str) -> Expression:
    return Expression(text)


@cache
def _operation(op: ast.operator) -> Expression:
    """The parser has one node for each operator, so the cache stays small."""
    return Expression(ast.unparse(ast.BinOp(ast.Name("a"), op, ast.Name("b"))))


class Evaluator:
    def __init__(self) -> None:
        self._steps = _STEPS

    def spend(self, steps: int) -> None:
        self._steps -= max(steps, 1)
        if self._steps < 0:
            raise ExpressionError(f"takes the file over {_STEPS:,} steps; make its lists shorter")

    def value(self, node: ast.expr, scope: Scope) -> Any:
        try:
            found = self._value(node, scope)
            self._pay_for(found)
        except ExpressionError:
            raise
        except RecursionError:
            raise ExpressionError("is nested too deeply; simplify it") from None
        except (TypeError, ValueError, IndexError, OverflowError) as error:
            raise ExpressionError(f"can't be evaluated ({error!s:.100}); correct it") from None
        return found

    def loops(self, generators: list[ast.comprehension], scope: Scope) -> Iterator[Scope]:
        """The scope of each turn of a comprehension."""
        if not generators:
            yield scope
            return
        first, *rest = generators
        for item in self.value(first.iter, scope):
            inner = {**scope, **_bind(first.target, item)}
            self.spend(len(inner) // 16)
            if all(self.value(test, inner) for test in first.ifs):
                yield from self.loops(rest, inner)

    def _pay_for(self, value: object) -> None:
        self.spend(len(value) if isinstance(value, str) else 1)
        if isinstance(value, list):
            for item in value:
                self._pay_for(item)
        elif isinstance(value, int) and abs(value) > _LARGEST_SUMMAND:
            raise OverflowError("too large a number")

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Constant(value=bool() | int() | float() | str() as constant):
                return constant
            case ast.Name(id=name) if name in scope:
                return scope[name]
            case ast.Name(id="true" | "false" as name):
                return name == "true"
            case ast.Name(id=name):
                raise Unbound(name)
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return self._items(items, scope)
            case ast.ListComp() | ast.GeneratorExp():
                return [self.value(node.elt, turn) for turn in self.loops(node.generators, scope)]
            case ast.Subscript(value=items, slice=ast.Slice(lower, upper, step)):
                ends = [end and self.value(end, scope) for end in (lower, upper, step)]
                return self.value(items, scope)[slice(*ends)]
            case ast.Subscript(value=items, slice=index):
                return self.value(items, scope)[self.value(index, scope)]
            case ast.BinOp(left, op, right):
                return self._binary(self.value(left, scope), op, self.value(right, scope))
            case ast.UnaryOp(op, operand):
                formula = _formula(ast.unparse(ast.UnaryOp(op, ast.Name("a"))))
                return formula.evaluate({"a": self.value(operand, scope)})
            case ast.BoolOp(op, parts):
                for part in parts:
                    if bool(found := self.value(part, scope)) is isinstance(op, ast.Or):
                        break
                return found
            case ast.IfExp(test, yes, no):
                return self.value(yes if self.value(test, scope) else no, scope)
            case ast.Compare():
                return self._compare(node, scope)
            case ast.Call(args=arguments) if function := function_name(node):
                return self._call(function, arguments, scope)
        raise _refusal(ast.unparse(node))

    def _items(self, nodes: list[ast.expr], scope: Scope) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.value(node.value, scope)
            else:
                items.append(self.value(node, scope))
        return items

    def _binary(self, left: Any, op: ast.operator, right: Any) -> Any:
        match left, op, right:
            case (list(), ast.Add(), list()) | (str(), ast.Add(), str()):
                return left + right
            case (list(items), ast.Mult(), int(times)) | (int(times), ast.Mult(), list(items)):
                self.spend(len(items) * times)
                return items * times
        return _operation(op).evaluate({"a": left, "b": right})

    def _compare(self, node: ast.Compare, scope: Scope) -> bool:
        left = self.value(node.left, scope)
        for op, other in zip(node.ops, node.comparators, strict=True):
            right = self.value(other, scope)
            if isinstance(op, ast.In | ast.NotIn):
                holds = (left in right) == isinstance(op, ast.In)
            elif type(op) in COMPARISONS:
                holds = COMPARISONS[type(op)](left, right)
            else:
                raise _refusal(ast.unparse(node))
            if not holds:
                return False
            left = right
        return True

    def _call(self, name: str, nodes: list[ast.expr], scope: Scope) -> Any:
        if name not in (*_BUILT_IN, *FUNCTIONS, "range", "arange", "pow"):
            raise _refusal(name)
        arguments = self._items(nodes, scope)
        if name in _BUILT_IN:
            return _BUILT_IN[name](*arguments)
        if name in ("range", "arange"):
            numbers = range(*arguments)
            self.spend(len(numbers[: _STEPS + 1]))
            return list(numbers)
        named = dict(zip("ab", arguments, strict=False))
        if len(arguments) > len(named):
            raise TypeError(f"too many arguments for {name}")
        return _formula("a ** b" if name == "pow" else f"{name}({', '.join(named)})").evaluate(
            named
        )


def _bind(target: ast.expr, item: Any) -> dict[str, Any]:
    match target:
        case ast.Name(id=name):
            return {name: item}
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            pairs = zip(parts, item, strict=True)
            return {k: v for part, each in pairs for k, v in _bind(part, each).items()}
    raise _refusal(ast.unparse(target))


def _refusal(what: str) -> ExpressionError:
    return ExpressionError(
        f"uses {what!r:.60}, which is not evaluated; keep to numbers, text, lists, comprehensions, "
        "arithmetic, and functions such as range, min and max"
    )
