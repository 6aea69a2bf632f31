"""`table.py`: the lookup's own source, followed by one run's table."""

import ast
import inspect
import json
from types import ModuleType
from typing import Any

from isotune.schema.expressions import FUNCTIONS, Expression
from isotune.space import lookup

_HEAD = '''"""A table of configurations, made by isotune. It needs only Python's own library.

    from table import lookup
    configuration = lookup({example})

Only the sizes for which `is_tuned` is true were checked and timed. For any other, `lookup` gives
the configuration that did best at the nearest ones, and warns once that it was not checked.
"""
'''
_DATA = """

_FUNCTIONS = {{
    "cdiv": lambda a, b: int(-(-a // b)),
    **{{"min": min, "max": max, "abs": abs}},
    **{{name: getattr(math, name) for name in ("ceil", "floor", "log2", "sqrt")}},
}}


def _allows(values: Mapping[str, Any]) -> bool:
    try:
        return bool({constraints})
    except (ArithmeticError, TypeError, ValueError):
        return False


TABLE = json.loads(
{data}
)
_LOOKUP = Lookup(TABLE, _allows)
"""
_FUNCTIONS_FOR_USERS = '''_warned = False


class UntunedSizeWarning(UserWarning):
    """The configuration was neither checked nor timed at this size."""


@functools.lru_cache(maxsize=4096)
def _find(*problem: tuple[str, Any]) -> dict[str, Any]:
    return _LOOKUP.find(dict(problem))


def is_tuned(**problem: Any) -> bool:
    return _LOOKUP.is_tuned(problem)


def lookup(**problem: Any) -> dict[str, Any]:
    """Raises `LookupError` if no configuration of the table is safe at that size."""
    global _warned
    found = dict(_find(*problem.items()))
    if not (_warned or is_tuned(**problem)):
        _warned = True
        text = f"{problem} was not tuned, so its configuration was not checked at that size"
        warnings.warn(text, UntunedSizeWarning, stacklevel=2)
    return found
'''
_IMPORTS = "import functools\nimport json\nimport math\nimport warnings\n"


def source(table: dict[str, Any]) -> str:
    example = ", ".join(f"{name}=..." for name in table["rows"][0]["problem"])
    own = body_of(lookup).replace("from coll", f"{_IMPORTS}from coll", 1)
    return _HEAD.format(example=example) + own + data(table) + _FUNCTIONS_FOR_USERS


def body_of(module: ModuleType) -> str:
    """Its source, after its docstring."""
    return inspect.getsource(module).split('"""', 2)[2]


def data(table: dict[str, Any]) -> str:
    """Makes `_LOOKUP`. Users' text appears only within literals that `repr` has made."""
    rows = [f"{json.dumps(each)}," for each in table["rows"]]
    lines = ['{"rows": [', *rows[:-1], rows[-1].removesuffix(","), "]}"]
    constraints = " and ".join(f"({_python(each)})" for each in table["constraints"])
    return _DATA.format(
        constraints=constraints or "True", data="\n".join(f"    {each!r}" for each in lines)
    )


def _python(constraint: str) -> str:
    class Indexed(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.Subscript(ast.Name("values"), ast.Constant(node.id))

        def visit_Call(self, node: ast.Call) -> ast.expr:
            assert isinstance(node.func, ast.Name) and node.func.id in FUNCTIONS
            function = ast.Subscript(ast.Name("_FUNCTIONS"), ast.Constant(node.func.id))
            return ast.Call(function, [self.visit(each) for each in node.args], [])

    return ast.unparse(Indexed().visit(Expression(constraint).tree))
