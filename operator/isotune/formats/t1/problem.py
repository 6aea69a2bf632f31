"""A T1 file as typed values, with the fields that Kernel Tuner adds to the schema's."""

import difflib
import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_pascal

from isotune.manifest.validation_errors import Mistake, field_at
from isotune.schema.text import decoded, json_fault

_Location = tuple[str | int, ...]
Axis = Literal["X", "Y", "Z"]


class T1Error(ValueError):
    """The file can't be imported. The message gives the field, the cause and the remedy."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.field = field


class _Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_pascal, allow_inf_nan=False, frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        """But for a FillValue, where a null is a mistake if the value is needed."""
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k == "FillValue"}


class T1Parameter(_Part):
    name: str
    type: str = ""
    values: str | list[Any]
    default: Any = None


class T1Condition(_Part):
    expression: str


class ConfigurationSpace(_Part):
    tuning_parameters: list[T1Parameter]
    conditions: list[T1Condition] = []


class T1Contents(_Part):
    fill_type: str | None = None
    fill_value: int | float | str | None = None
    data_source: str = ""

    def constant(self, field: str) -> int | float | str | None:
        """Its FillValue, if it has one."""
        if self.fill_value is None and "fill_value" in self.model_fields_set:
            raise T1Error("is null; give a number", f"{field}.FillValue")
        return self.fill_value


class T1Argument(T1Contents):
    name: str = ""
    type: str
    type_size: int | None = None
    size: int | str | None = None
    memory_type: Literal["Scalar", "Vector", "Local", "Symbol"]
    mem_type: str | None = None
    access_type: Literal["ReadOnly", "WriteOnly", "ReadWrite"] | None = None
    output: bool = False


class T1Reference(T1Contents):
    target_name: str
    validation_method: str | None = None
    validation_threshold: float | None = None


class KernelSpecification(_Part):
    language: str
    benchmark_name: str = ""
    kernel_name: str
    kernel_file: str
    compiler_options: list[str] = []
    global_size_type: Literal["OpenCL", "CUDA", "Vulkan"] | None = None
    global_size: dict[Axis, int | str] = {}
    local_size: dict[Axis, int | str]
    problem_size: Annotated[list[int | str], Field(max_length=8)] | int | str = []
    grid_div_x: list[int | str] | None = None
    grid_div_y: list[int | str] | None = None
    grid_div_z: list[int | str] | None = None
    shared_memory: int | str = 0
    arguments: list[T1Argument] = []
    reference_arguments: list[T1Reference] = []

    @property
    def problem_extents(self) -> list[int | str]:
        return self.problem_size if isinstance(self.problem_size, list) else [self.problem_size]


class General(_Part):
    benchmark_name: str = ""


class T1Search(_Part):
    name: str


class Budget(_Part):
    type: Literal["TuningDuration", "ConfigurationCount", "ConfigurationFraction"]
    budget_value: Annotated[float, Field(gt=0, le=1e15)]


class T1Problem(_Part):
    general: General = General()
    configuration_space: ConfigurationSpace
    kernel_specification: KernelSpecification
    search: T1Search | None = None
    budget: list[Budget] = []


def read_problem(content: bytes, warnings: list[str]) -> T1Problem:
    try:
        data = json.loads(decoded(content, is_json=True), object_pairs_hook=_once_each)
    except T1Error:
        raise
    except (ValueError, RecursionError) as error:
        raise T1Error(json_fault(error, "repair it, or give a T1 file")) from None
    if not isinstance(data, dict):
        raise T1Error("is no JSON object; give a T1 file, which has a ConfigurationSpace")
    if "ConfigurationSpace" not in data and ("cache" in data or "results" in data):
        raise T1Error("holds results, not a T1 problem; name it in spec.workload.replay.file")
    slips = dict(_misspellings(T1Problem, data, ()))
    warnings += [f"{slip} It is ignored" for slip in slips.values()]
    try:
        return T1Problem.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] in slips:
            slip = slips[first["loc"]]
            raise T1Error(slip.message, field_at(slip.location)) from None
        # The last steps of a union's error name its members, in lower case.
        location = tuple(s for s in first["loc"] if isinstance(s, int) or s[:1].isupper())
        wrong = "must be an object" if first["type"] == "model_type" else first["msg"]
        advice = "is required; add it" if first["type"] == "missing" else f"{wrong}; correct it"
        raise T1Error(advice.replace("Input should", "must"), field_at(location)) from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if fields.setdefault(name, value) != value:
            raise T1Error(f"{name} is given twice in one object, with different values; keep one")
    return fields


def _misspellings(kind: Any, data: Any, at: _Location) -> Iterator[tuple[_Location, Mistake]]:
    """Each absent field that seems to be misspelt. T1 allows fields of any other name."""
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _misspellings(kind, item, (*at, index))
    elif not (isinstance(kind, type) and issubclass(kind, _Part)):
        for member in get_args(kind):
            yield from _misspellings(member, data, at)
    elif isinstance(data, dict):
        fields = {str(field.alias): field.annotation for field in kind.model_fields.values()}
        absent = {name.lower(): name for name in fields if name not in data}
        for name, value in data.items():
            if name in fields:
                yield from _misspellings(fields[name], value, (*at, name))
            elif near := difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.83):
                meant = absent[near[0]]
                yield (*at, meant), Mistake((*at, name), f"unknown field; did you mean {meant}?")
