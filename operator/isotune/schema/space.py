"""`spec.space`: the parameters to tune, and which of their combinations are valid."""

import difflib
import keyword
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from isotune.schema import device_values
from isotune.schema.expressions import Expression, ExpressionError, Scalar
from isotune.schema.model import FieldError, Input

_LONGEST_TEXT = 1024
_LARGEST = 2**63 - 1


def whole(value: Any) -> Any:
    """A whole float as an integer, which Kubernetes would make it anyway."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST
    return int(value) if is_whole else value


def real(value: Any) -> Any:
    """An integer as a float, if one holds it exactly."""
    return float(value) if type(value) is int and float(value) == value else value


def same(one: object, other: object) -> bool:
    """Equality under which true is not 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


# These stand in for pydantic's unions, which would report one mistake once for each member.
def _number(value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, int | float):
        advice = "; write a number unquoted, as in 0.001 or 1.0e-3" * isinstance(value, str)
        raise ValueError(f"must be a number, not {value!r:.60}{advice}")
    if not abs(value) <= (_LARGEST if isinstance(value, int) else 1e300):
        raise ValueError("must be finite, and an integer must fit 64 bits; use a smaller number")
    return whole(value)


def _scalar(value: Any) -> Any:
    if not isinstance(value, Scalar):
        raise ValueError(f"must be a number, text, true or false, not {value!r:.60}")
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        raise ValueError(f"is over {_LONGEST_TEXT} characters long; put long text in a file")
    return value if isinstance(value, bool | str) else _number(value)


Value = Annotated[Any, PlainValidator(_scalar, json_schema_input_type=Scalar)]
Number = Annotated[Any, PlainValidator(_number, json_schema_input_type=float)]


class Parameter(Input):
    """One knob: a list of values, or a range."""

    name: Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=63)]
    """Its name in expressions and in the workload: letters, digits and underscores."""
    values: Annotated[list[Value], Field(min_length=1, max_length=4096)] | None = None
    """The numbers, texts or booleans that it may take. Give these, or `min` and `max`."""
    min: Number | None = None
    """The least value of a range."""
    max: Number | None = None
    """The greatest value of a range, which is included."""
    step: Number | None = None
    """The distance between a range's values, from `min`. If absent, 1 for integers, and a real
    range is continuous."""
    scale: Literal["linear", "log"] = "linear"
    """With `log`, a range is searched evenly over its orders of magnitude."""
    type: Literal["integer", "real"] | None = None
    """With `real`, whole numbers too reach the workload as floats: `2.0`, not `2`. They also do
    if any value is not whole. A real range without a `step` is continuous."""
    default: Value | None = None
    """The value to try first. If absent, the first of `values`, or `min`."""
    define: bool | None = None
    """With `false`, a kernel's source gets no `#define` line for it. Expressions, templates and
    NumPy code can still use it."""

    def is_real(self) -> bool:
        """Judged by values and never by spelling, since Kubernetes turns 2.0 into 2."""
        given = self.values or (self.min, self.step)
        return self.type == "real" or float in map(type, given) or self.is_continuous()

    def is_continuous(self) -> bool:
        is_real = self.type == "real" or float in (type(self.min), type(self.max))
        return self.values is None and self.step is None and is_real and self.min != self.max

    def count(self) -> int | None:
        """How many values it has; None if it is continuous."""
        if self.values is not None:
            return len(self.values)
        if self.is_continuous():
            return None
        return int((_exact(self.max) - _exact(self.min)) / _exact(self.step or 1)) + 1

    def value(self, index: int) -> Scalar:
        """One of its `count()` values."""
        found: Scalar
        if self.values is not None:
            found = self.values[index]
        elif isinstance(self.min, int) and not isinstance(self.step, float):
            found = self.min + index * (self.step or 1)
        else:
            found = whole(float(_exact(self.min) + index * _exact(self.step or 1)))
        return found

    def index(self, value: object) -> int | None:
        """Where `value` is among its `count()` values, if it is."""
        if self.values is not None:
            return next((at for at, each in enumerate(self.values) if same(each, value)), None)
        if not self._spans(value):
            return None
        at = round((_exact(value) - _exact(self.min)) / _exact(self.step or 1))
        return at if self.value(at) == value else None

    def allows(self, value: object) -> bool:
        return self._spans(value) if self.is_continuous() else self.index(value) is not None

    def first(self) -> Scalar:
        """Its value in the default configuration."""
        value: Scalar = self.value(0) if self.default is None else self.default
        if self.is_real():
            value = real(value)
        return value

    def _spans(self, value: Any) -> bool:
        return type(value) in (int, float) and bool(self.min <= value <= self.max)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.values is None:
            self._check_range(self.min, self.max)
        else:
            self._check_list(self.values)
        if self.default is not None and not self.allows(self.default):
            raise FieldError("default", f"{self.default!r} is not a value of {self.name}; use one")
        return self

    def _check_list(self, values: list[Scalar]) -> None:
        for field in ("min", "max", "step"):
            if getattr(self, field) is not None:
                raise FieldError(field, "belongs to a range; give either values, or min and max")
        seen = set()
        for value in values:
            if (entry := (value, isinstance(value, bool))) in seen:
                raise FieldError("values", f"holds {value!r} twice; remove one")
            seen.add(entry)

    def _check_range(self, low: Any, high: Any) -> None:
        if low is None and high is None:
            raise FieldError("values", "is missing; give either values, or min and max")
        if low is None or high is None:
            raise FieldError("min" if low is None else "max", "is required in a range; add it")
        if high < low:
            raise FieldError("max", f"is below min, {low}; swap them")
        if self.step is not None and self.step <= 0:
            raise FieldError("step", "must be above 0; leave it out for every value")
        if self.scale == "log" and low <= 0:
            raise FieldError("min", "must be above 0 on a log scale; raise it, or drop the scale")
        if self.type == "integer" and float in (type(low), type(high), type(self.step)):
            raise FieldError("type", "is integer, so min, max and step must be whole; round them")
        if (self.count() or 0) > 2**53:
            raise FieldError("step", "leaves over 2^53 values; give a larger step")


def _exact(number: object) -> Decimal:
    """The number as it was written, so that three steps of 0.1 make 0.3."""
    return Decimal(repr(number))


class Space(Input):
    """The configurations to choose among. With no parameters there is one."""

    parameters: Annotated[list[Parameter], Field(max_length=128)] = []
    """The knobs. A constant is a parameter with one value."""
    constraints: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=4096)]], Field(max_length=128)
    ] = []
    """Python-style expressions over the parameters, all of which a configuration must satisfy.
    For a CUDA kernel they may also use `SM_COUNT` and `MAX_SHARED_MEMORY`."""

    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def listed(self) -> Sequence[Mapping[str, Any]]:
        """Its only configurations, if not every combination is one."""
        return ()

    def behind(self, others: Sequence[Parameter]) -> Self:
        return self.model_copy(update={"parameters": [*others, *self.parameters]})

    def without_device(self) -> Self:
        """With each constraint that depends on the GPU taken to hold."""
        names = self.names()
        kept = ["True" if device_values.named_in(e, names) else e for e in self.constraints]
        return self.model_copy(update={"constraints": kept})

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = self.names()
        for at, name in enumerate(names):
            if name in names[:at]:
                raise FieldError(f"parameters[{at}].name", f"{name} is given twice; rename one")
        return self

    def check_constraints(self) -> None:
        """Raises `FieldError`. A run's dimensions must be among the parameters by now."""
        names = self.names()
        for at, text in enumerate(self.constraints):
            try:
                unknown = sorted(Expression(text).names - {*names, *device_values.NAMES})
            except ExpressionError as error:
                reserved = [name for name in names if keyword.iskeyword(name) and name in text]
                advice = f". Python reserves {reserved[0]}; rename it" if reserved else ""
                raise FieldError(f"constraints[{at}]", f"{error}{advice}") from None
            if unknown:
                near = difflib.get_close_matches(unknown[0], [*names, "True", "False"], n=1)
                advice = f"did you mean {near[0]}?" if near else "add it, or put text in quotes"
                raise FieldError(f"constraints[{at}]", f"{unknown[0]} is no parameter; {advice}")
