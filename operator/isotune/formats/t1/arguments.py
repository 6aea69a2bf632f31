"""T1's Arguments and ReferenceArguments as a kernel's `arguments` and `sharedMemory`."""

import keyword
import re
from typing import Any

from isotune.formats.t1.contents import fill
from isotune.formats.t1.problem import KernelSpecification, T1Argument, T1Contents, T1Error
from isotune.formats.t1.sources import Sources
from isotune.formats.t1.space import ImportedSpace

_FIELD = "KernelSpecification.Arguments"
_DTYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("bool", "float32", "float64")},
    "int": "int32",
    "uint": "uint32",
    "half": "float16",
    "float": "float32",
    "double": "float64",
}
# So T1's float16 is sixteen floats, as in OpenCL.
_VECTOR = re.compile("(half|float|double)(2|4|8|16)")


class ImportedArguments:
    def __init__(self, kernel: KernelSpecification, space: ImportedSpace, sources: Sources) -> None:
        self._kernel, self._space, self._sources = kernel, space, sources
        self._warn = space.warnings.append
        self._is_cuda = kernel.language.lower() == "cuda"
        self._taken = {"np", "rng", *space.values}
        self._by_t1_name: dict[str, dict[str, Any]] = {}

    def to_json(self) -> dict[str, Any]:
        arguments = []
        shared = [
            self._space.expression(self._kernel.shared_memory, "KernelSpecification.SharedMemory")
        ]
        for index, given in enumerate(self._kernel.arguments):
            field = f"{_FIELD}[{index}]"
            if given.memory_type != "Local":
                arguments.append(self._argument(given, index, field))
                self._by_t1_name.setdefault(given.name, arguments[-1])
            elif self._is_cuda or index == len(self._kernel.arguments) - 1:
                shared.append(self._bytes(given, field))
            else:
                raise T1Error("only the last argument can be Local; move it to the end", field)
        self._add_references()
        if not arguments:
            self._warn(f"{_FIELD}: is empty, so nothing is passed or checked; list the kernel's")
            arguments = [
                {"name": self._name("unused"), "dtype": "int32", "value": 0, "pass": False}
            ]
        elif not any("role" in argument for argument in arguments):
            self._warn(f"{_FIELD}: none is an output, so no result is checked; give one a role")
        shared = [part for part in shared if part]
        total = shared[0] if len(shared) == 1 else " + ".join(f"({part})" for part in shared)
        return ({"sharedMemory": total} if total else {}) | {"arguments": arguments}

    def _argument(self, given: T1Argument, index: int, field: str) -> dict[str, Any]:
        dtype, lanes = _element(given, field)
        argument: dict[str, Any] = {"name": self._name(given.name or f"argument{index}")}
        argument["dtype"] = dtype
        if given.memory_type == "Scalar" or (given.memory_type == "Symbol" and given.size is None):
            if lanes > 1:
                raise T1Error(f"a {given.type} can't be a scalar; pass a Vector", f"{field}.Type")
            if given.constant(field) is None:
                self._warn(f"{field}: {given.name} has no FillValue, so 0 is used; set its value")
            argument["value"] = self._space.expression(given.fill_value or 0, f"{field}.FillValue")
        else:
            size = self._size(given, field)
            argument["shape"] = [size, lanes] if lanes > 1 else [size]
            argument |= self._role(given, field)
            if given.fill_type or given.fill_value is not None:
                argument |= self._fill(given, argument, field)
        return argument | self._symbol(given, "role" in argument, field)

    def _name(self, wanted: str) -> str:
        name = re.sub(r"^(?=\d)|\W", "_", wanted, flags=re.ASCII)
        while name in self._taken or keyword.iskeyword(name):
            name += "_"
        self._taken.add(name)
        return name

    def _size(self, given: T1Argument, field: str) -> int | str:
        if given.size is None:
            raise T1Error(f"is required for a {given.memory_type}; add it", f"{field}.Size")
        size = self._space.extent(given.size, f"{field}.Size")
        if str(given.size).strip() == "1":
            self._warn(
                f"{field}.Size: {given.name} is an array with a size of 1; if the kernel uses "
                "more, set its shape"
            )
        return size

    def _bytes(self, given: T1Argument, field: str) -> int | str:
        dtype, lanes = _element(given, field)
        each = lanes * int(re.sub(r"\D", "", dtype) or 8) // 8
        size = self._size(given, field)
        return size * each if isinstance(size, int) else f"({size}) * {each}"

    def _role(self, given: T1Argument, field: str) -> dict[str, str]:
        checked = {reference.target_name for reference in self._kernel.reference_arguments}
        is_result = given.output or given.name in checked
        if given.access_type == "ReadOnly" and is_result:
            self._warn(f"{field}: {given.name} is both ReadOnly and an output; it becomes an inout")
        if given.access_type == "WriteOnly":
            return {"role": "output"}
        is_constant = given.memory_type == "Symbol" or given.mem_type == "Constant"
        may_be_written = given.access_type != "ReadOnly" and not is_constant
        return {"role": "inout"} if is_result or may_be_written else {}

    def _fill(self, given: T1Argument, argument: dict[str, Any], field: str) -> dict[str, Any]:
        code = fill(given, argument["dtype"], argument["shape"], self._space, field)
        if code is None:
            self._warn(
                f"{field}.FillType: {_why_not(given)}, so {given.name} is random; give it a fill "
                "in NumPy code"
            )
        return {"fill": "random" if code is None else "zeros" if code == 0 else code}

    def _symbol(self, given: T1Argument, is_result: bool, field: str) -> dict[str, Any]:
        is_symbol = given.memory_type == "Symbol"
        if not (is_symbol or given.mem_type == "Constant"):
            return {}
        if not self._is_cuda or is_result:
            if is_symbol or is_result:
                self._warn(f"{field}: only a CUDA input can be a symbol; {given.name} is passed")
            return {}
        declaration = rf"__(constant|device)__[^;(){{}}]*\b{re.escape(given.name)}\b"
        if not self._sources.files:
            self._warn(
                f"{field}: {given.name} is marked constant, but may be no symbol; unless "
                f"{self._sources.name} has a __constant__ {given.name}, remove or change `symbol`"
            )
        elif not re.search(declaration, self._sources.code):
            self._warn(
                f"{field}: {given.name} is marked constant, but is no symbol of "
                f"{self._sources.name}; to copy it to a __constant__, name that in `symbol`"
            )
            return {"pass": False} if is_symbol else {}
        return {"symbol": given.name} | ({"pass": False} if is_symbol else {})

    def _add_references(self) -> None:
        for index, reference in enumerate(self._kernel.reference_arguments):
            field = f"KernelSpecification.ReferenceArguments[{index}]"
            target = self._by_t1_name.get(reference.target_name, {})
            if "shape" not in target:
                self._warn(f"{field}: {reference.target_name} is no array here, so it is left out")
                continue
            code = fill(reference, target["dtype"], target["shape"], self._space, field)
            if code is None or reference.fill_type == "Random":
                self._warn(
                    f"{field}: {_why_not(reference)}; give {target['name']} an expect in NumPy code"
                )
            else:
                is_array = reference.fill_type == "Generator"
                target["expect"] = code if is_array else f"np.full({target['name']}.shape, {code})"


def _why_not(contents: T1Contents) -> str:
    kind = contents.fill_type or "Constant"
    is_bare = kind == "Constant" and contents.fill_value is None
    return f"this {kind} has no FillValue" if is_bare else f"this {kind} can't be imported"


def _element(given: T1Argument, field: str) -> tuple[str, int]:
    """Its dtype, and how many of those make one element."""
    if vector := _VECTOR.fullmatch(given.type):
        return _DTYPES[vector[1]], int(vector[2])
    if given.type in _DTYPES:
        return _DTYPES[given.type], 1
    if given.type == "custom" and given.type_size:
        return "uint8", given.type_size
    raise T1Error(
        f"{given.type!r} is not known; use one such as int32, half, float or "
        "float4, or custom with a TypeSize",
        f"{field}.Type",
    )
