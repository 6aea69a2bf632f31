"""Puts the docstring below each field into its JSON schema.

pydantic's `use_attribute_docstrings` does the same, but parses the source in every process that
imports a model, which takes their import from 0.14 s of CPU to 0.22 s. Only the CRD and a few
error messages need the text.
"""

import ast
import functools
import inspect
import itertools
import sys

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from isotune.schema.model import Model


class Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        found, model = super().model_schema(schema), schema["cls"]
        texts: dict[str, str] = {}
        for owner in reversed(model.__mro__):
            if issubclass(owner, Model):
                texts |= _docstrings(owner.__module__).get(owner.__name__, {})
        for name, field in model.model_fields.items():
            if name in texts and field.description is None:
                found["properties"][field.alias]["description"] = texts[name]
        return found


@functools.cache
def _docstrings(module: str) -> dict[str, dict[str, str]]:
    """By class, then by field."""
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            for pair in itertools.pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found.setdefault(node.name, {})[name] = inspect.cleandoc(text)
    return found
