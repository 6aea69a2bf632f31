"""The two bases of every model: what people write, and what isotune writes."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    """Written by isotune. Unknown fields are ignored, so that releases can read each other."""

    # Not `defer_build`: each forked worker would build again what its parent had put off.
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        frozen=True,
    )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


class Input(Model):
    """Written by people. As strict as the API server: no unknown fields, no "3" for 3."""

    model_config = ConfigDict(extra="forbid", strict=True, validate_by_name=False)


class FieldError(ValueError):
    """Raised by a model's validator to blame one field below it."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def cel(rule: str, message: str, field: str | None = None) -> dict[str, str]:
    """A rule for the API server to check, reported against `field` if one is given."""
    return {"rule": rule, "message": message} | ({"fieldPath": f".{field}"} if field else {})


def fixed(field: str) -> dict[str, str]:
    """A rule that `field` is never changed, added or removed."""
    new, old = f"self.{field}", f"oldSelf.{field}"
    message = "defines the measurement, so it can't change; make a new run under another name"
    return cel(f"has({new}) == has({old}) && (!has({new}) || {new} == {old})", message, field)


def fixed_values(model: BaseModel) -> dict[str, object]:
    """Of each field in it, at any depth, that has the rule `fixed`."""
    extra = model.model_config.get("json_schema_extra")
    rules = extra.get("x-kubernetes-validations") if isinstance(extra, dict) else None
    found: dict[str, object] = {}
    for name, field in type(model).model_fields.items():
        value, spelt = getattr(model, name), field.alias or name
        if isinstance(rules, list) and fixed(spelt) in rules:
            found[spelt] = value
        elif isinstance(value, BaseModel):
            found |= {f"{spelt}.{key}": each for key, each in fixed_values(value).items()}
    return found


def with_rules(*rules: dict[str, str]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"x-kubernetes-validations": [dict(r) for r in rules]})
