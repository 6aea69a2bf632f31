"""`spec.workload.kernel`: a user's CUDA, OpenCL or C source, and how to launch and check it."""

import ast
import keyword
import posixpath
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from isotune.schema import device_values
from isotune.schema.expressions import Expression, ExpressionError, as_template, template_names
from isotune.schema.includes import found_beside
from isotune.schema.model import FieldError, Input
from isotune.schema.registry import DeviceKind
from isotune.schema.space import Space
from isotune.schema.workloads.base import WorkloadModel
from isotune.schema.workloads.kernel_dtypes import (
    DTYPES,
    Dtype,
    GivenDtype,
    complex_literal,
    parameter_in,
)
from isotune.schema.yaml_scalars import unquoted

Language = Literal["cuda", "opencl", "c"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=128)]
Template = Annotated[str, Field(min_length=1, max_length=1024)]
Code = Annotated[str, Field(min_length=1, max_length=16384)]
Extents = Annotated[list[int | str], Field(min_length=1, max_length=3)]
TensorExtents = Annotated[list[int | str], Field(min_length=1, max_length=5)]

_KINDS: dict[Language, DeviceKind] = {"cuda": "cuda", "opencl": "opencl", "c": "cpu"}
_GIVEN_TO_CODE = ("np", "rng")


class KernelTensorMap(Input):
    """A `CUtensorMap`, with which TMA copies boxes of an array. Axes are in row-major order, the
    reverse of CUDA's. Each number may be an expression."""

    of: Name
    """The array."""
    box: TensorExtents
    """The extents of what one instruction copies, in elements."""
    shape: TensorExtents | None = None
    """The extents that the array is seen to have. If absent, its own."""
    strides: Annotated[list[int | str], Field(min_length=1, max_length=4)] | None = None
    """Elements between neighbours on each axis but the last. If absent, there are no gaps."""
    swizzle: int | str | None = None
    """The span, in bytes, over which a box is swizzled in shared memory: 0, 32, 64 or 128."""
    l2_promotion: int | str | None = None
    """How many bytes the L2 fetches at a time: 0, 64, 128 or 256."""
    out_of_bounds: Literal["zeros", "nan"] | None = None
    """What a box holds beyond the array's edge. If absent, zeros."""


class KernelArgument(Input):
    """An array, with `shape`, or a scalar, with `value`. In CUDA also a `struct` or `tensorMap`."""

    name: Name
    """What `expect`, `fill`, `check` and further launches call it."""
    given_dtype: Annotated[GivenDtype | None, Field(alias="dtype")] = None
    """A scalar's type, or that of an array's elements. With `"{PARAMETER}"`, that parameter's
    values are the types."""
    shape: Annotated[list[int | str], Field(min_length=1, max_length=8)] | None = None
    """An array's extents in row-major order: numbers, or expressions over the parameters."""
    value: bool | int | float | str | None = None
    """A scalar's value: a number, or an expression over the parameters. A complex one may also be
    text such as `1-2j`."""
    role: Literal["input", "output", "inout", "scratch"] = "input"
    """An `input` must stay as it is. An `output` must be written in full. An `inout` is restored
    before every launch. A `scratch` is never checked."""
    fill: bool | int | float | str | None = None
    """An array's contents before a launch: `random`, `zeros`, `ones`, a number, or NumPy code. If
    absent, `random` for an input or inout, and values that no answer holds for an output."""
    expect: Code | None = None
    """NumPy code for the right contents of an output or inout. It sees the arguments as they were
    before the launch."""
    symbol: Template | None = None
    """CUDA: a `__constant__` or `__device__` variable to which this input is copied."""
    passed: Annotated[bool, Field(alias="pass")] = True
    """Whether the first launch takes it. False for one that only `symbol`, `then`, a struct or a
    tensor map uses."""
    struct: Annotated[list[Name], Field(min_length=1, max_length=64)] | None = None
    """CUDA: a struct that is passed by value. These other arguments are its members, in order. An
    array is a pointer there."""
    align: Annotated[int, Field(ge=1, le=128)] | None = None
    """A struct's alignment in bytes, if it is more than its members need, as `float4`'s is."""
    tensor_map: KernelTensorMap | None = None
    """CUDA: a TMA descriptor that is passed by value."""

    @property
    def dtype(self) -> Dtype:
        """Only an array or a scalar has one, and a parameter's is known only in `with_dtypes`."""
        assert self.given_dtype in DTYPES
        return self.given_dtype

    @property
    def dtype_parameter(self) -> str | None:
        return parameter_in(self.given_dtype)

    @property
    def is_scalar(self) -> bool:
        return self.value is not None

    @property
    def is_result(self) -> bool:
        return self.role in ("output", "inout")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if keyword.iskeyword(self.name) or self.name in _GIVEN_TO_CODE:
            raise FieldError("name", f"{self.name} has a meaning in NumPy code; choose another")
        if self.align and not (self.struct and self.align.bit_count() == 1):
            raise FieldError("align", "applies to a struct, and is a power of two, such as 16")
        if self.struct or self.tensor_map:
            self._check_made_of_others()
            return self
        if self.given_dtype is None:
            raise FieldError("dtype", "is required for an array or a scalar; add it")
        if (self.shape is None) == (self.value is None):
            raise ValueError("give exactly one of shape, for an array, and value, for a scalar")
        if self.shape is None and self.role != "input":
            raise FieldError("role", "a scalar is an input; to get one back, give it shape: [1]")
        if self.shape is None and self.fill is not None:
            raise FieldError("fill", "applies to arrays; a scalar has its value")
        if self.expect is not None and not self.is_result:
            raise FieldError("expect", "applies to results; set role: output or role: inout")
        if self.symbol is not None and self.role != "input":
            raise FieldError("symbol", "applies to inputs; remove it, or the role")
        _check_code("expect", self.expect)
        _check_code("fill", self.fill)
        return self

    def _check_made_of_others(self) -> None:
        kind = "struct" if self.struct else "tensorMap"
        given = self.model_dump(exclude_defaults=True).keys() - {"name", "pass", "align", kind}
        if given:
            advice = f"does not apply to a {kind}; give it to the argument that the {kind} names"
            raise FieldError(min(given), advice)


class _Geometry(Input):
    name: Template
    """The kernel or function. `{PARAMETER}` is filled in, as in `scale<{TILE}, float>`."""
    grid: Extents | None = None
    """Blocks on each axis, for OpenCL too: numbers, or expressions. Not for C."""
    block: Extents | None = None
    """Threads of a block on each axis: numbers, or expressions. Not for C."""
    shared_memory: int | str | None = None
    """Bytes of dynamic shared memory. In OpenCL, a last, `__local` argument. Not for C."""
    cluster: Extents | None = None
    """CUDA: blocks of a thread-block cluster on each axis: numbers, or expressions."""
    cooperative: bool | None = None
    """CUDA: whether all blocks must be on the GPU at once, so that they can wait for each other."""


class KernelLaunch(_Geometry):
    """A launch of a kernel in the same file."""

    arguments: Annotated[list[Name], Field(max_length=64)] | None = None
    """Names of arguments, in this kernel's order. If absent, those of the first launch."""


class KernelBaseline(KernelLaunch):
    """A kernel in the same file to beat. It is built with the default configuration."""

    then: Annotated[list[KernelLaunch], Field(max_length=16)] = []
    """Its own further launches."""


class KernelWorkload(_Geometry, WorkloadModel):
    """A kernel in CUDA, OpenCL or C. Parameters reach it as `#define` lines."""

    language: Language
    """`cuda` runs on a `cuda` device, `opencl` on an `opencl` one, and `c` on a `cpu`."""
    file: Annotated[str, Field(min_length=1, max_length=255), AfterValidator(posixpath.normpath)]
    """The source. It may include the run's other files."""
    compiler_options: Annotated[list[Template], Field(max_length=64)] = []
    """Options for the compiler. `{PARAMETER}` is filled in, and `{{` is a brace."""
    arguments: Annotated[list[KernelArgument], Field(min_length=1, max_length=64)]
    """The arguments, in the kernel's order."""
    then: Annotated[list[KernelLaunch], Field(max_length=16)] = []
    """Further launches, timed together with the first."""
    baseline: KernelBaseline | None = None
    """A kernel to beat. Results without `expect` or `check` are compared with its own."""
    check: Code | None = None
    """NumPy code that is true if the arguments are right after the launches, for results that
    can't be compared element by element."""

    def named_files(self) -> dict[str, str]:
        return {"file": self.file}

    def command_line(self) -> list[str]:
        return self.compiler_options

    def beside(self, folder: Path, files: Mapping[str, str]) -> tuple[Self, dict[str, str]]:
        found = found_beside(self.file, files, self.compiler_options, folder)
        if not found:
            return self, {}
        more = dict.fromkeys(f"-I{as_template(str(each))}" for each in found.values())
        advice = (
            f"it includes {', '.join(found)} from this machine, which a cluster can't read; keep "
            "the manifest in a folder above all sources, and name the headers in spec.filesFrom"
        )
        options = [*self.compiler_options, *more]
        return self.model_copy(update={"compiler_options": options}), {"file": advice}

    is_built = True

    def sizes(self) -> dict[str, object]:
        return {f"The shape of {each.name}": each.shape or [] for each in self.arguments}

    def kinds(self) -> tuple[DeviceKind]:
        return (_KINDS[self.language],)

    def knows_device(self) -> bool:
        return self.language == "cuda"

    def argument(self, name: str) -> KernelArgument:
        return next(each for each in self.arguments if each.name == name)

    def with_dtypes(self, parameters: Mapping[str, object]) -> Self:
        """With each dtype that names a parameter filled in."""
        arguments = [
            each.model_copy(update={"given_dtype": parameters[name]})
            if (name := each.dtype_parameter)
            else each
            for each in self.arguments
        ]
        return self.model_copy(update={"arguments": arguments})

    def compiles(self) -> bool:
        """Only the driver, in the worker, can compile OpenCL."""
        return self.language != "opencl"

    def has_baseline(self) -> bool:
        return self.baseline is not None

    def launches(self, *, baseline: bool = False) -> dict[str, KernelLaunch]:
        """A candidate's launches in order, or the baseline's, by the prefix of their fields."""
        first: KernelLaunch
        if baseline and self.baseline:
            prefix, first, then = "baseline.", self.baseline, self.baseline.then
        else:
            own = {name: getattr(self, name) for name in _Geometry.model_fields}
            prefix, first, then = "", KernelLaunch.model_construct(**own), self.then
        return {prefix: first} | {f"{prefix}then[{n}].": each for n, each in enumerate(then)}

    def check_names(self, parameters: Collection[str]) -> None:
        known = {*parameters, *(device_values.NAMES if self.knows_device() else ())}
        for field, names in self._references():
            if unknown := sorted(set(names) - known):
                raise FieldError(field, f"{unknown[0]} is no parameter; add it to spec.space")
        for index, argument in enumerate(self.arguments):
            if argument.name in parameters and argument.value != argument.name:
                advice = f"{argument.name} is also a parameter; rename one of them"
                raise FieldError(f"arguments[{index}].name", advice)
            if isinstance(argument.value, bool) and argument.given_dtype != "bool":
                _check_not_a_name(f"arguments[{index}].value", argument.value, parameters)

    def check_values(self, space: Space) -> None:
        listed = {each.name: each.values or [each.min] for each in space.parameters}
        for index, argument in enumerate(self.arguments):
            typed = self.argument(argument.tensor_map.of) if argument.tensor_map else argument
            name = typed.dtype_parameter
            for dtype in listed[name] if name else [typed.given_dtype]:
                if name and dtype not in DTYPES:
                    raise FieldError(
                        f"arguments[{self.arguments.index(typed)}].dtype",
                        f"{name} may be {dtype!r}, which is no dtype; give it values such as "
                        "float32, and the source a line such as `typedef float float32;`",
                    )
                _check_dtype(f"arguments[{index}].", argument, str(dtype))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        names = [argument.name for argument in self.arguments]
        for index, argument in enumerate(self.arguments):
            if argument.name in names[:index]:
                raise FieldError(f"arguments[{index}].name", "is given twice; rename one")
            self._check_cuda_only(f"arguments[{index}].", argument, "symbol", "struct", "tensorMap")
            self._check_members(index, argument.struct or ())
            if argument.tensor_map:
                self._check_tensor_map(f"arguments[{index}].tensorMap.", argument.tensor_map)
        for prefix, launch in self._all_launches().items():
            self._check_geometry(prefix, launch)
            if unknown := [name for name in launch.arguments or () if name not in names]:
                advice = f"{unknown[0]} is no argument; choose from {', '.join(names)}"
                raise FieldError(f"{prefix}arguments", advice)
        _check_code("check", self.check)
        list(self._references())  # Parsing them finds their mistakes.
        return self

    def _check_cuda_only(self, prefix: str, given: Input, *fields: str) -> None:
        if self.language != "cuda" and (found := given.to_json().keys() & set(fields)):
            raise FieldError(prefix + min(found), "applies to CUDA only; remove it")

    def _check_members(self, index: int, members: Collection[str]) -> None:
        usable = [e.name for n, e in enumerate(self.arguments) if n < index or not e.struct]
        if unknown := [name for name in members if name not in usable]:
            advice = f"{unknown[0]} is no array, scalar, tensor map or earlier struct"
            raise FieldError(f"arguments[{index}].struct", f"{advice}; add it, with pass: false")

    def _check_tensor_map(self, prefix: str, given: KernelTensorMap) -> None:
        arrays = {each.name: each for each in self.arguments if each.shape}
        if not (array := arrays.get(given.of)):
            advice = f"{given.of} is no array; choose from {', '.join(arrays) or 'none'}"
            raise FieldError(f"{prefix}of", advice)
        axes = len(given.shape or array.shape or ())
        if len(given.box) != axes:
            raise FieldError(f"{prefix}box", f"needs an extent for each of the {axes} axes")
        if given.strides and len(given.strides) != axes - 1:
            raise FieldError(f"{prefix}strides", f"needs {axes - 1}, as the last axis has none")

    def _check_geometry(self, prefix: str, launch: KernelLaunch) -> None:
        self._check_cuda_only(prefix, launch, "cluster", "cooperative")
        given = {"grid": launch.grid, "block": launch.block, "sharedMemory": launch.shared_memory}
        for field, value in given.items():
            if self.language == "c" and value is not None:
                raise FieldError(prefix + field, "a C function is just called; remove it")
            if self.language != "c" and value is None and field != "sharedMemory":
                raise FieldError(prefix + field, f"is needed in {self.language}, such as [128]")

    def _all_launches(self) -> dict[str, KernelLaunch]:
        return self.launches() | self.launches(baseline=True)

    def _references(self) -> Iterator[tuple[str, Collection[str]]]:
        """Each template's and expression's field, with the parameters that it names."""
        templates = {f"compilerOptions[{n}]": text for n, text in enumerate(self.compiler_options)}
        sizes: dict[str, list[int | str] | None] = {}
        expressions: dict[str, object] = {}
        for prefix, launch in self._all_launches().items():
            templates[f"{prefix}name"] = launch.name
            sizes |= {f"{prefix}grid": launch.grid, f"{prefix}block": launch.block}
            sizes[f"{prefix}cluster"] = launch.cluster
            expressions[f"{prefix}sharedMemory"] = launch.shared_memory
        for index, argument in enumerate(self.arguments):
            templates[f"arguments[{index}].symbol"] = argument.symbol or ""
            sizes[f"arguments[{index}].shape"] = argument.shape
            templates[f"arguments[{index}].dtype"] = argument.given_dtype or ""
            if complex_literal(argument.value) is None:
                expressions[f"arguments[{index}].value"] = argument.value
            if tensor := argument.tensor_map:
                start = f"arguments[{index}].tensorMap."
                sizes |= {f"{start}box": tensor.box, f"{start}shape": tensor.shape}
                sizes[f"{start}strides"] = tensor.strides
                expressions[f"{start}swizzle"] = tensor.swizzle
                expressions[f"{start}l2Promotion"] = tensor.l2_promotion
        for field, extents in sizes.items():
            for axis, extent in enumerate(extents or ()):
                if isinstance(extent, int) and extent < 1:
                    raise FieldError(f"{field}[{axis}]", "must be 1 or more")
                expressions[f"{field}[{axis}]"] = extent
        try:
            for field, text in templates.items():
                yield field, template_names(text)
            for field, value in expressions.items():
                if isinstance(value, str):
                    yield field, Expression(value).names
        except ExpressionError as error:
            raise FieldError(field, str(error)) from None


def _check_dtype(prefix: str, argument: KernelArgument, dtype: str) -> None:
    """`dtype` is one that the argument may have, or the array of its tensor map."""
    if complex_literal(argument.value) is not None and "complex" not in dtype:
        raise FieldError(f"{prefix}value", f"does not fit {dtype}; make the dtype complex")
    if not argument.tensor_map:
        return
    if dtype == "complex128":
        advice = "make the array float64, with its last extent doubled"
        raise FieldError(f"{prefix}tensorMap.of", f"TMA has no elements of 16 bytes; {advice}")
    if argument.tensor_map.out_of_bounds == "nan" and ("float" not in dtype or "float8" in dtype):
        raise FieldError(f"{prefix}tensorMap.outOfBounds", f"TMA has no NaN of {dtype}; remove it")


def _check_code(field: str, code: object) -> None:
    """Parses it, and runs nothing."""
    if not isinstance(code, str):
        return
    try:
        body = ast.parse(code.strip()).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise FieldError(field, f"is not Python: {getattr(error, 'msg', error)}") from None
    if not (body and isinstance(body[-1], ast.Expr)):
        raise FieldError(field, "must end in an expression, which gives its value")


def _check_not_a_name(field: str, value: bool, parameters: Collection[str]) -> None:
    """`value: N` reaches us as false, and would launch the kernel with 0."""
    if name := next((each for each in parameters if unquoted(each) is value), None):
        word = str(value).lower()
        advice = f'write "{name}" in quotes for the parameter, or {value:d} for the number'
        raise FieldError(field, f"is {word}, which is what YAML makes of {name}; {advice}")
