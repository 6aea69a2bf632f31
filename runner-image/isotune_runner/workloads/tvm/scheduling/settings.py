"""A built-in operator's part of the manifest, with every default filled in."""

from dataclasses import dataclass
from typing import Self

from isotune.schema.workloads.tvm import Attributes, Float, Operator, TvmWorkload


@dataclass(frozen=True)
class OperatorSettings:
    operator: Operator
    shapes: tuple[tuple[int, ...], ...]
    dtype: Float
    accumulate: Float
    fast_math: bool
    stride: int
    padding: int
    dilation: int
    axis: int
    """Never negative."""
    epsilon: float

    @classmethod
    def of(cls, spec: TvmWorkload) -> Self:
        assert spec.operator is not None and spec.shapes is not None
        given = spec.attributes or Attributes()
        shapes = tuple(tuple(shape) for shape in spec.shapes)
        if spec.operator == "layer_norm":
            shapes = (shapes[0], shapes[0][-1:], shapes[0][-1:])
        return cls(
            operator=spec.operator,
            shapes=shapes,
            dtype=spec.dtype,
            accumulate=spec.accumulate,
            fast_math=spec.fast_math,
            stride=given.stride or 1,
            padding=given.padding or 0,
            dilation=given.dilation or 1,
            axis=(-1 if given.axis is None else given.axis) % len(shapes[0]),
            epsilon=given.epsilon or 1e-5,
        )
