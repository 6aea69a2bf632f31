"""Rewrites a T1 expression over parameters as one that a manifest may hold, which has no loops."""

import ast
import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

from isotune.formats.t1.evaluation import Evaluator, Scope, Unbound, function_name, parse
from isotune.formats.t1.problem import T1Error
from isotune.schema.expressions import Expression, ExpressionError, Scalar


class Rewriter:
    def __init__(
        self, evaluator: Evaluator, values: Mapping[str, Sequence[Scalar]], constants: Scope
    ) -> None:
        self._evaluator = evaluator
        self._values = values
        self._constants = constants

    def rewrite(self, given: Scalar, field: str) -> Scalar:
        """A number where no name is left, else an expression's text."""
        if not isinstance(given, str):
            return given
        try:
            tree = self._node(parse(given), self._constants)
            expression = Expression(ast.unparse(tree))
            constant = None if expression.names else expression.evaluate({})
            return constant if isinstance(constant, int | float) else expression.text
        except Unbound as error:
            advice = "a comprehension's `in` and `if`, and an index, must be constant; write it out"
            raise T1Error(f"depends on {error.name}, but {advice}", field) from None
        except ExpressionError as error:
            raise T1Error(str(error), field) from None
        except (RecursionError, TypeError, ValueError):
            raise T1Error(f"{given!r:.80} can't be rewritten; simplify it", field) from None

    def _node(self, node: ast.expr, scope: Scope) -> ast.expr:
        with suppress(Unbound):
            return _literal(self._evaluator.value(node, scope))
        self._evaluator.spend(1)
        match node:
            case ast.ListComp() | ast.GeneratorExp():
                turns = self._evaluator.loops(node.generators, scope)
                return ast.List([self._node(node.elt, turn) for turn in turns])
            case ast.Subscript(value=listed, slice=index):
                items, at = self._node(listed, scope), self._evaluator.value(index, scope)
                if not (isinstance(items, ast.List | ast.Tuple) and abs(at) < len(items.elts)):
                    raise ExpressionError(f"{ast.unparse(node)!r:.60} has no value; give a number")
                return items.elts[int(at)]
            case ast.Call(args=arguments) if name := function_name(node):
                return self._call(name, arguments, scope)
        rewritten = copy.copy(node)
        for field, child in ast.iter_fields(node):
            if isinstance(child, ast.expr):
                setattr(rewritten, field, self._node(child, scope))
            elif isinstance(child, list) and all(isinstance(each, ast.expr) for each in child):
                setattr(rewritten, field, [self._node(each, scope) for each in child])
        return rewritten

    def _call(self, name: str, nodes: list[ast.expr], scope: Scope) -> ast.expr:
        arguments = [self._node(node, scope) for node in nodes]
        match name, arguments:
            # Kernel Tuner sizes an array for every configuration with max(PARAMETER).
            case (("min" | "max"), [ast.Name(id=parameter)]) if parameter in self._values:
                values = self._values[parameter]
                self._evaluator.spend(len(values))
                return _literal(min(values) if name == "min" else max(values))
            case (("min" | "max"), [ast.List(elts=items) | ast.Tuple(elts=items)]):
                return items[0] if len(items) == 1 else ast.Call(ast.Name(name), items, [])
            case (("all" | "any"), [ast.List(elts=items) | ast.Tuple(elts=items)]):
                return ast.BoolOp(ast.And() if name == "all" else ast.Or(), items)
            case "sum", [ast.List(elts=items) | ast.Tuple(elts=items)]:
                return reduce(lambda left, right: ast.BinOp(left, ast.Add(), right), items)
            case "pow", [base, exponent]:
                return ast.BinOp(base, ast.Pow(), exponent)
            case (("float" | "list" | "tuple"), [same]):
                return same
            case "int", [number]:
                # The number appears three times, so nested calls must pay for their growth.
                self._evaluator.spend(3 * sum(1 for _ in ast.walk(number)))
                down, up = (ast.Call(ast.Name(way), [number], []) for way in ("floor", "ceil"))
                return ast.IfExp(ast.Compare(number, [ast.GtE()], [ast.Constant(0)]), down, up)
        return ast.Call(ast.Name(name), arguments, [])


def names_in(rewritten: Scalar) -> frozenset[str]:
    return Expression(rewritten).names if isinstance(rewritten, str) else frozenset()


def _literal(value: Any) -> ast.expr:
    if isinstance(value, list):
        return ast.List([_literal(item) for item in value])
    if isinstance(value, int | float) and value < 0:
        # As a constant, -2 would be written without the brackets that (-2) ** x needs.
        return ast.UnaryOp(ast.USub(), ast.Constant(-value))
    return ast.Constant(value)
