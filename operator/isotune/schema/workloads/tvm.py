"""`spec.workload.tvm`: an operator, a user's function or an ONNX model, for TVM to schedule."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from isotune.schema.expressions import Expression, ExpressionError
from isotune.schema.model import FieldError, Input, cel, with_rules
from isotune.schema.space import whole
from isotune.schema.trial import Parameters
from isotune.schema.workloads.base import WorkloadModel

Operator = Literal[
    "matmul", "batch_matmul", "dense", "conv2d", "depthwise_conv2d", "softmax", "layer_norm"
]
Float = Literal["float32", "float16"]
_LARGEST_EXTENT = 2**31 - 1


def _extent(value: Any) -> Any:
    if not (isinstance(value, str) or (type(value) is int and 1 <= value <= _LARGEST_EXTENT)):
        advice = f"give a whole number from 1 to {_LARGEST_EXTENT}, or a dimension's name"
        raise ValueError(f"is {value!r:.60}; {advice}")
    return value


Extent = Annotated[Any, PlainValidator(_extent, json_schema_input_type=int | str)]
Shape = Annotated[list[Extent], Field(min_length=1, max_length=8)]
_InputShape = Annotated[list[Annotated[int, Field(ge=1, le=_LARGEST_EXTENT)]], Field(max_length=16)]

_ABSENT_ATTRIBUTES = {"stride": 1, "padding": 0, "dilation": 1, "axis": -1, "epsilon": 1e-5}
# One letter per axis of each input. Axes with the same letter must agree; "1" must be 1.
_AXES: dict[Operator, tuple[str, str]] = {
    "matmul": ("MK", "KN"),
    "batch_matmul": ("BMK", "BKN"),
    "dense": ("MK", "NK"),
    "conv2d": ("NCHW", "OCRS"),
    "depthwise_conv2d": ("NCHW", "C1RS"),
}
_WINDOW = ("stride", "padding", "dilation")
_ATTRIBUTES: dict[Operator, tuple[str, ...]] = {
    "conv2d": _WINDOW,
    "depthwise_conv2d": _WINDOW,
    "softmax": ("axis",),
    "layer_norm": ("epsilon",),
}

_ONE_SOURCE = "give exactly one of operator, function and model"
_SHAPES = "an operator needs the shapes of its inputs, and a function or a model takes none"
_INPUTS = "applies to a model only; remove it"
_HALF_SUM = "float16 accumulation needs dtype: float16"


class Attributes(Input):
    """Settings of the operator."""

    stride: Annotated[int, Field(ge=1, le=65536)] | None = None
    """Convolutions: step between windows, on both axes. 1 if absent."""
    padding: Annotated[int, Field(ge=0, le=65536)] | None = None
    """Convolutions: zeros added on each side. 0 if absent."""
    dilation: Annotated[int, Field(ge=1, le=65536)] | None = None
    """Convolutions: step between a window's taps. 1 if absent."""
    axis: int | None = None
    """softmax: the axis that sums to one. The last if absent."""
    epsilon: Annotated[float, Field(gt=0)] | None = None
    """layer_norm: added to the variance. 1e-5 if absent."""


class TvmWorkload(WorkloadModel):
    """A tensor computation whose schedules come from TVM's MetaSchedule."""

    model_config = with_rules(
        cel(
            "[has(self.operator), has(self.__function__), has(self.model)].exists_one(x, x)",
            _ONE_SOURCE,
        ),
        cel("has(self.model) || !has(self.inputShapes)", _INPUTS, "inputShapes"),
        cel("has(self.operator) == has(self.shapes)", _SHAPES, "shapes"),
        cel("self.accumulate == 'float32' || self.dtype == 'float16'", _HALF_SUM, "accumulate"),
    )

    operator: Operator | None = None
    """A built-in operator. Give this, `function` or `model`."""
    shapes: Annotated[list[Shape], Field(min_length=1, max_length=3)] | None = None
    """Shapes of the operator's inputs. matmul: [M,K], [K,N]. batch_matmul: [B,M,K], [B,K,N].
    dense: [M,K], [N,K]. conv2d: [N,C,H,W], [O,C,R,S]. depthwise_conv2d: [N,C,H,W], [C,1,R,S].
    softmax: any one shape. layer_norm: any one shape, normalized over its last axis; the shapes
    of scale and shift may follow. An extent may be an expression over `problems.dimensions`."""
    attributes: Attributes | None = None
    """Settings of the operator."""
    dtype: Float = "float32"
    """Type of the operator's inputs and output."""
    accumulate: Float = "float32"
    """Type in which the operator sums."""
    function: Annotated[str, Field(pattern=r"^.+\.py:[A-Za-z_]\w*$", max_length=512)] | None = None
    """Your own computation, as FILE.py:NAME: a PrimFunc, an IRModule, a list of TE tensors, or
    a function without arguments that returns one of these."""
    model: Annotated[str, Field(min_length=1, max_length=1024, pattern=r"^[^\x00]+$")] | None = None
    """The path of an ONNX file, each of whose fused subgraphs is a problem. In a cluster, an
    absolute path on one of `runner.volumes`."""
    input_shapes: Annotated[dict[str, _InputShape], Field(max_length=256)] | None = None
    """The shape of each of the model's inputs that has a dimension with no fixed size."""
    fast_math: bool = False
    """Let the compiler trade accuracy for speed."""

    has_own_space = is_built = True
    own_strategy = "evolutionary"
    slow_import = "isotune_runner.workloads.tvm.scheduling"
    libraries = ("apache-tvm", "apache-tvm-ffi", "numpy")
    export_formats = ("best", "metaschedule")

    def finds_problems(self) -> bool:
        return self.model is not None

    def data_files(self) -> str | None:
        return "isotune_runner.workloads.tvm.model.onnx_file:files_of" if self.model else None

    def beside(self, folder: Path, files: Mapping[str, str]) -> tuple[Self, dict[str, str]]:
        if not self.model or self.model.startswith("/"):
            return self, {}
        if not os.path.isfile(path := folder / self.model):  # noqa: PTH113 (it may be too long)
            advice = "give its path from the manifest's folder"
            raise FieldError("spec.workload.tvm.model", f"there is no file {path}; {advice}")
        advice = (
            "a cluster reads a model from one of spec.runner.volumes; give its absolute path there"
        )
        return self.model_copy(update={"model": str(path)}), {"model": advice}

    def sizes(self) -> dict[str, object]:
        return {"tvm.model": self.model} if self.model else {}

    def problem(self) -> dict[str, object]:
        if self.model:
            return {"tvm.operator": "a model", "tvm.inputShapes": self.input_shapes}
        if not self.operator:
            return {"tvm.operator": "absent"}
        attributes = _ABSENT_ATTRIBUTES | (self.attributes.to_json() if self.attributes else {})
        if self.shapes and attributes["axis"] >= 0:
            attributes["axis"] -= len(self.shapes[0])
        found: dict[str, object] = {
            "operator": self.operator,
            "shapes": self.shapes,
            "dtype": self.dtype,
        }
        found |= {f"attributes.{name}": each for name, each in attributes.items()}
        return {f"tvm.{name}": each for name, each in found.items()}

    def on(self, values: Parameters) -> Self:
        """With that problem's numbers in its shapes. Raises `FieldError` if they don't fit."""
        if not (self.operator and self.shapes):
            return self
        try:
            shapes = [[_worked_out(each, values) for each in shape] for shape in self.shapes]
        except ValueError as error:
            raise FieldError("shapes", str(error)) from None
        _check_shapes(self.operator, shapes, self.attributes or Attributes())
        return self.model_copy(update={"shapes": shapes})

    def check_names(self, parameters: Collection[str]) -> None:
        if parameters and self.function:
            raise FieldError(
                "function", "has fixed shapes; use an operator, or remove spec.problems"
            )
        if self.model:
            return
        used: set[str] = set()
        for text in (e for shape in self.shapes or () for e in shape if isinstance(e, str)):
            try:
                used |= (names := Expression(text).names)
            except ExpressionError as error:
                raise FieldError("shapes", str(error)) from None
            if not names or not names <= {*parameters}:
                advice = "give a number without quotes, or a name from spec.problems.dimensions"
                raise FieldError("shapes", f"{text!r:.60} is no extent; {advice}")
        if unused := sorted({*parameters} - used):
            raise FieldError(
                "shapes", f"no extent names the dimension {unused[0]}; use or remove it"
            )

    def check_problem(self, values: Parameters) -> None:
        self.on(values)

    def named_files(self) -> dict[str, str]:
        return {"function": self.function.rpartition(":")[0]} if self.function else {}

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if [self.operator, self.function, self.model].count(None) != 2:
            raise ValueError(_ONE_SOURCE)
        if self.input_shapes is not None and not self.model:
            raise FieldError("inputShapes", _INPUTS)
        if (self.operator is None) != (self.shapes is None):
            raise FieldError("shapes", _SHAPES)
        if self.accumulate == "float16" and self.dtype != "float16":
            raise FieldError("accumulate", _HALF_SUM)
        attributes = self.attributes or Attributes()
        if self.operator and self.shapes:
            _check_attributes(self.operator, attributes)
            if not any(isinstance(each, str) for shape in self.shapes for each in shape):
                _check_shapes(self.operator, self.shapes, attributes)
        elif self.dtype != "float32" or attributes.to_json():
            field = "dtype" if self.dtype != "float32" else "attributes"
            raise FieldError(
                field, "applies to built-in operators only; set it in your function or model"
            )
        return self


def _worked_out(extent: int | str, values: Parameters) -> int:
    found = whole(Expression(extent).evaluate(values)) if isinstance(extent, str) else extent
    if type(found) is not int or not 1 <= found <= _LARGEST_EXTENT:
        raise ValueError(f"{extent} is {found!r} for {values}; an extent must be whole, and over 0")
    return found


def _check_attributes(operator: Operator, attributes: Attributes) -> None:
    known = _ATTRIBUTES.get(operator, ())
    for name in attributes.to_json():
        if name not in known:
            takes = ", ".join(known) or "no attributes"
            raise FieldError(f"attributes.{name}", f"{operator} takes {takes}; remove it")


def _check_shapes(operator: Operator, shapes: list[list[int]], attributes: Attributes) -> None:
    if operator == "softmax":
        rank = len(shapes[0])
        if len(shapes) != 1:
            raise FieldError("shapes", "softmax takes one shape, such as [[128, 512]]")
        if not -rank <= (attributes.axis or 0) < rank:
            raise FieldError("attributes.axis", f"must lie between {-rank} and {rank - 1}")
    elif operator == "layer_norm":
        last = shapes[0][-1:]
        if shapes[1:] not in ([], [last, last]):
            raise FieldError("shapes", f"layer_norm takes one shape, or it, {last} and {last}")
    else:
        extents = _match_axes(operator, shapes)
        if "R" in extents:
            _check_window(extents, attributes)


def _match_axes(operator: Operator, shapes: list[list[int]]) -> dict[str, int]:
    axes = _AXES[operator]
    wanted = f"{operator} takes " + " and ".join(f"[{', '.join(each)}]" for each in axes)
    if [len(shape) for shape in shapes] != [len(each) for each in axes]:
        raise FieldError("shapes", f"{wanted}, not {shapes}")
    extents = {"1": 1}
    for letters, shape in zip(axes, shapes, strict=True):
        for letter, extent in zip(letters, shape, strict=True):
            if extents.setdefault(letter, extent) != extent:
                found = f"{shape} has {extent} where {extents[letter]} is needed"
                raise FieldError("shapes", f"{wanted}, but {found}")
    return extents


def _check_window(extents: dict[str, int], attributes: Attributes) -> None:
    for image, taps in ("HR", "WS"):
        span = (extents[taps] - 1) * (attributes.dilation or 1) + 1
        padded = extents[image] + 2 * (attributes.padding or 0)
        if span > padded:
            raise FieldError(
                "shapes",
                f"the window spans {span} but the padded image only {padded}; "
                "use a smaller window or more padding",
            )
