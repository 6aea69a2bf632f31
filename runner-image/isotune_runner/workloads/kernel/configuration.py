"""The manifest's expressions and templates, worked out for one set of parameters."""

import cmath
import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from isotune.protocol.messages import Definition
from isotune.schema.expressions import Expression, ExpressionError, Scalar, fill_in
from isotune.schema.trial import Outcome
from isotune.schema.workloads.kernel import KernelArgument, KernelLaunch, KernelWorkload
from isotune.schema.workloads.kernel_dtypes import complex_literal
from isotune_runner.build.program import ArgumentType, Extents, Launch
from isotune_runner.errors import CandidateError, WorkloadError
from isotune_runner.workloads.kernel import dtypes

_expression = functools.cache(Expression)
_LARGEST_ARRAY = 2**48


def mistake(field: str, message: str) -> WorkloadError:
    return WorkloadError(f"spec.workload.kernel.{field}: {message}")


@dataclass(frozen=True)
class Configuration:
    spec: KernelWorkload
    """With every dtype filled in."""
    parameters: Mapping[str, Any]
    device_values: Mapping[str, int]
    undefined: Collection[str] = ()
    """The parameters that have no `#define` line."""

    @classmethod
    def of(cls, definition: Definition, parameters: Mapping[str, Any]) -> Self:
        spec = definition.workload.of(KernelWorkload).with_dtypes(parameters)
        undefined = [
            each.name for each in definition.named_space().parameters if each.define is False
        ]
        return cls(spec, parameters, definition.device_values, undefined)

    def field(self, argument: KernelArgument, name: str) -> str:
        return f"arguments[{self.spec.arguments.index(argument)}].{name}"

    def shape(self, argument: KernelArgument) -> tuple[int, ...]:
        field = self.field(argument, "shape")
        shape = self.wholes(field, argument.shape or ())
        if min(shape) < 0:
            raise self.unfit(field, list(shape), "no extent may be negative")
        if math.prod(shape) > _LARGEST_ARRAY:
            message = f"{argument.name} would have the shape {list(shape)}"
            raise CandidateError(Outcome.OUT_OF_MEMORY, message)
        return shape

    def size(self, argument: KernelArgument) -> int:
        """In bytes."""
        count = math.prod(self.shape(argument)) if argument.shape else 1
        return count * dtypes.stored(argument.dtype).itemsize

    def scalars(self) -> dict[str, NDArray[Any]]:
        """As the device gets them."""
        return {each.name: self._scalar(each) for each in self.spec.arguments if each.is_scalar}

    def numbers(self) -> dict[str, Any]:
        """The parameters and scalars. As Python's numbers they widen no array and never wrap."""
        scalars = {name: value.item() for name, value in self.scalars().items()}
        return {**self.device_values, **self.parameters, **scalars}

    def types(self) -> dict[str, ArgumentType]:
        values = {name: value.item() for name, value in self.scalars().items()}
        return {
            e.name: ArgumentType(
                e.given_dtype, bool(e.shape), e.role == "scratch", values.get(e.name, 0)
            )
            for e in self.spec.arguments
        }

    def options(self) -> list[str]:
        """A parameter that is empty text leaves its option out."""
        return [text for each in self.spec.compiler_options if (text := self.filled_in(each))]

    def filled_in(self, template: str) -> str:
        return fill_in(template, {**self.device_values, **self._in_c()})

    def macros(self) -> dict[str, Any]:
        return {name: value for name, value in self._in_c().items() if name not in self.undefined}

    def _in_c(self) -> dict[str, Any]:
        return {n: int(v) if isinstance(v, bool) else v for n, v in self.parameters.items()}

    def launches(self, *, baseline: bool) -> list[Launch]:
        return [self._launch(*each) for each in self.spec.launches(baseline=baseline).items()]

    def _launch(self, prefix: str, launch: KernelLaunch) -> Launch:
        passed = [each.name for each in self.spec.arguments if each.passed]
        cluster = self._extents(f"{prefix}cluster", launch.cluster)
        return Launch(
            self.filled_in(launch.name),
            tuple(passed if launch.arguments is None else launch.arguments),
            self._extents(f"{prefix}grid", launch.grid),
            self._extents(f"{prefix}block", launch.block),
            self.whole(f"{prefix}sharedMemory", launch.shared_memory or 0),
            None if cluster == (1, 1, 1) else cluster,
            bool(launch.cooperative),
        )

    def _scalar(self, argument: KernelArgument) -> NDArray[Any]:
        field, stored = self.field(argument, "value"), dtypes.stored(argument.dtype)
        assert argument.value is not None
        if dtypes.is_float(argument.dtype):
            literal = complex_literal(argument.value)
            value = float(self._number(field, argument.value)) if literal is None else literal
            with np.errstate(over="ignore"):
                scalar = np.array(value).astype(stored)
            fits = cmath.isfinite(scalar.item())
        else:
            value, limits = self.whole(field, argument.value), np.iinfo(stored)
            fits = limits.min <= value <= (1 if argument.dtype == "bool" else limits.max)
            scalar = np.array(value if fits else 0, stored)
        if not fits:
            raise self.unfit(field, value, f"that does not fit {argument.dtype}")
        return scalar

    def _extents(self, field: str, given: Sequence[Scalar] | None) -> Extents:
        x, y, z, *_ = *self.wholes(field, given or ()), 1, 1, 1
        return x, y, z

    def wholes(self, field: str, given: Sequence[Scalar]) -> tuple[int, ...]:
        return tuple(self.whole(f"{field}[{axis}]", each) for axis, each in enumerate(given))

    def whole(self, field: str, given: Scalar) -> int:
        value = self._number(field, given)
        if value != int(value):
            raise self.unfit(field, value, "it must be whole, as cdiv(A, B) and A // B are")
        return int(value)

    def _number(self, field: str, given: Scalar) -> float:
        names = {**self.device_values, **self.parameters}
        try:
            value = _expression(given).evaluate(names) if isinstance(given, str) else given
        except ExpressionError as error:
            raise mistake(field, str(error)) from None
        if isinstance(value, str):
            raise self.unfit(field, value, "it must be a number")
        return value

    def unfit(self, field: str, value: object, rule: str) -> WorkloadError:
        shown = ", ".join(f"{name}={each}" for name, each in self.parameters.items())
        where, remedy = (f" where {shown}", ", or add a constraint") if shown else ("", "")
        return mistake(field, f"is {value!r}{where}, but {rule}; correct it{remedy}")
