"""Numbers that a GPU gives to a manifest's expressions, unless a parameter has the same name."""

import ast
from collections.abc import Collection, Mapping
from typing import Any

from isotune.schema.expressions import Expression
from isotune.schema.trial import Device

SM_COUNT, MAX_SHARED_MEMORY = NAMES = ("SM_COUNT", "MAX_SHARED_MEMORY")


def device_values(device: Device) -> dict[str, int]:
    values = {SM_COUNT: device.sm_count, MAX_SHARED_MEMORY: device.max_shared_memory}
    return {name: value for name, value in values.items() if value}


def named_in(expression: str, parameters: Collection[str]) -> list[str]:
    names = Expression(expression).names
    return [name for name in NAMES if name in names and name not in parameters]


def substitute(expression: str, values: Mapping[str, Any]) -> str:
    """With values in place of these names."""

    class Numbers(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            # Parsed, so that a negative number gets its brackets.
            return ast.parse(repr(values[node.id]), mode="eval").body if node.id in values else node

    parsed = Expression(expression)
    if parsed.names.isdisjoint(values):
        return expression
    return ast.unparse(Numbers().visit(parsed.tree))
